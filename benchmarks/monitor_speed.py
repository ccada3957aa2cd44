"""The M curve against its formula, and the monitor's speed on 31 streams of random posteriors."""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from commands import COMMAND, measure

from uncertain_age import monitor
from uncertain_age.kaldi.archives import open_writer
from uncertain_age.monitor import measures

ROOT = Path(__file__).resolve().parent.parent
FRAMES, STREAMS = 300, 31


def direct_m_curve(posteriors: np.ndarray) -> dict[int, float]:
    """The formula as it is written."""
    p = np.maximum(posteriors, measures.FLOOR)

    def kl(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.asarray(np.sum(a * np.log(a / b), axis=1))

    return {d: float(np.mean(kl(p[:-d], p[d:]) + kl(p[d:], p[:-d]))) for d in measures.delays()}


def our_m_curve(posteriors: np.ndarray) -> dict[int, float]:
    p = np.maximum(posteriors, measures.FLOOR)
    return measures.m_curve(p, np.log(p), measures.delays())


def best_seconds(*functions: Callable[[], object]) -> np.ndarray:
    """The least CPU time of each, over turns taken for two seconds."""
    turns, end = list[list[float]](), time.process_time() + 2
    while len(turns) < 3 or time.process_time() < end:
        turns.append([])
        for function in functions:
            start = time.process_time()
            function()
            turns[-1].append(time.process_time() - start)
    return np.asarray(np.min(turns, axis=0))


def draw(random: np.random.Generator, frames: int, classes: int) -> np.ndarray:
    values = np.exp(3 * random.standard_normal((frames, classes), np.float32))
    return np.asarray(values / values.sum(axis=1, keepdims=True))


def curves(random: np.random.Generator) -> None:
    print("| Frames | Classes | Type | Direct, ms | Ours, ms | Ratio |\n|---|---|---|---|---|---|")
    for frames, classes in ((FRAMES, 40), (6000, 40), (FRAMES, 3000)):
        for kind in (np.float32, np.float64):
            p = draw(random, frames, classes).astype(kind)
            slow, quick = ([*f(p).values()] for f in (direct_m_curve, our_m_curve))
            assert np.allclose(slow, quick, rtol=1e-4)
            direct, ours = 1000 * best_seconds(partial(direct_m_curve, p), partial(our_m_curve, p))
            cells = f"{direct:.2f} | {ours:.2f} | {direct / ours:.1f}"
            print(f"| {frames} | {classes} | {kind.__name__} | {cells} |")


def commands(random: np.random.Generator, folder: Path, utterances: int, classes: int) -> None:
    """Each utterance has all its streams in the archive."""
    ark, table = f"ark:{folder}/post.ark", folder / "utt2acc"
    keys = [f"u{n}" for n in range(utterances * STREAMS)]
    with open_writer(ark) as write:
        for key in keys:
            write(key, draw(random, FRAMES, classes))
    table.write_text("".join(f"{key} {random.random()}\n" for key in keys))
    own = *COMMAND, "monitor"
    runs: dict[str, tuple[object, ...]] = {
        "monitor fit": (*own, "fit", "--accuracy", table, ark, folder / "m"),
        "monitor measure": (*own, "measure", ark),
        "monitor score": (*own, "score", "--format", "jsonl", folder / "m", ark),
        "monitor_posteriors.sh": (
            ROOT / "steps/monitor_posteriors.sh",
            folder / "m",
            ark,
            folder / "o",
        ),
    }
    speech = utterances * FRAMES * measures.USUAL_SHIFT
    for name, words in runs.items():
        seconds, memory = measure(*words)
        cells = f"{seconds:.2f} | {speech / seconds:.1f} | {1024 * memory:.0f}"
        print(f"| {name} | {speech:g} | {classes} | {cells} |")
    (seconds,) = STREAMS * best_seconds(
        partial(monitor.load(folder / "m").score, draw(random, FRAMES, classes))
    )
    print(f"| Monitor.score | 3 | {classes} | {seconds:.3f} | {3 / seconds:.1f} | |", flush=True)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    random = np.random.default_rng(0)
    curves(random)
    print(f"\n| {STREAMS} streams | Speech, s | Classes | Seconds | × real time | Peak MiB |")
    print("|---|---|---|---|---|---|")
    for utterances, classes in ((40, 40), (4, 3000)):
        with tempfile.TemporaryDirectory() as folder:
            commands(random, Path(folder), utterances, classes)


if __name__ == "__main__":
    main()
