"""From the networks' outputs to each row of the paper's Table 1."""

from dataclasses import dataclass

from uncertain_age.age.variants import CONSTANT, CONTROL, REPORTED, Estimates, sigma_by_age
from uncertain_age.uncertainty.aggregate import Pool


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
        CONSTANT: (baseline, fitted.homo_val_sigma),
        "last_frame": (last.mean, last.sigma(1)),
        REPORTED: (frames.mean, frames.sigma(1) * fitted.sigma_scale),
        CONTROL: (frames.mean, sigma_by_age(frames.mean, fitted.sigma_by_age)),
    }
    for name, pool, own in (
        ("frame", frames, fitted.frame_rho),
        ("chunk", chunks, fitted.chunk_rho),
    ):
        for label, rho in (("1", 1), ("0.75", 0.75), ("0", 0), ("fitted", own)):
            estimates[f"{name}_rho_{label}"] = pool.mean, pool.sigma(rho)
    return estimates
