"""The ensembles' part in a prediction."""

import numpy as np

from uncertain_age.age.ensemble.errors import ErrorModel
from uncertain_age.age.ensemble.members import Evidence, Members, member_layers
from uncertain_age.age.forecast import Forecast
from uncertain_age.age.stored import StoredModel
from uncertain_age.age.system import EnsembleOptions
from uncertain_age.screening.levels import quality
from uncertain_age.screening.windows import Window, own_samples
from uncertain_age.storage.bundle import read_weights
from uncertain_age.tdnn.graph import with_prefix


class EnsembleEstimator:
    def __init__(self, stored: StoredModel, device: str) -> None:
        description, weights = stored.description, read_weights(stored.folder)
        options, self._encoder = EnsembleOptions(**description["ensemble"]), None
        if "encoder" in description:
            from uncertain_age.age.ensemble.encoder import Encoder
            from uncertain_age.training.device import Device

            own = with_prefix(weights, "encoder")
            self._encoder = Encoder.stored(description["encoder"], own, Device.choose(device))
        layers = member_layers(options, pooled=bool(self._encoder))
        self._members = Members([(own, with_prefix(weights, n)) for n, own in layers.items()])
        self._errors = ErrorModel(**description["errors"])

    def frame(self, samples: np.ndarray, count: int) -> np.ndarray:
        return own_samples(samples, count) if self._encoder else np.empty((count, 0), np.float32)

    def read(self, window: Window, logs: np.ndarray) -> np.ndarray:
        inputs = self._encoder(window.inputs.ravel())[None] if self._encoder else logs
        return self._members.read(inputs, quality(logs))

    def forecast(self, reading: np.ndarray, seconds: float) -> tuple[Forecast, bool]:
        return self._errors.forecast(Evidence.of(reading, seconds))
