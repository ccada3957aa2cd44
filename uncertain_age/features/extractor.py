"""The whole front end: samples to the paper's features and voice activity."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, cast

import numpy as np

from uncertain_age.audio.signal import resample
from uncertain_age.errors import InputError
from uncertain_age.features.frames import add_deltas, energy_vad, sliding_cmvn
from uncertain_age.features.mfcc import Mfcc
from uncertain_age.features.options import FeatureOptions
from uncertain_age.features.pitch import Pitch
from uncertain_age.features.store import Features, extract_each
from uncertain_age.features.viterbi import trace_back
from uncertain_age.kaldi.datadir import Utterance
from uncertain_age.storage.files import locked
from uncertain_age.threads import one_blas_thread

_LOUDEST = 1000.0  # times full scale; beyond it, the pitch tracker's float32 products overflow


class Extractor:
    def __init__(self, options: FeatureOptions | None = None) -> None:
        self.options = options or FeatureOptions()
        self._mfcc = Mfcc(self.options.mfcc)
        self._pitch = Pitch(self.options.pitch)
        self.channel = self.options.mfcc.channel if self.options.mfcc.channel >= 0 else None

    @one_blas_thread()
    def __call__(self, samples: np.ndarray, rate: float) -> Features:
        """From one channel of float samples, with full scale at ±1, at any rate."""
        o = self.options
        if samples.ndim != 1 or samples.dtype.kind != "f":
            raise InputError(f"expected 1-D float samples, not {samples.dtype} {samples.shape}")
        if not np.abs(samples).max(initial=0) <= _LOUDEST:
            raise InputError("samples are not finite, or far above a full scale of ±1")
        seconds = len(samples) / rate
        scaled = np.multiply(samples, 32768, dtype=np.float32)
        scaled = resample(scaled, rate, o.mfcc.sample_frequency)
        cepstra, pitch = self._mfcc(scaled), self._pitch(scaled)
        count = min(len(cepstra), len(pitch))
        if not count:
            raise InputError(f"{seconds * 1000:.0f} ms of audio is too short for one frame")
        normalised = sliding_cmvn(add_deltas(cepstra, o.delta), o.cmvn)
        matrix = np.concatenate([normalised[:count], pitch[:count]], axis=1)
        return Features(matrix, energy_vad(cepstra[:, 0], o.vad)[:count], seconds)

    def compile(self) -> None:
        """Fill or load numba's cache, one process at a time.

        Nodes with different CPUs that write it at once can end up with each other's code.
        """
        with locked(Path(cast(Any, trace_back).stats.cache_path), "compile.lock", quiet=True):
            rate = self.options.mfcc.sample_frequency
            self(np.zeros(int(rate) + self.options.mfcc.window, np.float32), rate)

    def each(self, utterances: Iterable[Utterance]) -> Iterator[tuple[str, Features | InputError]]:
        return extract_each(self, utterances, self.channel)
