"""The chance that each frame is speech, whatever the gain."""

from collections.abc import Mapping

import numpy as np

from uncertain_age.tdnn.graph import Layer, affine_of, run_frames

STEP = 4  # frames that share one decision
LAYERS = (
    Layer(2, 1, 2, 96),
    Layer(4, 1, 2, 96),
    *(Layer(3, dilation, 1, 96) for dilation in (1, 3, 7, 16)),
)
INPUTS, OUTPUTS = 160, 2
CONTEXT = 200  # frames to each side that can affect a decision
_REACH = 20  # steps to each side that set the level and the usual spectrum
_SILENCE = 1e-10  # power; a tenth of what 16-bit rounding leaves


def detector_input(powers: np.ndarray) -> np.ndarray:
    """Each bin's logarithm twice: against the loudest frame nearby, and against its own mean.

    The second takes out the microphone, and most of a steady noise.
    """
    count, bins = powers.shape
    steps = powers.take(np.arange(count + -count % STEP), 0, mode="clip").reshape(-1, STEP, bins)
    loudness = np.pad(steps.reshape(len(steps), -1).mean(axis=1), _REACH)
    level = np.lib.stride_tricks.sliding_window_view(loudness, 2 * _REACH + 1).max(axis=1)
    level = level[:, None, None] + np.float32(_SILENCE)
    logs = np.log(steps + np.float32(1e-6) * level)
    live = (loudness[_REACH:-_REACH, None] > 1e-6 * level[:, 0]) + np.float32(1e-4)  # not padding
    usual = _sums_nearby(logs[:, 1] * live) / _sums_nearby(live)
    inputs = np.empty((len(steps), STEP, 2, bins), np.float32)
    np.subtract(logs, np.log(level) - 6, out=inputs[:, :, 0])
    np.subtract(logs, usual[:, None], out=inputs[:, :, 1])
    inputs *= np.array([0.2, 0.5], np.float32)[:, None]
    return inputs.reshape(-1, INPUTS)


def _sums_nearby(values: np.ndarray) -> np.ndarray:
    totals = np.pad(values, ((_REACH + 1, _REACH), (0, 0))).cumsum(axis=0, dtype=np.float64)
    return np.asarray(totals[2 * _REACH + 1 :] - totals[: len(values)], np.float32)


class Detector:
    def __init__(self, weights: Mapping[str, np.ndarray]) -> None:
        self._affine = affine_of(weights)

    def __call__(self, powers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each frame, the log-odds that someone is speaking about now, and in that frame.

        Noise makes the second unsure long before the first.
        """
        hidden = run_frames(np, self._affine, LAYERS, detector_input(powers))
        present, active = self._affine("output", hidden).repeat(STEP, 0)[: len(powers)].T
        return present, active
