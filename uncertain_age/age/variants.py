"""The rows of the paper's Table 1, and our additions to it."""

from dataclasses import dataclass

import numpy as np

from uncertain_age.uncertainty.aggregate import Pool

Estimates = dict[str, tuple[float, float]]  # variant -> age and σ, in years

REPORTED = "scaled"  # the variant in predictions.jsonl
CONTROL = "by_age"
CARRIED_SHARE = 0.3  # τ keeps this share of the validation speakers, as in the paper's figure 2


@dataclass(frozen=True)
class Variant:
    title: str
    paper_in_domain: float | None = None  # log-likelihood on NIST SRE (Table 1)
    paper_out_of_domain: float | None = None  # and on Switchboard (Table 2)


VARIANTS = {
    "homo_train": Variant("Homo(Train)", -3.70, -3.84),
    "homo_val": Variant("Homo(Val)", -3.72, -4.80),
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


@dataclass(frozen=True)
class Calibration:
    """Fitted on validation speakers, except for `homo_train_sigma`."""

    homo_train_sigma: float
    homo_val_sigma: float
    frame_rho: float
    chunk_rho: float
    sigma_scale: float
    sigma_by_age: list[tuple[float, float]]
    tau: float
    mae_at_tau: float
    validation_mae: float


def estimate_all(
    last: Pool, frames: Pool, chunks: Pool, baseline: float, fitted: Calibration
) -> Estimates:
    estimates = {
        "homo_train": (baseline, fitted.homo_train_sigma),
        "homo_val": (baseline, fitted.homo_val_sigma),
        "last_frame": (last.mean, last.sigma(1)),
        REPORTED: (frames.mean, frames.sigma(1) * fitted.sigma_scale),
        CONTROL: (frames.mean, float(np.interp(frames.mean, *np.array(fitted.sigma_by_age).T))),
    }
    for name, pool, own in (
        ("frame", frames, fitted.frame_rho),
        ("chunk", chunks, fitted.chunk_rho),
    ):
        for label, rho in (("1", 1), ("0.75", 0.75), ("0", 0), ("fitted", own)):
            estimates[f"{name}_rho_{label}"] = pool.mean, pool.sigma(rho)
    return estimates
