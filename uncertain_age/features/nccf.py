"""The signal processing under pitch: downsampling and normalised cross-correlation."""

import numpy as np

from uncertain_age.features.jit import fast

LANES = 32  # frames that are correlated side by side, one in each vector lane
_ROWS = 10  # samples that are summed in registers before each store


def windowed_sinc(seconds: np.ndarray, cutoff: float, zeros: int) -> np.ndarray:
    """The impulse response of a low-pass filter, under a Hann window `zeros` crossings wide."""
    phase = 2 * cutoff * seconds
    window = np.where(np.abs(phase) < zeros, 0.5 + 0.5 * np.cos(np.pi * phase / zeros), 0)
    return np.asarray(2 * cutoff * np.sinc(phase) * window)


@fast
def polyphase(padded: np.ndarray, filters: np.ndarray, step: int, count: int) -> np.ndarray:
    """Output `n * phases + p` is filters[p] applied from input `n * step` on."""
    phases, taps = filters.shape
    groups = -(-count // phases)
    result = np.empty((groups, phases), np.float32)
    total = np.empty(1024, np.float32)
    for start in range(0, groups, len(total)):
        size = min(len(total), groups - start)
        for p in range(phases):
            total[:] = 0
            for k in range(taps):
                weight, shifted = filters[p, k], padded[start * step + k :]
                if weight != 0:
                    for n in range(size):
                        total[n] += weight * shifted[np.uint64(n * step)]
            for n in range(size):
                result[start + n, p] = total[n]
    return result.ravel()[:count]


@fast
def correlate(
    signal: np.ndarray,
    shift: int,
    window: int,
    first_lag: int,
    ballast: np.ndarray,
    damped: np.ndarray,
    plain: np.ndarray,
) -> None:
    """Fill (frames, lags) with each frame's NCCF: `damped` by its ballast, and `plain`.

    `signal` must reach to the end of the last group of LANES frames.
    """
    frames, lags = plain.shape
    span = window + first_lag + lags - 1
    x = np.empty((span, LANES), np.float32)
    flat = x.ravel()
    energy = np.zeros((span + 1, LANES))  # running sums, which would cancel badly in float32
    inner = np.empty(LANES, np.float32)
    weight = np.zeros(LANES, np.float32)
    both = np.empty((2, lags, LANES), np.float32)
    for start in range(0, frames, LANES):
        used = min(LANES, frames - start)
        weight[:used] = ballast[start : start + used]
        for b in range(LANES):
            frame = signal[(start + b) * shift :]
            total = np.float32(0)
            for k in range(window):
                total += frame[k]
            mean = total / np.float32(window)
            for k in range(span):
                x[k, b] = frame[k] - mean
        for k in range(span):
            row, before, after = x[k], energy[k], energy[k + 1]
            for b in range(LANES):
                after[b] = before[b] + row[b] * row[b]
        for n in range(lags):
            lag = first_lag + n
            _lagged_products(flat, lag, window, inner)
            own, low, high = energy[window], energy[lag], energy[lag + window]
            with_ballast, without = both[0, n], both[1, n]
            for b in range(LANES):
                product = np.float32(own[b]) * np.float32(high[b] - low[b])
                # The floor only keeps digital silence from giving 0 / 0.
                with_ballast[b] = inner[b] / np.sqrt(max(product + weight[b], np.float32(1e-30)))
                without[b] = inner[b] / np.sqrt(max(product, np.float32(1e-30)))
        for b in range(used):
            first, second = damped[start + b], plain[start + b]
            for n in range(lags):
                first[n], second[n] = both[0, n, b], both[1, n, b]


@fast
def _lagged_products(x: np.ndarray, lag: int, rows: int, total: np.ndarray) -> None:
    """total[b] = Σ x[k, b] x[k + lag, b] over k < rows, for x flattened."""
    for b in range(LANES):
        total[b] = 0
    whole = rows - rows % _ROWS
    for row in range(0, whole, _ROWS):
        u, v = x[row * LANES :], x[(row + lag) * LANES :]
        for b in range(LANES):
            part = total[b]
            for k in range(_ROWS):
                part += u[k * LANES + b] * v[k * LANES + b]
            total[b] = part
    for row in range(whole, rows):
        u, v = x[row * LANES :], x[(row + lag) * LANES :]
        for b in range(LANES):
            total[b] += u[b] * v[b]
