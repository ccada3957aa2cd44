"""A model under the telephone, noise and length; and how well it declines.

`run.sh` scores clean clips. This takes a table's `test` split, and makes the other conditions.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from speech import load

import uncertain_age
from uncertain_age.age.result import Result
from uncertain_age.audio.signal import add_noise, telephone
from uncertain_age.corpora import table
from uncertain_age.corpora.clips import Clip
from uncertain_age.uncertainty.metrics import balanced_weights, log_likelihood

RATE = 16000
MINUTE = 60 * RATE
random = np.random.default_rng(0)


def weights_of(clips: Sequence[Clip]) -> np.ndarray:
    return balanced_weights([c.speaker for c in clips], [c.slices["corpus"] for c in clips])


def age_of(clip: Clip) -> float:
    assert clip.age is not None
    return clip.age.midpoint


def row(title: str, clips: Sequence[Clip], results: Iterable[Result]) -> None:
    results = list(results)
    kept = [(c, r) for c, r in zip(clips, results, strict=True) if r.status == "ok"]
    weights, truths = weights_of([c for c, _ in kept]), np.array([age_of(c) for c, _ in kept])
    age, sigma, lower, upper, unfamiliar = np.array(
        [(r.age, r.sigma, r.lower, r.upper, r.unfamiliar) for _, r in kept], float
    ).T
    cells = (
        f"{len(clips)}",
        f"{1 - len(kept) / len(clips):.1%}",
        f"{weights @ np.abs(age - truths):.2f}",
        f"{weights @ log_likelihood(age - truths, sigma):.2f}",
        f"{weights @ ((lower <= truths) & (truths <= upper)):.1%}",
        f"{weights @ (upper - lower):.1f}",
        f"{weights @ unfamiliar:.1%}",
    )
    print(f"| {title} | {' | '.join(cells)} |", flush=True)


def minute_of(*talkers: Sequence[np.ndarray]) -> np.ndarray:
    """Whole clips in turn and at one level, none twice, for a minute or until one has no more."""
    orders = [random.permutation(len(own)) for own in talkers]
    turns: list[np.ndarray] = []
    for picks in zip(*orders, strict=False):
        if sum(map(len, turns)) < MINUTE:
            turns += [own[n] / (20 * own[n].std()) for own, n in zip(talkers, picks, strict=True)]
    return np.concatenate(turns)[:MINUTE]


def pairs(
    speakers: Sequence[Clip], same: Sequence[str], apart: float
) -> Iterator[tuple[Clip, Clip]]:
    for first in speakers:
        others = [
            c
            for c in speakers
            if c is not first
            and abs(age_of(c) - age_of(first)) >= apart
            and all(c.slices.get(name) == first.slices.get(name) for name in same)
        ]
        if others:
            yield first, others[int(random.integers(len(others)))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="with corpus, sex and split columns")
    parser.add_argument("noises", type=Path, nargs="*", help="that the model was not trained on")
    parser.add_argument("--model", type=Path)
    parser.add_argument("--split", default="test")
    args = parser.parse_args()
    model = uncertain_age.load_model(args.model)
    clips = [clip for clip in table.read(args.table) if clip.slices["split"] == args.split]
    audio = [load(clip.path, RATE) for clip in clips]

    print("| Audio | Count | Declined | MAE | Log-likelihood | Coverage | Width | Unfamiliar |")
    print("|---" * 8 + "|")
    row("Clean clips", clips, (model.predict((x, RATE)) for x in audio))
    row("8 kHz mu-law", clips, (model.predict((telephone(x, RATE), 8000)) for x in audio))
    for path in args.noises:
        noise = load(path, RATE)
        stretches = (
            noise.take(np.arange(len(x)) + random.integers(len(noise)), mode="wrap") for x in audio
        )
        noisy = (add_noise(x, own, 5) for x, own in zip(audio, stretches, strict=True))
        row(f"{path.stem} noise at 5 dB", clips, (model.predict((x, RATE)) for x in noisy))

    by_speaker = defaultdict(list)
    for clip, samples in zip(clips, audio, strict=True):
        by_speaker[clip.speaker].append(samples)
    talkative = list(
        {
            c.speaker: c for c in clips if sum(map(len, by_speaker[c.speaker])) >= 0.75 * MINUTE
        }.values()
    )
    for corpus in sorted({clip.slices["corpus"] for clip in talkative}):
        group = [clip for clip in talkative if clip.slices["corpus"] == corpus]
        joined = (minute_of(by_speaker[clip.speaker]) for clip in group)
        row(f"A minute of {corpus}", group, (model.predict((x, RATE)) for x in joined))

    print("\n| One minute of | Recordings | Flagged as several voices |\n|---|---|---|")
    cases: dict[str, Sequence[Sequence[Clip]]] = {
        "One speaker": [(clip,) for clip in talkative] * 3,
        "Two, 15 years apart or more": list(pairs(talkative, (), 15)),
        "The same, of one corpus and sex": list(pairs(talkative, ("corpus", "sex"), 15)),
        "Two of any ages, of one corpus and sex": list(pairs(talkative, ("corpus", "sex"), 0)),
    }
    for title, groups in cases.items():
        recordings = (minute_of(*(by_speaker[c.speaker] for c in own)) for own in groups)
        flags = [model.predict((x, RATE)).status == "multiple_speakers" for x in recordings]
        print(f"| {title} | {len(flags)} | {np.mean(flags):.1%} |", flush=True)


if __name__ == "__main__":
    main()
