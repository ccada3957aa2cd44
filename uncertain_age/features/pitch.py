"""Kaldi's pitch tracker and its processed features (Ghahremani et al., 2014)."""

import math

import numpy as np

from uncertain_age.features import viterbi
from uncertain_age.features.frames import add_deltas, window_sums
from uncertain_age.features.nccf import LANES, correlate, polyphase, windowed_sinc
from uncertain_age.features.options import DeltaOptions, PitchOptions

_BLOCK = 8 * LANES  # frames at a time, so that their costs stay in the cache
_BANDS = 6  # each state needs few lags, so the interpolation is done in this many small products


class Pitch:
    def __init__(self, options: PitchOptions) -> None:
        self._options = o = options
        self._rate, self._low_rate = int(o.sample_frequency), int(o.resample_frequency)
        common = math.gcd(self._rate, self._low_rate)
        self._step = self._rate // common
        self._half_width = o.lowpass_filter_width / (2 * o.lowpass_cutoff)  # seconds
        self._reach = math.ceil(self._half_width * self._rate)
        taps = np.arange(-self._reach, self._step + self._reach + 1) / self._rate
        phases = np.arange(self._low_rate // common) / self._low_rate
        lowpass = windowed_sinc(taps - phases[:, None], o.lowpass_cutoff, o.lowpass_filter_width)
        self._lowpass = (lowpass / self._rate).astype(np.float32)

        margin = o.upsample_filter_width / (2 * o.resample_frequency)
        self._first_lag = math.ceil(o.resample_frequency * (1 / o.max_f0 - margin))
        self._last_lag = math.floor(o.resample_frequency * (1 / o.min_f0 + margin))
        self._periods = _candidate_periods(o)
        offsets = self._periods - np.float32(self._first_lag / o.resample_frequency)
        measured = np.arange(self._last_lag + 1 - self._first_lag) / o.resample_frequency
        gaps = (offsets[:, None] - measured).astype(np.float32).astype(np.float64)
        sinc = windowed_sinc(gaps, o.resample_frequency / 2, o.upsample_filter_width)
        self._upsample = (sinc / o.resample_frequency).astype(np.float32)  # (states, lags)
        self._bands = _split_bands(self._upsample)
        self._bias = np.float32(o.soft_min_f0) * self._periods
        step = math.log(1 + float(np.float32(o.delta_pitch)))
        self._penalty = np.float32(step**2) * np.float32(o.penalty_factor)

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """The processed features: by default voicing, normalised log-pitch and delta-pitch."""
        nccf, hertz = self.track(samples)
        if not len(nccf):
            return np.empty((0, sum(self._options.columns)), np.float32)
        return _process(nccf, np.log(hertz), self._options)

    def track(self, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each frame, the NCCF at the chosen period, and the pitch in Hz."""
        o = self._options
        signal = self._downsample(samples)
        count = self._count_frames(len(signal), 0)
        if not count:
            return np.empty(0, np.float32), np.empty(0, np.float32)
        ballast = self._ballast(signal, len(samples), count)
        span = o.window + self._last_lag
        lead = 0 if o.snip_edges else span // 2 - o.shift // 2
        padded = np.zeros(span + len(signal) + LANES * o.shift + 2 * span, np.float32)
        padded[span : span + len(signal)] = signal
        padded = padded[span - lead :]

        states, lags = self._upsample.shape
        cost = np.zeros(states, np.float32)
        back = np.empty((count, states), np.uint16)
        plain = np.empty((count, lags), np.float32)
        damped = np.empty((_BLOCK, lags), np.float32)
        fine = np.empty((_BLOCK, states), np.float32)
        for start in range(0, count, _BLOCK):
            size = min(_BLOCK, count - start)
            rows = slice(start, start + size)
            tail = padded[start * o.shift :]
            correlate(tail, o.shift, o.window, self._first_lag, ballast[rows], damped, plain[rows])
            for band_states, band_lags, weights in self._bands:
                np.matmul(damped[:size, band_lags], weights, out=fine[:size, band_states])
            viterbi.advance(cost, fine[:size], self._bias, self._penalty, back[rows])
        path = viterbi.trace_back(cost, back)
        return np.einsum("tl,tl->t", plain, self._upsample[path]), 1 / self._periods[path]

    def _downsample(self, samples: np.ndarray) -> np.ndarray:
        count = -(-len(samples) * self._low_rate // self._rate)
        padded = np.zeros(len(samples) + 2 * self._lowpass.shape[1], np.float32)
        padded[self._reach : self._reach + len(samples)] = samples
        return polyphase(padded, self._lowpass, self._step, count)

    def _count_frames(self, length: int, lookahead: int) -> int:
        o = self._options
        needed = o.window + lookahead
        if length < needed:
            return 0
        if o.snip_edges:
            return (length - needed) // o.shift + 1
        return int((length - (needed // 2 if lookahead else 0)) / o.shift + 0.5)

    def _ballast(self, signal: np.ndarray, input_length: int, count: int) -> np.ndarray:
        """Per frame, the term that damps the NCCF where the signal is quiet for this recording.

        Kaldi measures the power before it flushes its resampler, and again for the last frames.
        """
        o = self._options
        early = max(math.ceil((input_length / self._rate - self._half_width) * self._low_rate), 1)
        power = np.full(count, _power(signal))
        first = _power(signal[:early])
        if count >= o.FIXED["recompute_frame"] or abs(first - power[0]) <= 0.02 * power[0]:
            power[: self._count_frames(early, self._last_lag)] = first
        return np.asarray((power * o.window) ** 2 * o.nccf_ballast, np.float32)


def _power(signal: np.ndarray) -> float:
    """The squares are summed by BLAS in float32, as Kaldi's are, to share their rounding."""
    return float(signal @ signal) / len(signal) - (float(signal.sum()) / len(signal)) ** 2


def _candidate_periods(o: PitchOptions) -> np.ndarray:
    """Seconds, in a geometric series that is rounded at each step as Kaldi's is."""
    ratio = 1 + float(np.float32(o.delta_pitch))
    periods = [np.float32(1 / o.max_f0)]
    while (period := np.float32(float(periods[-1]) * ratio)) <= np.float32(1 / o.min_f0):
        periods.append(period)
    return np.array(periods)


def _split_bands(weights: np.ndarray) -> list[tuple[slice, slice, np.ndarray]]:
    """The non-zero blocks of a banded (states, lags) matrix, each as (lags, states)."""
    bands = []
    size = 16 * -(-len(weights) // (16 * _BANDS))
    for start in range(0, len(weights), size):
        states = slice(start, start + size)
        used = np.flatnonzero(weights[states].any(axis=0))
        lags = slice(used[0], used[-1] + 1)
        bands.append((states, lags, np.ascontiguousarray(weights[states, lags].T)))
    return bands


def _process(nccf: np.ndarray, log_pitch: np.ndarray, o: PitchOptions) -> np.ndarray:
    nccf = np.clip(nccf.astype(np.float64), -1, 1)
    n = np.abs(nccf)
    log_odds = (
        -5.2
        + 5.4 * np.exp(7.5 * (n - 1))
        + 4.8 * n
        - 2 * np.exp(-10 * n)
        + 4.2 * np.exp(20 * (n - 1))
    )
    voicing = 1 / (1 + np.exp(-log_odds))
    context = o.normalization_left_context, o.normalization_right_context
    local_mean = window_sums(voicing * log_pitch, *context) / window_sums(voicing, *context)
    slope = add_deltas(log_pitch.reshape(-1, 1), DeltaOptions(1, o.delta_window))[:, 1]
    columns = (
        o.pov_scale * ((1.0001 - nccf) ** 0.15 - 1) + o.pov_offset,
        o.pitch_scale * (log_pitch - local_mean),
        o.delta_pitch_scale * slope,
        log_pitch,
    )
    wanted = [column for column, keep in zip(columns, o.columns, strict=True) if keep]
    return np.stack(wanted, axis=1, dtype=np.float32)
