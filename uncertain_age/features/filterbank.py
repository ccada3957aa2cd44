"""Mel filterbank energies in NumPy alone, so that a command which uses them starts at once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.fft

from uncertain_age.errors import InputError

_BLOCK = 256  # frames at a time, so that the spectra stay in the cache


@dataclass(frozen=True)
class Filterbank:
    """Hann windows of 25 ms, every 10 ms. The window's low sidelobes keep the bands apart."""

    rate: int = 16000  # Hz
    bins: int = 80
    low: float = 40.0  # Hz
    high: float = 7600.0

    @property
    def window(self) -> int:
        return self.rate // 40

    @property
    def shift(self) -> int:
        return self.rate // 100

    @property
    def centres(self) -> np.ndarray:
        """Of the filters, in Hz."""
        return np.asarray(700 * np.expm1(_edges(self.bins, self.low, self.high)[1:-1]))

    @cached_property
    def _weights(self) -> np.ndarray:
        size = 1 << (self.window - 1).bit_length()
        return mel_weights(self.rate, size, self.bins, self.low, self.high)

    @cached_property
    def _taper(self) -> np.ndarray:
        return np.hanning(self.window + 2)[1:-1].astype(np.float32)

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """Samples at `rate` to the powers (frames, bins) of every whole window."""
        if len(samples) < self.window:
            return np.empty((0, self.bins), np.float32)
        views = np.lib.stride_tricks.sliding_window_view(samples, self.window)[:: self.shift]
        powers = np.empty((len(views), self.bins), np.float32)
        frames = np.zeros((min(len(views), _BLOCK), 2 * len(self._weights)), np.float32)
        for start in range(0, len(views), _BLOCK):
            own = views[start : start + _BLOCK]
            block = frames[: len(own), : self.window]
            np.subtract(own, np.einsum("ij->i", own)[:, None] / self.window, out=block)
            block *= self._taper
            spectra = np.abs(scipy.fft.rfft(frames[: len(own)])[:, :-1])
            np.matmul(spectra * spectra, self._weights, out=powers[start : start + len(own)])
        return powers


def _edges(bins: int, low: float, high: float) -> np.ndarray:
    return np.linspace(np.log1p(low / 700), np.log1p(high / 700), bins + 2)


def mel_weights(rate: float, fft_size: int, bins: int, low: float, high: float) -> np.ndarray:
    """Kaldi's triangles, equally spaced in mel: float32 (fft_size / 2, bins)."""
    mels, edges = (
        np.log1p(np.arange(fft_size // 2) * rate / fft_size / 700),
        _edges(bins, low, high),
    )
    weights = np.maximum(0, 1 - np.abs(mels[:, None] - edges[1:-1]) / (edges[1] - edges[0]))
    if not weights.any(axis=0).all():
        raise InputError(f"--num-mel-bins={bins} is too many for this frame length")
    return np.asarray(weights, np.float32)
