"""Learning a reference from a recogniser's usual output."""

from collections.abc import Sequence

import numpy as np

from uncertain_age.errors import InputError
from uncertain_age.monitor import measures
from uncertain_age.monitor.reference import Output, Reference
from uncertain_age.monitor.silence import speech_frames
from uncertain_age.uncertainty.distance import whitening

_MOST_CLASSES = 256  # in the coactivation matrix: the most frequent ones
_SHRINKAGE = 0.01


class Learner:
    """Sums over the speech frames of utterances, which come one at a time."""

    def __init__(self, frame_shift: float, silent: np.ndarray, counts: np.ndarray) -> None:
        """`counts` says how often each class comes out on top."""
        self._shift, self._silent, self._delays = frame_shift, silent, measures.delays(frame_shift)
        self._frequent = np.sort(np.argsort(-counts, kind="stable")[:_MOST_CLASSES])
        self._matrix, self._frames = np.zeros((len(self._frequent),) * 2), 0
        self._curve, self._pairs = np.zeros((2, len(self._delays)))
        self._moments = _Moments()

    def add(self, output: Output, others: Sequence["Learner"] = ()) -> None:
        """`others` of the same classes learn from it too, and it is measured only once."""
        if not (speech := speech_frames(output.top, self._silent, self._shift)).any():
            return
        logs = np.log(posteriors := output.posteriors[speech])
        matrix = len(logs) * measures.coactivation(logs[:, self._frequent])
        curve = measures.m_curve(posteriors, logs, self._delays)
        pairs = len(logs) - np.array([*curve], int)
        for own in (self, *others):
            own._matrix += matrix
            own._frames += len(logs)
            own._curve[: len(pairs)] += pairs * [*curve.values()]
            own._pairs[: len(pairs)] += pairs
            if output.hidden is not None:
                own._moments.add(output.hidden[speech])

    def reference(self, threshold: float | None, same: np.ndarray | None) -> Reference:
        if not self._frames:
            raise InputError("every frame of the reference is silence or blank; check --silence")
        matrix = (self._matrix / self._frames).astype(np.float32)
        curve = self._curve / np.where(self._pairs, self._pairs, np.nan)
        return Reference(
            *(self._shift, self._silent, self._frequent, matrix, curve, threshold, same),
            *self._moments.summary(),
        )


def threshold_of(utterances: Sequence[tuple[np.ndarray, float | None]]) -> float | None:
    """For thresholded confidence, from each one's top probabilities in speech and its accuracy."""
    if not any(sizes := [len(confidences) for confidences, _ in utterances]):
        return None
    accuracy = np.average([accuracy or 0 for _, accuracy in utterances], weights=sizes)
    joined = np.concatenate([confidences for confidences, _ in utterances])
    return measures.confidence_threshold(joined, float(accuracy))


def same_class_shares(
    alignments: Sequence[np.ndarray], silent: np.ndarray, frame_shift: float
) -> np.ndarray | None:
    """The q of M-delta: for each delay, the share of pairs of speech frames with one label."""
    if not alignments:
        return None
    delays = measures.delays(frame_shift)
    counts = (measures.same_class_counts(labels[~silent[labels]], delays) for labels in alignments)
    same, pairs = sum(counts, np.zeros((2, len(delays))))
    return np.asarray(same / np.maximum(pairs, 1))


class _Moments:
    def __init__(self) -> None:
        self._count, self._origin = 0, np.zeros(0)
        self._sums, self._products = np.zeros(0), np.zeros(0)

    def add(self, rows: np.ndarray) -> None:
        units = rows.shape[1]
        if not self._count:  # sums about a point near the mean keep their precision
            self._origin = rows.mean(axis=0)
            self._sums, self._products = np.zeros(units), np.zeros((units, units))
        if units != len(self._sums):
            raise InputError(f"hidden activations have {len(self._sums)} units, and then {units}")
        centred = rows - self._origin
        self._count += len(rows)
        self._sums += centred.sum(axis=0)
        self._products += centred.T @ centred

    def summary(self) -> tuple[np.ndarray | None, np.ndarray | None, float]:
        """Their mean, whitener and spread."""
        if not self._count:
            return None, None, 1.0
        offset = self._sums / self._count
        covariance = self._products / self._count - np.outer(offset, offset)
        whitener = whitening(covariance, _SHRINKAGE)
        spread = max(float(np.sqrt(np.diag(covariance).clip(0)).mean()), 1e-12)
        return (self._origin + offset).astype(np.float32), whitener.astype(np.float32), spread
