"""A window's powers as the networks take them, and two measures of its quality."""

import numpy as np

from uncertain_age.features.filterbank import Filterbank

_FLOOR = np.float32(1e-6)  # of the window's mean power
_VOICE, _HIGH = (
    slice(*np.searchsorted(Filterbank().centres, band)) for band in ((300, 3300), (4400, 7000))
)


def relative_logs(powers: np.ndarray) -> np.ndarray:
    """Free of gain, and about standard normal."""
    return np.asarray(np.log(powers / (powers.mean() + np.float32(1e-20)) + _FLOOR) / 4 + 1)


def quality(logs: np.ndarray) -> tuple[float, float]:
    """From `relative_logs`: the contrast, which noise and echo lower, and the level of the top."""
    return float(logs[:, _VOICE].std(axis=0).mean()), float(logs[:, _HIGH].mean())
