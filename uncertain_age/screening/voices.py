"""Whether the windows of one channel come from more than one voice."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from uncertain_age.tdnn.graph import affine_of, deep_layers, run_pooled

_SMALLEST_SHARE = 0.1  # of the speech; a voice with less barely moves an estimate
_STARTS, _ROUNDS = 3, 6
# The share of lone speakers that may be taken for two, by the windows in the smaller group.
_FALSE_ALARMS = (0.003, 0.005, 0.01, 0.015)
Clip = Sequence[tuple[np.ndarray, int]]  # each window's embedding and frames


class Voices:
    def __init__(self, description: Mapping[str, Any], weights: Mapping[str, np.ndarray]) -> None:
        self._affine, self._layers = affine_of(weights), deep_layers(description["units"])
        self._limits = description["limits"]

    def embed(self, logs: np.ndarray) -> np.ndarray:
        """From `relative_logs` to a unit vector."""
        vector = self._affine("whitened", run_pooled(np, self._affine, self._layers, logs))
        return np.asarray(vector / np.linalg.norm(vector))

    def several(self, embeddings: Sequence[np.ndarray], frames: Sequence[int]) -> bool:
        likeness, fewer = least_alike(np.array(embeddings), np.array(frames))
        return bool(fewer and likeness < self._limits[min(fewer, len(self._limits)) - 1])


def least_alike(embeddings: np.ndarray, frames: np.ndarray) -> tuple[float, int]:
    """Split the windows in two: the mean cosine across, and the size of the smaller group.

    Two-means starts from each of the first principal axes, since emotion or a change of
    microphone may take the first.
    """
    weights, best = frames / frames.sum(), (1.0, 0)
    if len(frames) < 2:
        return best
    centred = embeddings - weights @ embeddings
    for axis in np.linalg.svd(centred, full_matrices=False)[2][:_STARTS]:
        side = centred @ axis > 0
        for _ in range(_ROUNDS):
            if not _SMALLEST_SHARE <= weights @ side <= 1 - _SMALLEST_SHARE:
                break
            a, b = (weights[own] @ embeddings[own] / weights[own].sum() for own in (side, ~side))
            found = float(a @ b), int(min(side.sum(), (~side).sum()))
            side = (embeddings - (a + b) / 2) @ (a - b) > 0
        else:
            best = min(best, found)
    return best


def fit_limits(speakers: Sequence[Sequence[Clip]], random: np.random.Generator) -> list[float]:
    """From held-out speakers' clips: each alone, and some or all joined, up to about a minute."""
    found: list[list[float]] = [[] for _ in _FALSE_ALARMS]
    for clips in speakers:
        sizes: Any = (
            random.integers(2, min(len(clips), 20) + 1, 3 * len(clips)) if len(clips) > 4 else []
        )
        joined = (
            [w for n in random.permutation(len(clips))[:size] for w in clips[n]] for size in sizes
        )
        for windows in (*clips, *joined):
            if len(windows) > 1:
                likeness, fewer = least_alike(*map(np.array, zip(*windows, strict=True)))
                if fewer:
                    found[min(fewer, len(found)) - 1].append(likeness)
    pairs = zip(found, _FALSE_ALARMS, strict=True)
    return [round(float(np.quantile(own or [-1], share)), 3) for own, share in pairs]
