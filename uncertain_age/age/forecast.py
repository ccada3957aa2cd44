"""A distribution over one speaker's age, its intervals, and the age prior behind it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, ndtr

from uncertain_age.errors import UsageError
from uncertain_age.kaldi.labels import OLDEST, Age
from uncertain_age.uncertainty.conformal import Scores

_EDGES = np.linspace(0, OLDEST, 601)  # years
_MIDDLES = (_EDGES[1:] + _EDGES[:-1]) / 2
_OFFSET = 15  # years
_RAREST = 0.02  # of the commonest age; the model knows too little of rarer ones to undo more


def warp(years: ArrayLike) -> np.ndarray:
    """A scale on which errors are about alike at every age."""
    return np.asarray(np.log(np.asarray(years) + _OFFSET))


def unwarp(values: ArrayLike) -> np.ndarray:
    return np.asarray(np.exp(values) - _OFFSET)


@dataclass(frozen=True)
class Forecast:
    """Logistic on the warped scale or, for the paper's system, Gaussian in years."""

    centre: float
    scale: float
    gaussian: bool = False
    tilt: np.ndarray | None = None  # from `prior_tilt`

    def score(self, years: float) -> float:
        """How far off this age is, for conformal calibration."""
        return abs(float(years if self.gaussian else warp(years)) - self.centre) / self.scale

    def estimate(self) -> tuple[float, float]:
        """The median, and the root mean square of its error, in years."""
        median = self._quantile(0.5)
        if self.gaussian and self.tilt is None:
            return median, self.scale
        return median, float(np.sqrt(np.diff(self._cumulative()) @ (_MIDDLES - median) ** 2))

    def interval(self, level: float, scores: Scores | None) -> tuple[float, float]:
        """Conformal, or Gaussian without scores. ValueError if they are too few for the level."""
        reach = scores.quantile(level) if scores else NormalDist().inv_cdf(0.5 + level / 2)
        if self.tilt is None:
            return self._years(-reach), self._years(reach)
        tail = float(self._standard(np.array(-reach)))
        return self._quantile(tail), self._quantile(1 - tail)

    def probability(self, at_least: float, below: float) -> float:
        low, high = np.interp([at_least, below], _EDGES, self._cumulative())
        return max(float(high - low), 0)

    def _years(self, standard: float) -> float:
        value = self.centre + standard * self.scale
        return float(np.clip(value if self.gaussian else unwarp(min(value, 10)), 0, OLDEST))

    def _standard(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(ndtr(values) if self.gaussian else expit(values))

    def _cumulative(self) -> np.ndarray:
        """At _EDGES. What lies beyond the possible ages counts as the nearest one."""
        inner = _EDGES[1:-1] if self.gaussian else warp(_EDGES[1:-1])
        cumulative = np.r_[0, self._standard((inner - self.centre) / self.scale), 1]
        if self.tilt is not None:
            cumulative = np.r_[0, np.cumsum((np.diff(cumulative) + 1e-15) * self.tilt)]
        return np.asarray(cumulative / cumulative[-1])

    def _quantile(self, share: float) -> float:
        if self.tilt is None and share == 0.5:
            return self._years(0)
        cumulative = self._cumulative()
        n = int(np.clip(np.searchsorted(cumulative, max(share, 1e-12)), 1, len(_MIDDLES)))
        return float(np.interp(share, cumulative[n - 1 : n + 1], _EDGES[n - 1 : n + 1]))


def training_prior(ages: np.ndarray, weights: np.ndarray) -> list[float]:
    """The share of each year of age from 0, smoothed."""
    years = np.arange(OLDEST) + 0.5
    kernels = np.exp(-0.5 * ((warp(years) - warp(ages)[:, None]) / 0.08) ** 2)
    shares = weights @ (kernels / kernels.sum(axis=1, keepdims=True))
    return [round(float(share), 5) for share in shares / shares.sum()]


def prior_tilt(text: str, trained: Sequence[float]) -> np.ndarray:
    """The ratio of a user's prior, such as `13-17:1,18-60:3`, to the one that the model has."""
    wanted = np.zeros(len(_MIDDLES))
    for part in re.split("[,;]", text):
        ages, colon, weight = part.partition(":")
        try:
            if not re.fullmatch(r"\s*\d+\s*[-–]\s*\d+\s*", ages):
                raise ValueError("expected whole years, such as 13-17 or 13-17:0.25")
            bounds, share = Age.parse(ages), float(weight) if colon else 1.0
            if not 0 < share < np.inf:
                raise ValueError("a weight must be positive")
        except ValueError as error:
            raise UsageError(f"the prior's '{part}': {error}") from None
        inside = (min(bounds.low, OLDEST - 1) < _MIDDLES) & (bounds.high + 1 > _MIDDLES)
        wanted += share * inside / inside.sum()
    assumed = np.interp(_MIDDLES, np.arange(len(trained)) + 0.5, trained)
    return np.asarray(wanted / np.maximum(assumed, _RAREST * assumed.max()))
