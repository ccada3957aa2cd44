"""The paper's system in a prediction: the frame average at ρ = 1, with σ scaled."""

import numpy as np

from uncertain_age.age.forecast import Forecast
from uncertain_age.age.paper.inference import frame_pools
from uncertain_age.age.paper.model import AgeModel
from uncertain_age.age.stored import StoredModel
from uncertain_age.errors import InputError
from uncertain_age.features.extractor import Extractor
from uncertain_age.features.options import FeatureOptions
from uncertain_age.screening.windows import BANK, FRAME_RATE, Window
from uncertain_age.training.device import Device


class PaperEstimator:
    def __init__(self, stored: StoredModel, device: str) -> None:
        self._model = AgeModel.load(stored.folder, Device.choose(device).torch_device)
        features = stored.description["features"]
        if not features or features["mfcc"]["frame_shift"] != 1000 / FRAME_RATE:
            raise InputError(
                f"{stored.folder}: predict needs a model of our own features, at a frame shift of "
                "10 ms; use steps/score_age.sh for this one"
            )
        self._extractor = Extractor(FeatureOptions.from_dict(features))

    def frame(self, samples: np.ndarray, count: int) -> np.ndarray:
        """The features, and their voice activity as a last column."""
        enough = np.pad(samples, (0, max(BANK.rate // 10 - len(samples), 0)))
        features = self._extractor(enough, BANK.rate)
        return np.column_stack([features.matrix, features.vad]).take(range(count), 0, mode="clip")

    def read(self, window: Window, logs: np.ndarray) -> np.ndarray:
        voiced = window.inputs[:, -1] > 0
        frames = np.ascontiguousarray(window.inputs[voiced if voiced.any() else ~voiced, :-1])
        (pool,) = frame_pools(self._model.network("hetero"), self._model.scale, [frames])
        return np.array([pool.mean, pool.sigma(1)])

    def forecast(self, reading: np.ndarray, seconds: float) -> tuple[Forecast, None]:
        sigma = float(reading[1] * self._model.calibration.sigma_scale)
        return Forecast(float(reading[0]), sigma), None
