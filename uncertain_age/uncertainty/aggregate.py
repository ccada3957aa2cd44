"""From many Gaussian predictions of one quantity to one."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Pool:
    """All that matters about M predictions, whatever their correlation turns out to be."""

    mean: float
    independent: float  # variance of the mean if ρ = 0: Σσ² / M²
    correlated: float  # and if ρ = 1: (Σσ)² / M²

    @classmethod
    def of(cls, means: np.ndarray, sigmas: np.ndarray) -> "Pool":
        sigmas = sigmas.astype(np.float64)
        mean = float(means.mean(dtype=np.float64))
        return cls(mean, float(np.mean(sigmas**2) / len(sigmas)), float(sigmas.mean() ** 2))

    def sigma(self, rho: float) -> float:
        return float(pooled_sigma(self.independent, self.correlated, rho))


def pooled_sigma(independent: ArrayLike, correlated: ArrayLike, rho: float) -> np.ndarray:
    """The σ of the mean when every pair of predictions has correlation `rho`."""
    return np.asarray(np.sqrt((1 - rho) * np.asarray(independent) + rho * np.asarray(correlated)))
