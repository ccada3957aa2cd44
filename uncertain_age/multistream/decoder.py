"""Viterbi decoding with a phone bigram, and phone errors."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
from rapidfuzz.distance import Levenshtein

from uncertain_age.features.jit import fast
from uncertain_age.storage.files import locked

LEAST_FRAMES = 2  # of a phone
_NEVER = np.float32(-1e30)


@dataclass(frozen=True)
class Weights:
    language: float  # on the bigram's log-probabilities
    penalty: float  # for each phone


@dataclass(frozen=True)
class Decoder:
    bigram: np.ndarray  # (classes + 1, classes + 1) log-probabilities; the last is the boundary

    @classmethod
    def fit(cls, sequences: Sequence[Sequence[int]], classes: int) -> "Decoder":
        pairs = np.full((classes + 1, classes + 1), 0.1)
        for sequence in sequences:
            np.add.at(pairs, ([classes, *sequence], [*sequence, classes]), 1)
        return cls(np.log(pairs / pairs.sum(axis=1, keepdims=True)).astype(np.float32))

    def decode(self, logs: np.ndarray, weights: Weights) -> list[int]:
        """The likeliest phones, for log-posteriors (frames, classes)."""
        scores = np.ascontiguousarray(logs, np.float32)
        moves = np.float32(weights.language) * self.bigram - np.float32(weights.penalty)
        return list(_best_path(scores, moves).tolist())

    def errors(self, logs: np.ndarray, weights: Weights, truth: Sequence[int]) -> int:
        """Substitutions, insertions and deletions."""
        return int(Levenshtein.distance(truth, self.decode(logs, weights)))

    def compile(self) -> None:
        """Fill or load numba's cache, one process at a time."""
        with locked(Path(cast(Any, _best_path).stats.cache_path), "compile.lock", quiet=True):
            self.decode(self.bigram[:1, :-1], Weights(1, 0))


@fast
def _best_path(scores: np.ndarray, moves: np.ndarray) -> np.ndarray:
    frames, classes = scores.shape
    # entries[t, c]: the best score of starting c at frame t. ends[t, c]: of having been in c
    # long enough at frame t. Which phone came before is worked out only along the best path.
    entries = np.full((frames + 1, classes), _NEVER)
    ends = np.full((frames, classes), _NEVER)
    began = np.zeros((frames, classes), np.int32)
    entries[0] = moves[classes, :classes]
    least = min(LEAST_FRAMES, frames)
    for t in range(least - 1, frames):
        first = t - least + 1
        for c in range(classes):
            fresh = entries[first, c]
            for earlier in range(first, t):
                fresh += scores[earlier, c]
            stay = ends[t - 1, c] if first else _NEVER
            ends[t, c] = max(fresh, stay) + scores[t, c]
            began[t, c] = first if fresh > stay else began[t - 1, c]
        following = entries[t + 1]
        for before in range(classes):
            score, row = ends[t, before], moves[before]
            for c in range(classes):
                value = score + row[c]
                following[c] = value if value > following[c] else following[c]
    path = np.empty(frames, np.int32)
    t, phone, count = frames - 1, classes, 0
    while t >= 0:
        phone = int(np.argmax(ends[t] + moves[:classes, phone]))
        path[count] = phone
        t, count = began[t, phone] - 1, count + 1
    return path[:count][::-1]
