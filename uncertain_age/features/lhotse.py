"""The front end as a lhotse feature extractor."""

from typing import Any

import numpy as np
from lhotse.features.base import FeatureExtractor, register_extractor
from lhotse.utils import compute_num_frames_from_samples

from uncertain_age.audio.decode import Audio
from uncertain_age.audio.signal import one_channel
from uncertain_age.features.extractor import Extractor
from uncertain_age.features.options import FeatureOptions


@register_extractor
class AgeFeatures(FeatureExtractor):  # type: ignore[misc]
    """`AgeFeatures()` gives the paper's features, and `AgeFeatures(options)` any others.

    lhotse demands one frame for every shift, and Kaldi's snipped edges give about two fewer.
    So the first and last frames are repeated; the rest equal those of `uncertain-age features`.
    """

    name = "uncertain-age"
    config_type = FeatureOptions

    def __init__(self, config: FeatureOptions | None = None) -> None:
        super().__init__(config)
        self._extractor = Extractor(self.config)

    @property
    def frame_shift(self) -> float:
        return self._extractor.options.mfcc.frame_shift / 1000

    def feature_dim(self, sampling_rate: int) -> int:
        return self._extractor.options.dimension

    def extract(self, samples: Any, sampling_rate: int) -> np.ndarray:
        audio = Audio(np.atleast_2d(np.asarray(samples)), sampling_rate)
        signal = one_channel(audio, self._extractor.channel, "the samples")
        matrix = self._extractor(signal, sampling_rate).matrix
        wanted = compute_num_frames_from_samples(len(signal), self.frame_shift, sampling_rate)
        missing = max(wanted - len(matrix), 0)
        return np.pad(matrix[:wanted], ((missing // 2, missing - missing // 2), (0, 0)), "edge")
