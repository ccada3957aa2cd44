"""A trained model: the paper's network, its constant-variance baseline, and their calibration."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from uncertain_age.age.inference import frame_average, read_all_ways
from uncertain_age.age.network import AgeLstm
from uncertain_age.age.system import NetworkOptions
from uncertain_age.age.task import Scale
from uncertain_age.age.variants import Calibration, Estimates, estimate_all
from uncertain_age.errors import InputError
from uncertain_age.storage.bundle import read_description, read_weights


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
        try:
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
        except (KeyError, TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"{folder}: damaged model description: {error!r}") from None

    def estimate(self, matrices: Sequence[np.ndarray]) -> list[Estimates]:
        """Every variant's age and σ for each matrix of voiced frames."""
        hetero, homo = self.networks["hetero"], self.networks["homo"]
        assert isinstance(hetero, AgeLstm)
        assert isinstance(homo, AgeLstm)
        readings = read_all_ways(hetero, self.scale, matrices, self.chunk_frames)
        baseline = frame_average(homo, self.scale, matrices)
        return [
            estimate_all(r.last, r.frames, r.chunks, mean, self.calibration)
            for r, mean in zip(readings, baseline, strict=True)
        ]
