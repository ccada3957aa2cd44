"""Maximum-likelihood fits to the errors of held-out cases."""

from collections.abc import Sequence

import numpy as np

from uncertain_age.uncertainty.aggregate import Pool, pooled_sigma
from uncertain_age.uncertainty.metrics import log_likelihood, weighted_quantile


def fit_scale(errors: np.ndarray, sigmas: np.ndarray | float, weights: np.ndarray) -> float:
    """The best factor on `sigmas`; with 1 for them, the best constant σ."""
    return float(np.sqrt(np.average((errors / sigmas) ** 2, weights=weights)))


def fit_rho(errors: np.ndarray, pools: Sequence[Pool], weights: np.ndarray) -> float:
    """The likeliest ρ in steps of 0.001. Ties go to the largest, which claims the least."""
    independent, correlated = np.array([(p.independent, p.correlated) for p in pools]).T
    grid = np.linspace(1, 0, 1001)
    scores = [
        weights @ log_likelihood(errors, pooled_sigma(independent, correlated, rho)) for rho in grid
    ]
    return round(float(grid[np.argmax(np.round(scores, 9))]), 3)


def fit_sigma_by_mean(
    errors: np.ndarray, means: np.ndarray, weights: np.ndarray, bins: int = 4
) -> list[tuple[float, float]]:
    """Knots (prediction, σ) of a σ that knows only the predicted value."""
    edges = weighted_quantile(means, weights, np.arange(1, bins) / bins)
    index = np.searchsorted(edges, means)
    return [
        (
            float(np.average(means[own], weights=weights[own])),
            fit_scale(errors[own], 1, weights[own]),
        )
        for own in (index == n for n in np.unique(index))
    ]
