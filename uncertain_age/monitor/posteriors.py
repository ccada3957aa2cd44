"""From what a recogniser writes to checked probabilities."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from uncertain_age.errors import InputError
from uncertain_age.kaldi.archives import MOST_VALUES
from uncertain_age.kaldi.readers import Sparse
from uncertain_age.monitor import measures

Raw = np.ndarray | Sparse
_ROUNDING = 0.15  # of a row's sum, which Kaldi's compression of log-probabilities moves this far
_LEAST_KEPT = 0.5  # of a sparse frame's probability, after pruning
_BELOW_ZERO = 0.02  # how far compression takes a probability below 0, or its logarithm above


@dataclass(frozen=True)
class Format:
    """How to read a recogniser's output."""

    frame_shift: float = measures.USUAL_SHIFT  # seconds
    class_map: tuple[int, ...] | None = None  # the class, such as a phone, of each column
    softmax: bool = False  # the rows are logits
    columns: int | None = None  # checked if given; sparse posteriors do not say

    def __post_init__(self) -> None:
        if not 0.001 <= self.frame_shift <= 0.2:
            raise InputError(f"a frame shift of {self.frame_shift} is not 0.001 to 0.2 seconds")
        if self.class_map and not 0 <= min(self.class_map) < max(self.class_map) < 2**20:
            raise InputError("the class map needs two classes or more, numbered from 0")

    @cached_property
    def _groups(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The columns in order of class, the classes, and where each begins."""
        assert self.class_map is not None
        order = np.argsort(self.class_map, kind="stable")
        return order, *np.unique(np.array(self.class_map)[order], return_index=True)

    def probabilities(self, raw: Raw) -> np.ndarray:
        """(frames, classes), floored and not renormalised. Float64 input stays float64."""
        columns = len(self.class_map) if self.class_map else self.columns
        if isinstance(raw, Sparse):
            values = _from_sparse(raw, columns)
        else:
            values = _from_dense(np.asarray(raw), self.softmax)
        if columns and values.shape[1] != columns:
            source = "by the class map" if self.class_map else "of this recogniser"
            raise InputError(f"has {values.shape[1]} classes, but {columns} are expected {source}")
        if self.class_map:
            order, classes, starts = self._groups
            merged = np.zeros((len(values), classes[-1] + 1), values.dtype)
            merged[:, classes] = np.add.reduceat(values.take(order, axis=1), starts, axis=1)
            values = merged
        return np.asarray(np.maximum(values, measures.FLOOR, order="C"))


def _from_sparse(raw: Sparse, columns: int | None) -> np.ndarray:
    frames, highest = len(raw.counts), int(raw.ids.max(initial=1))
    width = columns or highest + 1
    if not frames:
        raise InputError("has no frames")
    if raw.ids.min(initial=0) < 0 or highest >= width or frames * width > MOST_VALUES:
        raise InputError(
            f"has ids from {raw.ids.min()} to {highest}, too many for {frames} frames or for "
            "the monitor's classes; convert transition ids with post-to-pdf-post"
        )
    if not (raw.weights >= 0).all():
        raise InputError("not posteriors: has weights that are negative or NaN")
    values = np.zeros((frames, width), np.float32)
    np.add.at(values, (np.repeat(np.arange(frames), raw.counts), raw.ids), raw.weights)
    _check_sums(values, _LEAST_KEPT, "weights", "do not scale them or drop silence")
    return values


def _from_dense(values: np.ndarray, softmax: bool) -> np.ndarray:
    if values.ndim != 2 or values.shape[1] < 2 or not len(values) or values.dtype.kind not in "fiu":
        raise InputError(
            f"not posteriors: expected numbers as (frames, classes), with a frame and two classes "
            f"or more, but got {values.dtype} {values.shape}"
        )
    if values.dtype != np.float64:
        values = values.astype(np.float32, copy=False)
    lowest, highest = values.min(), values.max()
    if not np.isfinite(highest) or (softmax and not np.isfinite(values.max(axis=1)).all()):
        raise InputError("not posteriors: holds NaN or infinite values")
    advice = "if they are logits, give --softmax true; likelihoods and features will not do"
    if softmax:
        if lowest >= 0 and np.allclose(values.sum(axis=1), 1, atol=0.01):
            raise InputError("holds probabilities already, which a softmax would flatten")
        values = np.exp(values - values.max(axis=1, keepdims=True))
        return np.asarray(values / values.sum(axis=1, keepdims=True))
    if lowest >= -_BELOW_ZERO:
        _check_sums(values, 1 - _ROUNDING, "probabilities", advice)
    elif highest <= _ROUNDING:
        values = np.exp(values)
        _check_sums(values, 1 - _ROUNDING, "log-probabilities' exponentials", advice)
    else:
        raise InputError(
            f"not posteriors: values from {lowest:.3g} to {highest:.3g} are neither probabilities "
            f"nor their logarithms; {advice}"
        )
    return values


def _check_sums(values: np.ndarray, least: float, what: str, advice: str) -> None:
    sums = np.einsum("ij->i", values)
    if len(wrong := np.flatnonzero((sums < least) | (sums > 1 + _ROUNDING))):
        raise InputError(
            f"not posteriors: the {what} of frame {wrong[0]} sum to {sums[wrong[0]]:.3g}, "
            f"not 1; {advice}"
        )


def plain_measures(posteriors: np.ndarray, frame_shift: float) -> dict[str, Any]:
    """The measures that need no fitting, over every frame of floored posteriors."""
    logs = np.log(posteriors)
    curve = measures.m_curve(posteriors, logs, measures.delays(frame_shift))
    return {
        "entropy": float(measures.entropies(posteriors, logs).mean()),
        "confidence": float(posteriors.max(axis=1).mean()),
        "m_measure": measures.m_measure(curve, frame_shift),
        "m_curve": curve,
    }
