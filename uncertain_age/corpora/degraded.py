"""Noisy copies of a data directory, so that a monitor can be fitted across conditions."""

import dataclasses
import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from uncertain_age.audio.decode import AUDIO_SUFFIXES, encode_wav
from uncertain_age.audio.noise import MADE, Condition, Noises, find_recordings, seeded
from uncertain_age.audio.signal import resample
from uncertain_age.errors import InputError, UsageError
from uncertain_age.kaldi.datadir import Utterance
from uncertain_age.kaldi.ids import id_separator
from uncertain_age.kaldi.readers import parse_integers, read_entries
from uncertain_age.kaldi.sources import AudioLoader, Source
from uncertain_age.kaldi.tables import write_table
from uncertain_age.storage.files import locked, write_bytes
from uncertain_age.storage.stamps import bytes_digest

log = logging.getLogger(__name__)

_BABBLE_POOL = 60  # utterances


def talkers(utterances: Sequence[Utterance]) -> Callable[[np.random.Generator, int], np.ndarray]:
    """Draws speech for babble, from a few of these utterances that it keeps once loaded."""
    pool = seeded("babble").permutation(len(utterances))[:_BABBLE_POOL]
    loaded: dict[tuple[int, int], np.ndarray] = {}

    def draw(random: np.random.Generator, rate: int) -> np.ndarray:
        if (n := int(random.choice(pool)), rate) not in loaded:
            loaded[n, rate] = resample(*utterances[n].load(), rate)
        return loaded[n, rate]

    return draw


def write_degraded(
    utterances: Sequence[Utterance],
    folder: Path,
    noise_dir: Path | None,
    names: Sequence[str] | None,
    snrs_db: Sequence[float],
    copies: int,
    alignments: str | None,
) -> list[Utterance]:
    """Write the audio, and return each utterance clean and in `copies` conditions."""
    recordings = find_recordings(noise_dir, AUDIO_SUFFIXES)
    noises = Noises(recordings, talkers(utterances))
    noises.check(names := names or sorted({*MADE, *recordings}))
    conditions = [Condition(name, snr) for name in names for snr in snrs_db]
    if copies > len(conditions):
        raise UsageError(f"--copies {copies} needs as many conditions; there are {len(conditions)}")
    aligned = dict(read_entries(alignments, parse_integers)) if alignments else {}
    if alignments and not any(u.id in aligned for u in utterances):
        raise InputError(f"{alignments}: has none of the utterances, such as {utterances[0].id}")
    order = seeded("conditions").permutation(len(conditions))
    separator, loader = id_separator(u.id for u in utterances), AudioLoader()
    made, labels = [], {}
    with locked(folder / "wav"):
        for n, u in enumerate(utterances):
            speech, rate = u.load(loader)
            chosen = order.take(range(n * copies, (n + 1) * copies), mode="wrap")
            for condition in (Condition(), *(conditions[k] for k in chosen)):
                key, mixed = (
                    f"{u.id}{separator}{condition}",
                    noises.degrade(speech, rate, condition, u.id),
                )
                audio = encode_wav(mixed / max(np.abs(mixed).max(), 1), rate)
                # Named by content: an id may be no file name, and old tables stay true.
                if not (path := folder / "wav" / f"{bytes_digest(audio)}.wav").exists():
                    write_bytes(path, audio)
                slices = {**u.slices, "condition": str(condition), "original": u.id}
                copy = Utterance(key, u.speaker, Source.of_file(path), None, u.age, slices, u.text)
                made.append(dataclasses.replace(copy, seconds=len(speech) / rate))
                if u.id in aligned:
                    labels[key] = " ".join(map(str, aligned[u.id]))
        if alignments:
            write_table(folder / "ali.txt", labels)
    return made
