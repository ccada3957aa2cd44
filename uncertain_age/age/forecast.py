"""A distribution over one speaker's age, its intervals, and the age prior behind it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit, ndtr

from uncertain_age.errors import UsageError
from uncertain_age.kaldi.labels import OLDEST, Age
from uncertain_age.uncertainty.conformal import Scores
from uncertain_age.uncertainty.metrics import half_width

_EDGES = np.linspace(0, OLDEST, 601)  # years
_MIDDLES = (_EDGES[1:] + _EDGES[:-1]) / 2
_OFFSET = 15  # years
_WARPED_EDGES = np.log(_EDGES + _OFFSET)
_TAIL_SHARE, _TAIL_SCALE = 0.02, 0.15
_RAREST = 0.02  # of the commonest age; the model knows too little of rarer ones to undo more


def warp(years: ArrayLike) -> np.ndarray:
    """A scale on which errors are about alike at every age."""
    return np.asarray(np.log(np.asarray(years) + _OFFSET))


def unwarp(values: ArrayLike) -> np.ndarray:
    return np.asarray(np.exp(values) - _OFFSET)


@dataclass(frozen=True)
class Forecast:
    """The networks' own distribution on the warped scale, moved and stretched about its median.

    Without a `shape`, as in the paper's system, it is Gaussian in years.
    """

    centre: float
    scale: float
    shape: Sequence[Sequence[float]] | None = None  # offsets from the median; the share below each
    tilt: np.ndarray | None = None  # from `prior_tilt`

    def score(self, years: float) -> float:
        """How far off this age is, for conformal calibration."""
        if self.shape is None:
            return abs(years - self.centre) / self.scale
        below = np.clip(np.interp(years, _EDGES, self._cumulative), 1e-12, 1 - 1e-12)
        return abs(float(logit(below)))

    def density(self, years: float) -> float:
        return self.probability(years - 0.5, years + 0.5)

    def estimate(self) -> tuple[float, float]:
        """The median, and the root mean square of its error, in years."""
        if self.shape is None and self.tilt is None:
            return float(np.clip(self.centre, 0, OLDEST)), self.scale
        median = self._quantile(0.5)
        return median, float(np.sqrt(np.diff(self._cumulative) @ (_MIDDLES - median) ** 2))

    def interval(self, level: float, scores: Scores | None) -> tuple[float, float]:
        """Conformal, or Gaussian without scores. ValueError if they are too few for the level."""
        reach = scores.quantile(level) if scores else half_width(level)
        if self.shape is None and self.tilt is None:
            low, high = (self.centre + reach * self.scale * np.array([-1, 1])).clip(0, OLDEST)
            return float(low), float(high)
        tail = float(ndtr(-reach) if self.shape is None else expit(-reach))
        return self._quantile(tail), self._quantile(1 - tail)

    def probability(self, at_least: float, below: float) -> float:
        low, high = np.interp([at_least, below], _EDGES, self._cumulative)
        return max(float(high - low), 0)

    @property
    def _cumulative(self) -> np.ndarray:
        """At _EDGES. What lies beyond the possible ages counts as the nearest one."""
        if self.shape is None:
            cumulative = ndtr((_EDGES - self.centre) / self.scale)
        else:
            offsets = (_WARPED_EDGES - self.centre) / self.scale
            cumulative = with_tails(np.interp(offsets, self.shape[0], self.shape[1]), offsets)
        cumulative[0], cumulative[-1] = 0, 1
        if self.tilt is not None:
            cumulative[1:] = np.cumsum((np.diff(cumulative) + 1e-15) * self.tilt)
        return np.asarray(cumulative / cumulative[-1])

    def _quantile(self, share: float) -> float:
        cumulative = self._cumulative
        n = int(np.clip(np.searchsorted(cumulative, max(share, 1e-12)), 1, len(_MIDDLES)))
        return float(np.interp(share, cumulative[n - 1 : n + 1], _EDGES[n - 1 : n + 1]))


def with_tails(shares: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Mix a little of a wide logistic into cumulative shares: no network may rule an age out."""
    return np.asarray((1 - _TAIL_SHARE) * shares + _TAIL_SHARE * expit(offsets / _TAIL_SCALE))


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
            if not 1e-12 <= share <= 1e12:
                raise ValueError("a weight must be positive, from 1e-12 to 1e12")
        except ValueError as error:
            raise UsageError(f"the prior's '{part}': {error}") from None
        inside = (min(bounds.low, OLDEST - 1) < _MIDDLES) & (bounds.high + 1 > _MIDDLES)
        wanted += share * inside / inside.sum()
    assumed = np.interp(_MIDDLES, np.arange(len(trained)) + 0.5, trained)
    return np.asarray(wanted / np.maximum(assumed, _RAREST * assumed.max()))
