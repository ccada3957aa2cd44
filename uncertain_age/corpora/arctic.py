"""One speaker of CMU ARCTIC: phone alignments, and no ages."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from uncertain_age.audio.decode import AUDIO_SUFFIXES
from uncertain_age.corpora.clips import Clip
from uncertain_age.errors import InputError
from uncertain_age.kaldi import ctm
from uncertain_age.kaldi.datadir import Utterance

_TRAIN, _DEV, _ALL = 900, 100, 1132  # sentences in sorted order; a shorter copy keeps the shares


def read(folder: Path) -> Iterator[Clip]:
    paths = [p for p in sorted(folder.glob("wav/arctic_*")) if p.suffix.lower() in AUDIO_SUFFIXES]
    if not paths:
        raise InputError(f"{folder}: found no wav/arctic_a0001.wav, nor any audio like it")
    by_name = {path.stem: path for path in paths}
    train, dev = (round(n * min(len(by_name) / _ALL, 1)) for n in (_TRAIN, _TRAIN + _DEV))
    for n, path in enumerate(by_name.values()):
        split = "train" if n < train else "dev" if n < dev else "test"
        yield Clip(path, "arctic", None, str(path), {"corpus": "arctic", "split": split})


def phones(folder: Path, utterances: Sequence[Utterance]) -> dict[str, list[ctm.Phone]]:
    """From phones.ctm, or else from Festival's files in lab/."""
    if (folder / ctm.FILE).is_file():
        return ctm.for_utterances(ctm.read_ctm(folder / ctm.FILE), utterances)
    found: dict[str, list[ctm.Phone]] = {}
    for path in folder.glob("lab/arctic_*.lab"):
        lines = path.read_bytes().splitlines()
        header = next((n for n, line in enumerate(lines, 1) if line.strip() == b"#"), 0)
        pattern, expected = rf"{ctm.TIME} \S+ \S+", "an end time, a colour and a phone"
        own = found[path.stem] = []
        for end, _, name in ctm.label_lines(path, pattern, expected, skip=header):
            own.append(ctm.Phone(name, own[-1].end if own else 0, float(end)))
    if not found:
        raise InputError(f"{folder}: has neither {ctm.FILE} nor lab/arctic_*.lab")
    return ctm.for_utterances(found, utterances)
