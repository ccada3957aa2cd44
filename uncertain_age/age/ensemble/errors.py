"""How far off the ensemble is likely to be, learnt on speakers that its members had not heard."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from uncertain_age.age.ensemble.members import Evidence
from uncertain_age.age.forecast import Forecast
from uncertain_age.uncertainty.metrics import weighted_quantile

_KNOTS = np.array([0.02, 0.15, 0.4, 0.7, 0.98])  # quantiles of the estimates
_LEAST_SCALE = 0.02  # a σ of about a year at age 12
_LOGISTIC_SIGMA = np.pi / np.sqrt(3)
# The held-out errors already hold the usual disagreement, which is below this share of σ.
_USUAL_DISAGREEMENT = 0.6
_UNFAMILIAR = 0.99  # quantile of the held-out distances
_PRIOR_SPEAKERS = 5  # how firmly few speakers are held to one constant σ


def _hazards(cases: np.ndarray) -> np.ndarray:
    """From rows of Evidence; each may only widen the interval."""
    e = Evidence(*cases.T)
    return np.column_stack(
        [
            np.log(e.spread + 1e-3),
            -np.log(e.seconds),
            -e.contrast,
            -e.top,
            np.log(e.distance + 1e-3),
        ]
    )


@dataclass(frozen=True)
class ErrorModel:
    knots: list[float]  # of the warped estimate
    shifts: list[float]  # at the knots
    log_scales: list[float]
    slopes: list[float]  # of the log scale on each hazard
    least_hazards: list[float]  # none counts as lower: length alone brings no certainty
    unfamiliar_distance: float

    @classmethod
    def fit(
        cls, evidence: Sequence[Evidence], truths: np.ndarray, weights: np.ndarray, speakers: int
    ) -> "ErrorModel":
        """By penalised likelihood; `truths` are warped."""
        from scipy.optimize import minimize

        cases, weights = np.array(evidence), weights / weights.sum()
        centres, hazards = cases[:, 0], _hazards(cases)
        knots = np.unique(weighted_quantile(centres, weights, _KNOTS))
        least = [float(weighted_quantile(own, weights, np.array(0.03))) for own in hazards.T]
        basis = np.column_stack([np.interp(centres, knots, row) for row in np.eye(len(knots))])
        excess, size = (hazards - least).clip(min=0), len(knots)

        def cost(values: np.ndarray) -> float:
            shifts, log_scales, slopes = np.split(values, [size, 2 * size])
            scales = _LEAST_SCALE + np.exp(basis @ log_scales + excess @ slopes)
            z = np.abs(truths - centres - basis @ shifts) / scales
            roughness = 100 * shifts @ shifts + log_scales.var() * size + slopes @ slopes / 4
            losses = z + 2 * np.log1p(np.exp(-z)) + np.log(scales)
            return float(weights @ losses + roughness * _PRIOR_SPEAKERS / speakers / 2)

        start = np.r_[np.zeros(size), np.full(size, -2.5), np.zeros(len(least))]
        bounds = [(-1, 1)] * size + [(-8, 1)] * size + [(0, 3)] * len(least)
        best = minimize(cost, start, method="L-BFGS-B", bounds=bounds).x.round(4)
        far = float(weighted_quantile(cases[:, -1], weights, np.array(_UNFAMILIAR)))
        shifts, log_scales, slopes = (own.tolist() for own in np.split(best, [size, 2 * size]))
        return cls(knots.tolist(), shifts, log_scales, slopes, least, far)

    def forecast(self, evidence: Evidence) -> tuple[Forecast, bool]:
        excess = (_hazards(np.array([evidence]))[0] - self.least_hazards).clip(min=0)
        shift, log_scale = (
            np.interp(evidence.centre, self.knots, own) for own in (self.shifts, self.log_scales)
        )
        scale = _LEAST_SCALE + np.exp(log_scale + excess @ self.slopes)
        discord = evidence.disagreement / _LOGISTIC_SIGMA
        scale = np.sqrt(scale**2 + max(discord**2 - (_USUAL_DISAGREEMENT * scale) ** 2, 0))
        forecast = Forecast(float(evidence.centre + shift), float(scale))
        # Nothing was learnt about errors this far out, so they grow with the distance.
        if (beyond := evidence.distance / self.unfamiliar_distance) > 1:
            return replace(forecast, scale=forecast.scale * beyond**2), True
        return forecast, False
