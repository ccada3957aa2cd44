"""Telling speech from silence and blanks, on which any recogniser is confident."""

from collections.abc import Sequence

import numpy as np

_LONGEST_PHONE = 0.6  # seconds
_EDGE = 3  # frames at each end of an utterance, which are nearly always silence or blank


def silent_classes(tops: Sequence[np.ndarray], classes: int) -> np.ndarray:
    """True for those that fill most frames, or begin and end utterances far beyond chance."""
    ends, counts = np.zeros(classes), np.zeros(classes)
    for top in tops:
        np.add.at(ends, np.concatenate([top[:_EDGE], top[-_EDGE:]]), 1)
        counts += np.bincount(top, minlength=classes)
    edge, overall = ends / ends.sum(), counts / counts.sum()
    chance = 4 * np.sqrt(overall * (1 - overall) / (2 * len(tops)))
    at_edges = edge > np.maximum(0.15, np.maximum(1.5 * overall, overall + chance))
    return np.asarray(at_edges | (overall > max(0.4, 3 / classes)))


def speech_frames(top: np.ndarray, silent: np.ndarray, frame_shift: float) -> np.ndarray:
    """False for silent classes, and for any class that stays on top longer than a phone can.

    Give a whole utterance: in a part of one, such a class may seem brief.
    """
    run = onsets(top).cumsum()
    return np.asarray(~silent[top] & (np.bincount(run)[run] * frame_shift <= _LONGEST_PHONE))


def frame_accuracy(
    top: np.ndarray, labels: np.ndarray, silent: np.ndarray, speech: np.ndarray
) -> float | None:
    """Silence that was rightly recognised does not count; None if there is nothing else."""
    right = (top == labels) | (silent[top] & silent[labels])
    counted = speech | ~right
    return float(right[counted].mean()) if counted.any() else None


def onsets(top: np.ndarray) -> np.ndarray:
    return np.concatenate([[True], top[1:] != top[:-1]])
