"""From what a recogniser writes to checked probabilities."""

import operator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from uncertain_age.errors import InputError
from uncertain_age.kaldi.archives import MOST_VALUES
from uncertain_age.kaldi.readers import Sparse
from uncertain_age.monitor import measures

Raw = np.ndarray | Sparse
MOST_CLASSES = 2**20
_ROUNDING = 0.15  # of a row's sum, which Kaldi's compression of log-probabilities moves this far
_LEAST_KEPT = 0.5  # of a sparse frame's probability, after pruning
_BELOW_ZERO = 0.02  # how far compression takes a probability below 0, or its logarithm above
_LARGEST_SUM = 1e6  # beyond it, values are not even scaled probabilities
_TRANSPOSE = "it seems to be (classes, frames): transpose it"
_TINY = 1e-6  # pruning and rounding leave no probability between the floor and this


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
        if self.class_map is not None and not (
            all(type(n) is int for n in self.class_map)
            and 0 <= min(self.class_map, default=0) < max(self.class_map, default=0) < MOST_CLASSES
        ):
            raise InputError(
                f"the class map needs two classes or more, numbered from 0 to {MOST_CLASSES - 1:,}"
            )
        if self.columns is not None and not 2 <= operator.index(self.columns) <= MOST_CLASSES:
            raise InputError(f"takes 2 to {MOST_CLASSES:,} classes, not {self.columns:,}")
        if self.softmax not in (True, False):
            raise InputError(f"softmax is true or false, not {self.softmax!r}")

    @property
    def width(self) -> int | None:
        """Of the input, if it is known."""
        return len(self.class_map) if self.class_map else self.columns

    @property
    def classes(self) -> int:
        """After the class map; 0 if not known."""
        return int(self._groups[1][-1]) + 1 if self.class_map else self.columns or 0

    @cached_property
    def class_of(self) -> np.ndarray:
        return np.array(self.class_map)

    @cached_property
    def _groups(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The columns in order of class, the classes, and where each begins."""
        order = np.argsort(self.class_of, kind="stable")
        return order, *np.unique(self.class_of[order], return_index=True)

    def probabilities(self, raw: Raw) -> np.ndarray:
        """(frames, classes), floored and not renormalised. Float64 input stays float64."""
        if isinstance(raw, Sparse):
            values = _from_sparse(raw, self.width)
        else:
            values = _from_dense(np.asarray(raw), self.softmax)
        if self.width and values.shape[1] != self.width:
            source = "by the class map" if self.class_map else "of this recogniser"
            advice = f"; {_TRANSPOSE}" if len(values) == self.width else ""
            raise InputError(
                f"has {values.shape[1]} classes, but {self.width} are expected {source}{advice}"
            )
        if self.class_map:
            order, classes, starts = self._groups
            merged = _zeros(len(values), self.classes, values.dtype)
            merged[:, classes] = np.add.reduceat(values.take(order, axis=1), starts, axis=1)
            values = merged
        return np.asarray(np.maximum(values, measures.FLOOR, order="C"))


def _zeros(frames: int, classes: int, kind: DTypeLike) -> np.ndarray:
    if frames * classes > MOST_VALUES:
        raise InputError(
            f"its {frames:,} frames of {classes:,} classes are over the limit of "
            f"{MOST_VALUES:,} values"
        )
    return np.zeros((frames, classes), kind)


def _from_sparse(raw: Sparse, columns: int | None) -> np.ndarray:
    frames, highest = len(raw.counts), int(raw.ids.max(initial=1))
    width = columns or highest + 1
    if not frames:
        raise InputError("has no frames")
    if raw.ids.min(initial=0) < 0 or highest >= min(width, MOST_CLASSES):
        raise InputError(
            f"has ids from {raw.ids.min()} to {highest}, but there can be only "
            f"{min(width, MOST_CLASSES):,} classes; convert transition ids with post-to-pdf-post"
        )
    if not ((raw.weights >= 0) & (raw.weights <= 1 + _ROUNDING)).all():
        raise InputError("not posteriors: has weights that are negative, above 1 or NaN")
    values = _zeros(frames, width, np.float32)
    np.add.at(values, (np.repeat(np.arange(frames), raw.counts), raw.ids), raw.weights)
    if fault := _wrong_sum(values, _LEAST_KEPT):
        raise InputError(f"not posteriors: the weights {fault}; do not scale them or drop silence")
    return values


def _from_dense(values: np.ndarray, softmax: bool) -> np.ndarray:
    if values.ndim == 2 and not len(values):
        raise InputError("has no frames")
    if values.ndim != 2 or values.shape[1] < 2 or values.dtype.kind not in "fiu":
        raise InputError(
            "not posteriors: expected numbers as (frames, classes), with two classes or more, "
            f"but got {values.dtype} {values.shape}"
        )
    wide = values.dtype.kind == "f" and values.itemsize > 4
    values = values.astype(np.float64 if wide else np.float32, copy=False)
    lowest, highest = values.min(), values.max()
    if not np.isfinite(highest) or (softmax and not np.isfinite(values.max(axis=1)).all()):
        raise InputError("not posteriors: holds NaN or infinite values")
    logarithms = lowest < -_BELOW_ZERO
    fault = f"values from {lowest:.3g} to {highest:.3g} are no probabilities or their logarithms"
    if highest <= (_ROUNDING if logarithms else _LARGEST_SUM):
        found = np.exp(values) if logarithms else values
        if not (wrong := _wrong_sum(found)):
            if softmax and not logarithms:
                raise InputError("holds probabilities already, which a softmax would flatten")
            if not softmax:
                return found
        # Logits can sum to anything, so only an exact match tells that these are no logits.
        elif len(found) > 1 and np.allclose(found.sum(axis=0), 1, atol=0.02):
            raise InputError(f"not posteriors: its columns sum to 1, so {_TRANSPOSE}")
        what = "log-probabilities' exponentials" if logarithms else "probabilities"
        fault = f"the {what} {wrong}"
    if not softmax:
        raise InputError(
            f"not posteriors: {fault}; if they are logits, give --softmax true; likelihoods and "
            "features will not do"
        )
    with np.errstate(over="ignore"):
        values = np.exp(values - values.max(axis=1, keepdims=True))
    return np.asarray(values / values.sum(axis=1, keepdims=True))


def _wrong_sum(values: np.ndarray, least: float = 1 - _ROUNDING) -> str | None:
    sums = np.einsum("ij->i", values)
    wrong = np.flatnonzero((sums < least) | (sums > 1 + _ROUNDING))
    return f"of frame {wrong[0]} sum to {sums[wrong[0]]:.3g}, not 1" if len(wrong) else None


def precision(posteriors: np.ndarray) -> str | None:
    """`pruned` if small values were set to zero, `full` if some are there, or else None.

    Divergences hang on the logarithms of small values, so the two kinds measure differently.
    """
    if posteriors.min() >= _TINY:
        return None
    # The floor is rounded in float32.
    return (
        "full" if ((posteriors < _TINY) & (posteriors > 1.01 * measures.FLOOR)).any() else "pruned"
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
