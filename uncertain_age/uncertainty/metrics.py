"""Measures of Gaussian predictions, weighted so that speakers count, not clips."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np


def balanced_weights(speakers: Sequence[str], groups: Sequence[str]) -> np.ndarray:
    """Weights that sum to 1: groups count equally, and so do the speakers within each."""
    group, cluster, group_of = _clusters(speakers, groups)
    return np.asarray(
        1 / (np.bincount(cluster)[cluster] * np.bincount(group_of)[group] * (group.max() + 1))
    )


def _clusters(
    speakers: Sequence[str], groups: Sequence[str]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each case's group and cluster (a speaker within a group), and each cluster's group."""
    group = np.unique(groups, return_inverse=True)[1]
    speaker = np.unique(speakers, return_inverse=True)[1]
    codes, cluster = np.unique(group * len(speakers) + speaker, return_inverse=True)
    return group, cluster, codes // len(speakers)


def log_likelihood(errors: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    return np.asarray(-0.5 * (errors / sigmas) ** 2 - np.log(sigmas) - 0.5 * np.log(2 * np.pi))


def half_width(level: float) -> float:
    """How many σ a central Gaussian interval of this level reaches to each side."""
    return NormalDist().inv_cdf(0.5 + level / 2)


def bootstrap(
    values: np.ndarray, speakers: Sequence[str], groups: Sequence[str], draws: int = 1000
) -> tuple[np.ndarray, np.ndarray | None]:
    """Balanced means of the columns of (cases, k), and their 95% limits as (2, k).

    Speakers are redrawn within each group. A single speaker has no spread, and so no limits.
    """
    _, cluster, group_of = _clusters(speakers, groups)
    sums = np.stack([np.bincount(cluster, column) for column in values.T], axis=1)
    by_speaker = sums / np.bincount(cluster)[:, None]
    random = np.random.default_rng(0)
    means, redrawn = [], []
    for group in range(group_of.max() + 1):
        own = by_speaker[group_of == group]
        counts = random.multinomial(len(own), np.full(len(own), 1 / len(own)), draws)
        means.append(own.mean(axis=0))
        redrawn.append(counts @ own / len(own))
    if len(by_speaker) == len(means):
        return np.mean(means, axis=0), None
    return np.mean(means, axis=0), np.quantile(np.mean(redrawn, axis=0), [0.025, 0.975], axis=0)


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
