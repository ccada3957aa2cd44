"""The ensemble's networks in NumPy, and what their outputs say."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from uncertain_age.age.forecast import warp
from uncertain_age.age.system import EnsembleOptions
from uncertain_age.tdnn.graph import Layer, affine_of, deep_layers, run_pooled, shallow_layers

BINS = np.linspace(warp(3), warp(100), 48)  # a network gives a logit for each of these ages
EDGES = BINS[0] + (BINS[1] - BINS[0]) * (np.arange(len(BINS) + 1) - 0.5)


class Evidence(NamedTuple):
    """All that the error model sees of some speech. Ages are on the warped scale."""

    below: np.ndarray  # the networks' joint distribution, as the share below each of EDGES
    centre: float  # its median
    spread: float  # its mean distance from that
    disagreement: float  # the standard deviation of the networks' own medians
    seconds: float
    contrast: float
    top: float
    distance: float  # from the training speech

    @classmethod
    def of(cls, reading: np.ndarray, seconds: float) -> "Evidence":
        """From an average of what `Members.read` gives."""
        logits = reading[3:].reshape(-1, len(BINS))
        chances = softmax(np.vstack([logits.mean(axis=0), logits]), axis=1)
        below = np.column_stack([np.zeros(len(chances)), chances.cumsum(axis=1)])
        centre, *own = (np.interp(0.5, row, EDGES) for row in below)
        spread = chances[0] @ np.abs(BINS - centre)
        return cls(below[0], *map(float, (centre, spread, np.std(own), seconds, *reading[:3])))


def member_layers(options: EnsembleOptions, pooled: bool) -> dict[str, Sequence[Layer]]:
    """By name, fold after fold. With `pooled`, the inputs are an encoder's statistics."""
    shapes = deep_layers(options.units), shallow_layers(options.units)
    return {
        f"member{fold * options.members_a_fold + n + 1}": () if pooled else shapes[n % 2]
        for fold in range(options.folds)
        for n in range(options.members_a_fold)
    }


def joint_reading(readings: Sequence[np.ndarray]) -> np.ndarray:
    """From lone members' readings of the same speech."""
    rows = np.array(readings)
    return np.concatenate([rows[:, :3].mean(axis=0), *rows[:, 3:]])


class Members:
    def __init__(self, members: Sequence[tuple[Sequence[Layer], Mapping[str, np.ndarray]]]) -> None:
        self._members = [(layers, weights, affine_of(weights)) for layers, weights in members]

    def read(self, inputs: np.ndarray, quality: Sequence[float]) -> np.ndarray:
        """One window's quality, its distance, and then each member's logits."""
        readings = []
        for layers, weights, affine in self._members:
            scaled = inputs if layers else (inputs - weights["centre"]) * weights["scale"]
            embedding = run_pooled(np, affine, layers, scaled)
            white = affine("whitened", embedding)
            distance = np.sqrt(white @ white / len(white))
            readings.append(np.concatenate([[*quality, distance], affine("output", embedding)]))
        return joint_reading(readings).astype(np.float32)
