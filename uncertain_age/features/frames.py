"""Operations along time: deltas, sliding normalisation and energy-based voice activity."""

import functools

import numpy as np

from uncertain_age.features.jit import exact, fast
from uncertain_age.features.options import CmvnOptions, DeltaOptions, VadOptions


def add_deltas(features: np.ndarray, options: DeltaOptions) -> np.ndarray:
    """(frames, d) to (frames, d * (order + 1)). The edge frames are repeated."""
    return _filter_frames(features, _delta_filters(options.delta_order, options.delta_window))


@functools.cache
def _delta_filters(order: int, window: int) -> np.ndarray:
    slope = np.arange(-window, window + 1.0)
    filters = np.zeros((order + 1, 2 * order * window + 1))
    filters[0, order * window] = 1
    for n in range(order):
        filters[n + 1] = np.convolve(filters[n], slope / (slope @ slope), "same")
    return filters.astype(np.float32)


@fast
def _filter_frames(features: np.ndarray, filters: np.ndarray) -> np.ndarray:
    count, width = features.shape
    taps = filters.shape[1]
    # With the edges repeated and the rows end to end, each tap is one long vector operation.
    padded = np.empty((count + taps - 1) * width, np.float32)
    for t in range(count + taps - 1):
        row = features[min(max(t - taps // 2, 0), count - 1)]
        for d in range(width):
            padded[t * width + d] = row[d]
    result = np.empty((count, len(filters) * width), np.float32)
    total = np.empty(64 * width, np.float32)
    for start in range(0, count, 64):
        rows = min(64, count - start)
        for n in range(len(filters)):
            total[:] = 0
            for k in range(taps):
                weight, shifted = filters[n, k], padded[(start + k) * width :]
                if weight != 0:
                    for i in range(rows * width):
                        total[i] += weight * shifted[i]
            for t in range(rows):
                source, target = total[t * width :], result[start + t, n * width :]
                for d in range(width):
                    target[d] = source[d]
    return result


def sliding_cmvn(features: np.ndarray, options: CmvnOptions) -> np.ndarray:
    o = options
    return _normalise(features, o.center, o.cmn_window, o.min_cmn_window, o.norm_vars)


@exact
def _normalise(x: np.ndarray, center: bool, window: int, least: int, scale: bool) -> np.ndarray:
    count, width = x.shape
    result = np.empty_like(x)
    sums, squares = np.zeros(width), np.zeros(width)  # float64, over the frames first:last
    first = last = 0
    for t in range(count):
        if center:
            start = max(t - window // 2, 0)
            end = start + window
        else:
            start, end = max(t - window, 0), max(t + 1, least)
        if end > count:
            start, end = max(start - (end - count), 0), count
        for sign, low, high in ((-1.0, first, start), (1.0, last, end)):
            for u in range(low, high):
                row = x[u]
                for d in range(width):
                    value = np.float64(row[d])
                    sums[d] += sign * value
                    squares[d] += sign * value * value
        first, last = start, end
        share = 1 / (end - start)
        row, target = x[t], result[t]
        for d in range(width):
            mean = sums[d] * share
            variance = np.float32(max(squares[d] * share - mean * mean, 1e-10))
            target[d] = np.float32(row[d] - mean) / (np.sqrt(variance) if scale else np.float32(1))
    return result


def window_sums(values: np.ndarray, before: int, after: int) -> np.ndarray:
    """For each t, the sum of values[t - before : t + after + 1], cut at the edges."""
    totals = np.cumsum(np.concatenate([np.zeros(before + 1), values, np.zeros(after)]))
    return np.asarray(totals[before + after + 1 :] - totals[: len(values)])


def energy_vad(log_energy: np.ndarray, options: VadOptions) -> np.ndarray:
    """1 for each voiced frame and 0 for the others, as float32."""
    o = options
    loud = log_energy > o.vad_energy_threshold + o.vad_energy_mean_scale * log_energy.mean()
    if context := o.vad_frames_context:
        near = window_sums(np.ones(len(loud)), context, context)
        needed = near.astype(np.float32) * np.float32(o.vad_proportion_threshold)
        loud = window_sums(loud, context, context) >= needed
    return np.asarray(loud, np.float32)
