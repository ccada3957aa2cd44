"""Write the posteriors of a recogniser that we did not train, for monitor_wav2vec2.py.

facebook/wav2vec2-base-960h reads speechocean762 in noise. The corpus's training speakers make the
folder `fit`, and its test speakers the folder `test`, in other noises. `more` has the test
speakers' remaining utterances, in the noises of `fit`. Needs transformers.
"""

import argparse
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import torch
from rapidfuzz.distance import Levenshtein
from tqdm import tqdm
from transformers import AutoModelForCTC, AutoTokenizer

from uncertain_age.audio.decode import AUDIO_SUFFIXES
from uncertain_age.audio.noise import Condition, Noises, find_recordings, seeded
from uncertain_age.corpora import speechocean762
from uncertain_age.corpora.clips import to_utterances
from uncertain_age.kaldi.archives import open_writer
from uncertain_age.kaldi.datadir import Utterance
from uncertain_age.kaldi.sources import AudioLoader
from uncertain_age.kaldi.tables import write_table
from uncertain_age.training.device import Device, tune_process

MODEL, RATE = "facebook/wav2vec2-base-960h", 16000
NOISES = {
    "fit": ("car", "white", "babble", "rain", "city"),
    "test": ("train", "restaurant", "wind"),
}
SNRS_DB = range(-5, 31, 5)
SESSION = 4  # utterances of a speaker in one condition


def load(u: Utterance) -> np.ndarray:
    assert u.source is not None
    return AudioLoader().load(u.source)[0]


def sessions(
    utterances: Sequence[Utterance], noises: Sequence[str], count: int, clean: bool
) -> Iterator[tuple[Utterance, Condition]]:
    """`count` sessions a speaker, dealt evenly over the conditions; then perhaps a clean one."""
    by_speaker = defaultdict(list)
    for u in utterances:
        by_speaker[u.speaker].append(u)
    conditions = [Condition(noise, snr) for noise in noises for snr in SNRS_DB]
    random = seeded("sessions")
    dealt = (conditions[n] for _ in itertools.count() for n in random.permutation(len(conditions)))
    for own in by_speaker.values():
        chosen = [*itertools.islice(dealt, count), *([Condition()] if clean else [])]
        order = random.permutation(len(own))[: SESSION * count + clean * SESSION // 2]
        yield from ((own[n], chosen[place // SESSION]) for place, n in enumerate(order))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("corpus_dir", "noise_dir", "out_dir"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--layers", type=int, nargs="+", default=[3], help="hidden ones to write")
    parser.add_argument("--sets", nargs="+", default=["fit", "test", "more"], help="to write")
    args = parser.parse_args()
    tune_process()
    precision = torch.bfloat16 if Device.choose("cpu").bfloat16 else torch.float32
    network = AutoModelForCTC.from_pretrained(MODEL, dtype=precision).eval()
    tokens = AutoTokenizer.from_pretrained(MODEL)
    corpus = to_utterances(speechocean762.read(args.corpus_dir))
    talkers = [u for u in corpus if u.slices["split"] == "train"]
    noises = Noises(
        find_recordings(args.noise_dir, AUDIO_SUFFIXES),
        lambda random, _: load(talkers[random.integers(len(talkers))]),
    )
    others = [u for u in corpus if u.slices["split"] == "test"]
    plans = {
        "fit": list(sessions(talkers, NOISES["fit"], 3, clean=True)),
        "test": list(sessions(others, NOISES["test"], 3, clean=False)),
    }
    used = {u.id for u, _ in plans["test"]}
    plans["more"] = list(sessions([u for u in others if u.id not in used], NOISES["fit"], 2, False))
    for name in args.sets:
        folder, tables = args.out_dir / name, defaultdict[str, dict[str, object]](dict)
        with ExitStack() as stack, torch.inference_mode():
            writers = [
                stack.enter_context(open_writer(f"ark,scp:{folder}/{n}.ark,{folder}/{n}.scp"))
                for n in ("posteriors", *(f"hidden{layer}" for layer in args.layers))
            ]
            for u, condition in tqdm(plans[name], name, mininterval=10):
                samples = noises.degrade(load(u), RATE, condition, u.id)
                scaled = torch.tensor((samples - samples.mean()) / samples.std(), dtype=precision)
                output = network(scaled[None], output_hidden_states=True)
                logs = output.logits[0].float().log_softmax(1)
                arrays = logs, *(output.hidden_states[n][0].float() for n in args.layers)
                for write, array in zip(writers, arrays, strict=True):
                    write(u.id, array.numpy())
                heard, said = tokens.decode(logs.argmax(1).tolist()), u.text or ""
                tables["utt2acc"][u.id] = max(1 - Levenshtein.distance(said, heard) / len(said), 0)
                tables["utt2spk"][u.id], tables["utt2condition"][u.id] = u.speaker, condition
        for table, rows in tables.items():
            write_table(folder / table, rows)


if __name__ == "__main__":
    main()
