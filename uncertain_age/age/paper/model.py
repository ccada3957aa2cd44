"""A trained model: the paper's network, its constant-variance baseline, and their calibration."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np
import torch

from uncertain_age.age.paper.inference import frame_pools, read_all_ways
from uncertain_age.age.paper.network import AgeLstm
from uncertain_age.age.paper.rows import Calibration, estimate_all
from uncertain_age.age.paper.task import Scale
from uncertain_age.age.system import NetworkOptions
from uncertain_age.age.variants import Estimates
from uncertain_age.storage.bundle import opening, read_description, read_weights


@dataclass(frozen=True)
class AgeModel:
    networks: torch.nn.ModuleDict
    width: int
    scale: Scale
    chunk_frames: int
    calibration: Calibration

    @classmethod
    def load(cls, folder: Path, device: torch.device) -> "AgeModel":
        description, weights = read_description(folder), read_weights(folder)
        with opening(folder):
            width, options = (
                description["feature_dimension"],
                NetworkOptions(**description["network"]),
            )
            networks = torch.nn.ModuleDict({n: AgeLstm(width, options) for n in ("hetero", "homo")})
            networks.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
            return cls(
                networks.to(device).eval(),
                width,
                Scale(**description["age_scale"]),
                description["training"]["chunk_frames"],
                Calibration(**description["calibration"]),
            )

    def estimate(self, matrices: Sequence[np.ndarray]) -> list[Estimates]:
        """Every variant's age and σ for each matrix of voiced frames."""
        readings = read_all_ways(self.network("hetero"), self.scale, matrices, self.chunk_frames)
        baseline = frame_pools(self.network("homo"), self.scale, matrices)
        return [
            estimate_all(r.last, r.frames, r.chunks, pool.mean, self.calibration)
            for r, pool in zip(readings, baseline, strict=True)
        ]

    def network(self, name: str) -> AgeLstm:
        return cast(AgeLstm, self.networks[name])
