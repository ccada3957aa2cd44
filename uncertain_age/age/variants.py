"""The rows of a report's table: the paper's Table 1, and controls for any system's σ."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from uncertain_age.uncertainty.calibration import fit_sigma_by_mean
from uncertain_age.uncertainty.metrics import kept_means, weighted_quantile

Estimates = dict[str, tuple[float, float]]  # variant -> age and σ, in years

REPORTED = "scaled"  # the variant in predictions.jsonl
CONSTANT, CONTROL = "homo_val", "by_age"
CARRIED_SHARE = 0.3  # τ keeps this share of the validation speakers, as in the paper's figure 2


@dataclass(frozen=True)
class Variant:
    title: str
    paper_in_domain: float | None = None  # log-likelihood on NIST SRE (Table 1)
    paper_out_of_domain: float | None = None  # and on Switchboard (Table 2)


VARIANTS = {
    "homo_train": Variant("Homo(Train)", -3.70, -3.84),
    CONSTANT: Variant("Homo(Val)", -3.72, -4.80),
    "last_frame": Variant("Hetero last-frame", -4.49),
    "frame_rho_1": Variant("Hetero frame-avg (ρ = 1)", -3.45, -3.75),
    "chunk_rho_1": Variant("Hetero chunk-avg (ρ = 1)", -3.47),
    "frame_rho_0.75": Variant("Hetero frame-avg (ρ = 0.75)", -5.32),
    "chunk_rho_0.75": Variant("Hetero chunk-avg (ρ = 0.75)", -3.58),
    "frame_rho_0": Variant("Hetero frame-avg (ρ = 0)", -7208.27),
    "chunk_rho_0": Variant("Hetero chunk-avg (ρ = 0)", -13.83),
    "frame_rho_fitted": Variant("Hetero frame-avg (fitted ρ)"),
    "chunk_rho_fitted": Variant("Hetero chunk-avg (fitted ρ)"),
    REPORTED: Variant("Hetero frame-avg (ρ = 1), σ scaled"),
    CONTROL: Variant("Hetero frame-avg, σ from predicted age alone"),
}


_ENSEMBLE_VARIANTS = {
    CONSTANT: Variant("One σ for all"),
    CONTROL: Variant("σ from predicted age alone"),
    REPORTED: Variant("The model's own σ and interval"),
}


def variants_of(kind: str) -> dict[str, Variant]:
    return VARIANTS if kind == "paper" else _ENSEMBLE_VARIANTS


def fit_controls(
    errors: np.ndarray, means: np.ndarray, sigmas: np.ndarray, weights: np.ndarray
) -> dict[str, Any]:
    """From held-out speakers: the σ that knows only the estimate, and τ."""
    tau = weighted_quantile(sigmas, weights, np.array([CARRIED_SHARE]))
    return {
        "sigma_by_age": fit_sigma_by_mean(errors, means, weights),
        "tau": float(tau[0]),
        "mae_at_tau": float(kept_means(np.abs(errors), sigmas, weights, tau)[0][0]),
        "validation_mae": float(weights @ np.abs(errors)),
    }


def sigma_by_age(age: float, knots: Sequence[Sequence[float]]) -> float:
    return float(np.interp(age, *np.array(knots).T))
