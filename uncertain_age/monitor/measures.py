"""The formulas, on posteriors of shape (frames, classes) that are floored at `FLOOR`."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

FLOOR = 1e-10
POWER = 0.1  # the r of coactivation
USUAL_SHIFT = 0.01  # seconds
_DELAYS = (1, 2, 3, 4, 5, *range(10, 81, 5))  # frames of the usual shift
_LONG = 20  # from this delay on, frames seldom share a phone
_BLOCK = 1 << 15  # values at a time: they stay in the cache, and float32 sums stay accurate
_WIDE = 1024  # classes, from which on a matrix product over every few frames beats dot products
_ROWS = 32  # of that product at a time


@cache
def delays(frame_shift: float = USUAL_SHIFT, least: int = 1) -> tuple[int, ...]:
    """The same spans of time at any frame shift, in frames of that shift."""
    spans = (d * USUAL_SHIFT / frame_shift for d in _DELAYS if d >= least)
    return tuple(sorted({max(int(span + 0.5001), 1) for span in spans}))


def entropies(posteriors: np.ndarray, logs: np.ndarray) -> np.ndarray:
    """Of each frame, in nats."""
    return np.asarray(-np.vecdot(posteriors, logs))


def m_curve(posteriors: np.ndarray, logs: np.ndarray, wanted: Sequence[int]) -> dict[int, float]:
    """Mean symmetric KL divergence between frames d apart, for each d that fits.

    The sum over all pairs splits into entropies and the cross terms pᵢ·log pⱼ + pⱼ·log pᵢ.
    """
    count, classes = posteriors.shape
    fitting = [d for d in wanted if d < count]
    cross = {}
    if classes >= _WIDE and (step := math.gcd(*fitting[len(fitting) // 2 :])) > 1:
        cross = _cross_by_matrices(posteriors, logs, step, fitting[-1] // step)
    cross |= _cross_by_dots(posteriors, logs, [d for d in fitting if d not in cross])
    summed = np.zeros(count + 1)
    np.cumsum(entropies(posteriors, logs), dtype=np.float64, out=summed[1:])
    lags = np.array(fitting, int)
    totals = -(summed[count - lags] + summed[-1] - summed[lags]) - [cross[d] for d in fitting]
    return dict(zip(fitting, (np.maximum(totals, 0) / (count - lags)).tolist(), strict=True))


def _cross_by_dots(
    posteriors: np.ndarray, logs: np.ndarray, wanted: Sequence[int]
) -> dict[int, float]:
    p, log_p, classes = posteriors.ravel(), logs.ravel(), posteriors.shape[1]
    cross = dict.fromkeys(wanted, 0.0)
    for start in range(0, len(p), _BLOCK):
        own, own_logs = p[start : start + _BLOCK], log_p[start : start + _BLOCK]
        for d in wanted:
            later = slice(start + d * classes, start + d * classes + _BLOCK)
            if size := len(other := p[later]):
                cross[d] += float(own[:size].dot(log_p[later])) + float(own_logs[:size].dot(other))
    return cross


def _cross_by_matrices(
    posteriors: np.ndarray, logs: np.ndarray, step: int, reach: int
) -> dict[int, float]:
    """For the first `reach` multiples of `step`, from a band of P·log Pᵀ over every such frame."""
    sums = np.zeros(reach + _ROWS)
    for p, log_p in ((posteriors[first::step], logs[first::step]) for first in range(step)):
        for start in range(0, len(p), _ROWS):
            before = min(start, reach)
            band = p[start : start + _ROWS] @ log_p[start - before : start + _ROWS + reach].T
            apart = np.abs(np.arange(len(band))[:, None] + before - np.arange(band.shape[1]))
            sums += np.bincount(apart.ravel(), band.ravel(), len(sums))
    return {step * n: float(sums[n]) for n in range(1, reach + 1)}


def m_measure(curve: dict[int, float], frame_shift: float = USUAL_SHIFT) -> float | None:
    values = [curve[d] for d in delays(frame_shift, _LONG) if d in curve]
    return sum(values) / len(values) if values else None


def same_class_counts(labels: np.ndarray, wanted: Sequence[int]) -> np.ndarray:
    """(2, delays): the pairs of frames d apart that share a label, and all such pairs."""
    return np.array([((same := labels[d:] == labels[:-d]).sum(), len(same)) for d in wanted]).T


def m_delta(values: np.ndarray, same: np.ndarray) -> float | None:
    """`across − within` in the least-squares fit of M(d) = q(d)·within + (1 − q(d))·across.

    That is minus the slope of M against q.
    """
    if len(same) < 2 or np.ptp(same) < 1e-6:
        return None
    centred = same - same.mean()
    return float(-(centred @ values) / (centred @ centred))


def coactivation(logs: np.ndarray) -> np.ndarray:
    """The mean over frames of pʳ(pʳ)ᵀ, as (classes, classes)."""
    powers = np.exp(POWER * logs)
    return np.asarray(powers.T @ powers / len(powers))


def coactivation_distance(matrix: np.ndarray, usual: np.ndarray) -> float:
    """The root mean square of the differences."""
    differences = (matrix - usual).ravel()
    return float(np.sqrt(differences @ differences / len(differences)))


def confidence_threshold(confidences: np.ndarray, accuracy: float) -> float:
    """The top probability that this share of frames exceed (Garg et al. 2022)."""
    return float(np.quantile(confidences, 1 - accuracy))
