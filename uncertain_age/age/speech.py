"""The voiced frames of utterances, read from their archives only when needed."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from uncertain_age.errors import InputError
from uncertain_age.kaldi.archives import Location, count_rows, read_array
from uncertain_age.kaldi.datadir import Utterance
from uncertain_age.uncertainty.metrics import balanced_weights

log = logging.getLogger(__name__)

_LENGTH_TOLERANCE = 2  # frames; Kaldi's MFCC and pitch differ by up to this many


def voiced_rows(utterance: Utterance) -> np.ndarray:
    """Indices into the feature matrix. Without vad.scp, every frame counts."""
    if utterance.feats is None:
        raise InputError(utterance.error or f"{utterance.id} is not in feats.scp")
    count = count_rows(utterance.feats)
    if count is None:  # an embedding, to which the frames' VAD does not apply
        return np.arange(1)
    if utterance.vad is None:
        return np.arange(count)
    vad = read_array(utterance.vad)
    if vad.ndim != 1 or abs(len(vad) - count) > _LENGTH_TOLERANCE:
        raise InputError(f"{utterance.id}: has {count} frames, but {vad.shape} VAD decisions")
    return np.flatnonzero(vad[:count])


def read_voiced(
    utterance: Utterance, width: int, start: int = 0, stop: int | None = None
) -> np.ndarray:
    """The voiced frames `start:stop`, as (frames, width)."""
    rows = voiced_rows(utterance)[start:stop]
    assert utterance.feats is not None
    if not len(rows):
        return np.empty((0, width), np.float32)
    matrix = _read_frames(utterance.feats, rows[0], rows[-1] + 1)
    if matrix.shape[1:] != (width,):
        raise InputError(f"{utterance.feats}: shape {matrix.shape}, but {width} columns are needed")
    return np.asarray(matrix[rows - rows[0]])


def _read_frames(location: Location, start: int, stop: int) -> np.ndarray:
    """A vector, such as an x-vector, is a sequence of one frame."""
    if count_rows(location) is None:
        return read_array(location)[None]
    return read_array(location, start, stop)


def weights_of(utterances: Sequence[Utterance]) -> np.ndarray:
    return balanced_weights([u.speaker for u in utterances], [u.corpus for u in utterances])


@dataclass(frozen=True)
class LabelledSpeech:
    """Utterances that have an age and some speech."""

    utterances: list[Utterance]
    frames: np.ndarray  # voiced frames of each
    ages: np.ndarray  # years; a range counts as its midpoint
    weights: np.ndarray
    width: int

    @classmethod
    def index(cls, utterances: Sequence[Utterance]) -> "LabelledSpeech":
        counts = {u.id: len(voiced_rows(u)) for u in utterances if u.feats}
        kept = [u for u in utterances if counts.get(u.id)]
        if len(kept) < len(utterances):
            log.warning(
                "left out %d utterances that are silent or have no features",
                len(utterances) - len(kept),
            )
        if not kept or kept[0].feats is None:
            raise InputError("no utterance has a voiced frame")
        return cls(
            kept,
            np.array([counts[u.id] for u in kept]),
            np.array([u.age.midpoint if u.age else np.nan for u in kept]),
            weights_of(kept),
            _read_frames(kept[0].feats, 0, 1).shape[1],
        )
