"""The features stage of the ensembles. Only frames of speech are stored."""

import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from uncertain_age.age.system import EncoderOptions
from uncertain_age.audio.signal import add_noise, resample, telephone
from uncertain_age.audio.sounds import BACKGROUNDS, random_sound
from uncertain_age.errors import InputError
from uncertain_age.features.store import Features, extract_each
from uncertain_age.kaldi.datadir import Utterance
from uncertain_age.screening.bundled import BUNDLED
from uncertain_age.screening.detector import Detector
from uncertain_age.screening.levels import quality, relative_logs
from uncertain_age.screening.windows import BANK, Segmenter, Window
from uncertain_age.storage.bundle import read_description, read_weights

# An encoder's row begins with its window's frames, contrast and top, and 1 if we degraded it.
NOTES = 4
_DEGRADED_SHARE = 0.25


def feature_record(encoder: EncoderOptions | None) -> dict[str, Any]:
    record = {"detector": read_description(BUNDLED / "detector")["weights_sha256"]}
    return (
        record | {"kind": "encoder", **vars(encoder)} if encoder else record | {"kind": "compact"}
    )


class SpeechFeatures:
    """Log-mel frames; or, given an encoder, a row for each window and for degraded copies."""

    def __init__(self, encoder: EncoderOptions | None, device: str) -> None:
        self._detector, self._encoder = Detector(read_weights(BUNDLED / "detector")), None
        if encoder:
            from uncertain_age.age.ensemble.encoder import Encoder
            from uncertain_age.training.device import Device, tune_process

            tune_process()
            self._encoder = Encoder.named(encoder.name, encoder.layers, Device.choose(device))

    def each(self, utterances: Iterable[Utterance]) -> Iterator[tuple[str, Features | InputError]]:
        return extract_each(self, utterances)

    def __call__(self, samples: np.ndarray, rate: int) -> Features:
        windows = list(Segmenter(self._detector, rate).push(samples, last=True))
        if not windows:
            return Features(np.zeros((1, 1)), np.zeros(1), len(samples) / rate)
        if self._encoder:
            matrix = np.stack([row for window in windows for row in self._rows(window)])
        else:
            matrix = np.log(np.concatenate([window.powers for window in windows]) + 1e-30)
        return Features(matrix, np.ones(len(matrix)), len(samples) / rate)

    def _rows(self, window: Window) -> Iterator[np.ndarray]:
        assert self._encoder is not None
        samples = window.inputs.ravel()
        random = np.random.default_rng(zlib.crc32(samples.tobytes()))
        takes = [(samples, window.powers)]
        if random.random() < _DEGRADED_SHARE:
            takes.append((harmed := _degrade(samples, random), BANK(harmed)))
        for degraded, (take, powers) in enumerate(takes):
            yield np.hstack(
                [len(window), *quality(relative_logs(powers)), degraded, self._encoder(take)]
            )


def _degrade(samples: np.ndarray, random: np.random.Generator) -> np.ndarray:
    draw = random.random()
    if draw < 0.6:
        noise = random_sound(int(random.integers(BACKGROUNDS)), len(samples), random)
        samples = add_noise(samples, noise, random.uniform(0, 20))
    if draw > 0.5:
        samples = resample(telephone(samples, BANK.rate), 8000, BANK.rate)
    return samples.astype(np.float32)
