"""Measures of Gaussian predictions, weighted so that speakers count, not clips."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

_FEWEST_FOR_LIMITS = 5  # speakers


def balanced_weights(speakers: Sequence[str], groups: Sequence[str]) -> np.ndarray:
    """Weights that sum to 1: groups count equally, and so do the speakers within each."""
    group = np.unique(groups, return_inverse=True)[1]
    speaker = np.unique(speakers, return_inverse=True)[1]
    pairs, pair, clips = np.unique(
        group * len(speakers) + speaker, return_inverse=True, return_counts=True
    )
    members = np.bincount(pairs // len(speakers))
    return np.asarray(1 / (clips[pair] * members[group] * len(members)))


def log_likelihood(errors: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    return np.asarray(-0.5 * (errors / sigmas) ** 2 - np.log(sigmas) - 0.5 * np.log(2 * np.pi))


def half_width(level: float) -> float:
    """How many σ a central Gaussian interval of this level reaches to each side."""
    return NormalDist().inv_cdf(0.5 + level / 2)


def bootstrap(
    values: np.ndarray, weights: np.ndarray, speakers: Sequence[str], draws: int = 1000
) -> tuple[np.ndarray, np.ndarray | None]:
    """Weighted means of the columns of (cases, k), and their 95% limits as (2, k).

    Whole speakers are redrawn. Too few to show their spread get no limits.
    """
    names, speaker = np.unique(speakers, return_inverse=True)
    sums = np.stack([np.bincount(speaker, weights * column) for column in values.T], axis=1)
    totals = np.bincount(speaker, weights)
    means = sums.sum(axis=0) / totals.sum()
    if len(names) < _FEWEST_FOR_LIMITS:
        return means, None
    random = np.random.default_rng(0)
    redrawn = []
    for _ in range(draws):
        counts = np.bincount(random.integers(len(names), size=len(names)), minlength=len(names))
        redrawn.append(counts @ sums / (counts @ totals))
    return means, np.quantile(redrawn, [0.025, 0.975], axis=0)


def weighted_quantile(values: np.ndarray, weights: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The least values at or below which these shares of the weight lie."""
    return np.asarray(np.quantile(values, shares, weights=weights, method="inverted_cdf"))


def kept_means(
    values: np.ndarray, sigmas: np.ndarray, weights: np.ndarray, thresholds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each τ, the mean of `values` where σ ≤ τ, and that share of the weight.

    With absolute errors as the values, this is MAE(τ). Each τ must keep some case.
    """
    kept = (sigmas <= thresholds[:, None]) * weights
    return kept @ values / kept.sum(axis=1), kept.sum(axis=1) / weights.sum()
