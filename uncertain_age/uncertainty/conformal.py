"""Conformal quantiles in which speakers, not clips, are the independent cases."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np

from uncertain_age.uncertainty.metrics import balanced_weights, weighted_quantile


def speaker_weights(speakers: Sequence[str], groups: Sequence[str] | None = None) -> np.ndarray:
    return balanced_weights(speakers, [""] * len(speakers) if groups is None else groups)


def speakers_needed(level: float) -> int:
    return math.ceil(round(level / (1 - level), 6))


def conformal_quantile(
    scores: np.ndarray, weights: np.ndarray, speaker_count: int, level: float
) -> float:
    """A new speaker's score is at most this, with probability `level`.

    The K speakers share a weight of K / (K + 1), and the rest lies at infinity.
    """
    if speaker_count < speakers_needed(level):
        raise ValueError(
            f"a level of {level:g} needs {speakers_needed(level)} calibration speakers, "
            f"but there are {speaker_count}"
        )
    share = min(level * (speaker_count + 1) / speaker_count - 1e-12, 1)
    return float(weighted_quantile(scores, weights, np.array(share)))


@dataclass(frozen=True)
class Scores:
    """The held-out scores behind a model's intervals, in a form that JSON can hold."""

    values: list[float]
    weights: list[float]
    speakers: int

    @classmethod
    def of(cls, scores: np.ndarray, speakers: Sequence[str], groups: Sequence[str]) -> "Scores":
        """Scores are rounded up to 0.01, so that their number stays small."""
        values, index = np.unique(np.ceil(scores * 100) / 100, return_inverse=True)
        weights = np.bincount(index, speaker_weights(speakers, groups))
        return cls(values.tolist(), [float(f"{w:.6g}") for w in weights], len(set(speakers)))

    @cached_property
    def quantile(self) -> Callable[[float], float]:
        """Of a level; ValueError if there are too few speakers for it."""
        values, weights = np.array(self.values), np.array(self.weights)
        return cache(partial(conformal_quantile, values, weights, self.speakers))
