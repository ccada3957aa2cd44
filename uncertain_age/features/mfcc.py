"""Mel cepstra, equal to those of Kaldi's compute-mfcc-feats."""

import numpy as np
import scipy.fft

from uncertain_age.features.filterbank import mel_weights
from uncertain_age.features.jit import fast
from uncertain_age.features.options import MfccOptions

_BLOCK = 256  # frames at a time, so that the spectra stay in the cache
_FLOOR = float(np.finfo(np.float32).eps)


class Mfcc:
    def __init__(self, options: MfccOptions) -> None:
        self._options = options
        size = options.window
        self._fft_size = 1 << (size - 1).bit_length() if options.round_to_power_of_two else size
        self._window = _window(options).astype(np.float32)
        self._mel = mel_weights(
            options.sample_frequency,
            self._fft_size,
            options.num_mel_bins,
            options.low_freq,
            options.top_freq,
        )
        self._dct = _liftered_dct(options).astype(np.float32)

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """Float32 samples on the 16-bit scale to (frames, num_ceps)."""
        o = self._options
        samples, count = _pad_edges(samples, o)
        cepstra = np.empty((count, o.num_ceps), np.float32)
        frames = np.zeros((min(count, _BLOCK), self._fft_size), np.float32)
        energy = np.empty(count, np.float32)
        random = np.random.default_rng(0) if o.dither else None  # seeded, so that runs repeat
        for start in range(0, count, _BLOCK):
            block = frames[: count - start]
            signal, step = samples[start * o.shift :], o.shift
            if random:  # Kaldi dithers each frame on its own
                views = np.lib.stride_tricks.sliding_window_view(signal, o.window)
                noise = random.standard_normal((len(block), o.window), np.float32)
                signal, step = (views[::step][: len(block)] + o.dither * noise).ravel(), o.window
            _cut_frames(
                signal,
                step,
                self._window,
                o.remove_dc_offset,
                np.float32(o.preemphasis_coefficient),
                o.raw_energy,
                block,
                energy[start:],
            )
            mel = _power(scipy.fft.rfft(block).view(np.float32)) @ self._mel
            np.log(np.maximum(mel, _FLOOR, out=mel), out=mel)
            np.matmul(mel, self._dct, out=cepstra[start : start + len(block)])
        if o.use_energy:
            cepstra[:, 0] = np.log(np.maximum(energy, max(_FLOOR, o.energy_floor)))
        return cepstra


def _pad_edges(samples: np.ndarray, o: MfccOptions) -> tuple[np.ndarray, int]:
    """A signal in which frame t starts at t * shift, and the number of frames."""
    if o.snip_edges:
        return samples, max(0, 1 + (len(samples) - o.window) // o.shift)
    count = (len(samples) + o.shift // 2) // o.shift
    if not count:
        return samples, 0
    return np.pad(samples, o.window, "symmetric")[o.window + o.shift // 2 - o.window // 2 :], count


def _window(o: MfccOptions) -> np.ndarray:
    phase = 2 * np.pi * np.arange(o.window) / (o.window - 1)
    hann = 0.5 - 0.5 * np.cos(phase)
    shapes: dict[str, np.ndarray] = {
        "povey": hann**0.85,
        "hanning": hann,
        "hamming": 0.54 - 0.46 * np.cos(phase),
        "rectangular": np.ones(o.window),
        "sine": np.sin(phase / 2),
        "blackman": hann + (0.5 - o.blackman_coeff) * (np.cos(2 * phase) - 1),
    }
    return shapes[o.window_type]


def _liftered_dct(o: MfccOptions) -> np.ndarray:
    dct = scipy.fft.dct(np.eye(o.num_mel_bins), norm="ortho")[:, : o.num_ceps]
    if q := o.cepstral_lifter:
        dct = dct * (1 + q / 2 * np.sin(np.pi * np.arange(o.num_ceps) / q))
    return np.ascontiguousarray(dct)


@fast
def _cut_frames(
    samples: np.ndarray,
    step: int,
    window: np.ndarray,
    remove_dc: bool,
    preemphasis: np.float32,
    raw_energy: bool,
    frames: np.ndarray,
    energy: np.ndarray,
) -> None:
    """Fill `frames` with centred, pre-emphasised, windowed samples, and `energy` with theirs."""
    size = len(window)
    for t in range(len(frames)):
        x, frame = samples[t * step : t * step + size], frames[t]
        mean = np.float32(0)
        if remove_dc:
            for k in range(size):
                mean += x[k]
            mean /= np.float32(size)
        offset = mean - preemphasis * mean
        frame[0] = (x[0] - preemphasis * x[0] - offset) * window[0]
        for k in range(size - 1):
            frame[k + 1] = (x[k + 1] - preemphasis * x[k] - offset) * window[k + 1]
        measured, centre = (x, mean) if raw_energy else (frame[:size], np.float32(0))
        total = np.float32(0)
        for k in range(size):
            total += (measured[k] - centre) * (measured[k] - centre)
        energy[t] = total


@fast
def _power(spectra: np.ndarray) -> np.ndarray:
    """From interleaved real and imaginary parts; Kaldi's filters leave out the last bin."""
    power = np.empty((len(spectra), spectra.shape[1] // 2 - 1), np.float32)
    for t in range(len(spectra)):
        parts, row = spectra[t], power[t]
        for k in range(len(row)):
            row[k] = parts[2 * k] * parts[2 * k] + parts[2 * k + 1] * parts[2 * k + 1]
    return power
