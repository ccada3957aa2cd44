"""How far off the ensemble is likely to be, learnt on speakers that its members had not heard."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from uncertain_age.age.ensemble.members import EDGES, Evidence
from uncertain_age.age.forecast import Forecast, with_tails
from uncertain_age.uncertainty.metrics import weighted_quantile

_KNOTS = np.array([0.02, 0.15, 0.4, 0.7, 0.98])  # quantiles of the estimates
_LEAST_STRETCH = 0.4
_SIGMA = 1.25  # times the mean distance from the median, as for a Gaussian
# The held-out errors already hold the usual disagreement, which is below this share of σ.
_USUAL_DISAGREEMENT = 0.6
_UNFAMILIAR = 0.99  # quantile of the held-out distances
_PRIOR_SPEAKERS = 5  # how firmly few speakers are held to no shift and one stretch
# Whatever a small sample suggests, less speech or worse audio must widen an interval.
_LEAST_SLOPES = (-0.5, 0.08, 0.2, 5, 0.03, 0.1)
# Few clean recordings have less contrast. Real noise that loud, and voices above all, does more
# harm than the held-out takes show, whose noises are of the kinds that were trained on.
_MURKY, _MURK_RANGE = 0.55, 0.1
_STEP = 0.02  # on the warped scale, for densities


def _hazards(e: Evidence) -> list[float]:
    return [
        math.log(e.spread + 0.01),
        -math.log(e.seconds),
        -e.contrast,
        min(max(_MURKY - e.contrast, 0), _MURK_RANGE),
        -e.top,
        math.log(e.distance + 0.01),
    ]


@dataclass(frozen=True)
class ErrorModel:
    knots: list[float]  # of the warped estimate
    shifts: list[float]  # at the knots
    log_stretches: list[float]
    slopes: list[float]  # of the log stretch on each hazard
    least_hazards: list[float]  # none counts as lower: length alone brings no certainty
    unfamiliar_distance: float

    @classmethod
    def fit(
        cls, evidence: Sequence[Evidence], truths: np.ndarray, weights: np.ndarray, speakers: int
    ) -> "ErrorModel":
        """By penalised likelihood; `truths` are warped."""
        from scipy.optimize import minimize

        below, centres, *_, distances = map(np.array, zip(*evidence, strict=True))
        hazards, weights = np.array([_hazards(e) for e in evidence]), weights / weights.sum()
        knots = np.unique(weighted_quantile(centres, weights, _KNOTS))
        least = [float(weighted_quantile(own, weights, np.array(0.03))) for own in hazards.T]
        basis = np.column_stack([np.interp(centres, knots, row) for row in np.eye(len(knots))])
        excess, size, rows = (hazards - least).clip(min=0), len(knots), np.arange(len(truths))

        def share_below(offsets: np.ndarray) -> np.ndarray:
            position = np.interp(centres + offsets, EDGES, range(len(EDGES)))
            n = position.astype(int).clip(max=len(EDGES) - 2)
            low, high = below[rows, n], below[rows, n + 1]
            return with_tails(low + (position - n) * (high - low), offsets)

        def cost(values: np.ndarray) -> float:
            shifts, logs, slopes = np.split(values, [size, 2 * size])
            stretches = _LEAST_STRETCH + np.exp(basis @ logs + excess @ slopes)
            errors = truths - centres - basis @ shifts
            low, high = (share_below((errors + step) / stretches) for step in (-_STEP, _STEP))
            roughness = 100 * shifts @ shifts + logs.var() * size + slopes @ slopes / 4
            return float(
                roughness * _PRIOR_SPEAKERS / speakers / 2 - weights @ np.log(high - low + 1e-12)
            )

        start = np.r_[np.zeros(size), np.full(size, -0.7), np.maximum(_LEAST_SLOPES, 0)]
        bounds = [(-1, 1)] * size + [(-5, 2)] * size + [(slope, 10) for slope in _LEAST_SLOPES]
        best = minimize(cost, start, method="L-BFGS-B", bounds=bounds).x.round(4)
        far = float(weighted_quantile(distances, weights, np.array(_UNFAMILIAR)))
        shifts, logs, slopes = (own.tolist() for own in np.split(best, [size, 2 * size]))
        return cls(knots.tolist(), shifts, logs, slopes, least, far)

    def forecast(self, e: Evidence) -> tuple[Forecast, bool]:
        """And whether the speech is unfamiliar."""
        excess = np.subtract(_hazards(e), self.least_hazards).clip(min=0)
        shift, log = (np.interp(e.centre, self.knots, v) for v in (self.shifts, self.log_stretches))
        stretch = _LEAST_STRETCH + np.exp(log + excess @ self.slopes)
        discord = e.disagreement / (_SIGMA * e.spread + 0.01)
        stretch = np.sqrt(stretch**2 + max(discord**2 - (_USUAL_DISAGREEMENT * stretch) ** 2, 0))
        # Nothing was learnt about errors this far out, so they grow with the distance.
        beyond = max(e.distance / self.unfamiliar_distance, 1)
        shape = (EDGES - e.centre).tolist(), e.below.tolist()
        return Forecast(float(e.centre + shift), float(stretch * beyond**2), shape), beyond > 1
