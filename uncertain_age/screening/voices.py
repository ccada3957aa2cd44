"""Whether the windows of one channel come from more than one voice."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from uncertain_age.screening.levels import relative_logs
from uncertain_age.tdnn.graph import affine_of, deep_layers, run_pooled

_SMALLEST_SHARE = 0.1  # of the speech; a voice with less barely moves an estimate
_STARTS, _ROUNDS = 3, 5
_LEAST_WITHIN = 0.15
# The share of lone speakers that may be taken for two, by the pieces in the smaller group.
_FALSE_ALARMS = (0.002, 0.003, 0.005, 0.01, 0.015, 0.02)
_PAUSE, _SHORTEST, _LONGEST = 15, 50, 200  # frames
Piece = tuple[np.ndarray, int]  # a unit vector for the voice, and the number of frames
Clip = Sequence[Piece]


class Voices:
    def __init__(self, description: Mapping[str, Any], weights: Mapping[str, np.ndarray]) -> None:
        self._affine, self._layers = affine_of(weights), deep_layers(description["units"])
        self._limits = description["limits"]

    def embed(self, times: np.ndarray, powers: np.ndarray) -> Iterator[Piece]:
        """A window's frame numbers and powers, in pieces too short to hold two turns."""
        cuts = [0]
        for at in np.flatnonzero(np.diff(times) > _PAUSE) + 1:
            if min(at - cuts[-1], len(times) - at) >= _SHORTEST:
                cuts.append(int(at))
        for phrase in np.split(powers, cuts[1:]):
            for piece in np.array_split(phrase, -(-len(phrase) // _LONGEST)):
                own = relative_logs(piece)
                vector = self._affine("whitened", run_pooled(np, self._affine, self._layers, own))
                yield vector / np.linalg.norm(vector), len(piece)

    def several(self, pieces: Sequence[Piece]) -> bool:
        likeness, fewer = least_alike(pieces)
        return bool(fewer and likeness < self._limits[min(fewer, len(self._limits)) - 1])


def least_alike(pieces: Sequence[Piece]) -> tuple[float, int]:
    """Split the pieces in two: how alike the groups are, and the size of the smaller, or 0.

    The likeness is the mean cosine across the groups. Short or emotional speech lowers every
    cosine, so it is divided by the mean within them, where each has two pieces or more.
    """
    embeddings, frames = map(np.array, zip(*pieces, strict=True))
    weights = frames / frames.sum()
    splits = list(_splits(embeddings, weights))
    if not splits:
        return 1.0, 0
    side = max(splits, key=lambda split: split[0])[1]
    a, b = _centres(embeddings, weights, side)
    if (fewer := int(min(side.sum(), (~side).sum()))) < 2:
        return float(a @ b), fewer
    within = 0.0
    for centre, own in ((a, weights[side]), (b, weights[~side])):
        itself = own @ own / own.sum() ** 2  # the share of pairs of a piece with itself
        within += own.sum() * (centre @ centre - itself) / (1 - itself)
    return float(a @ b / max(within, _LEAST_WITHIN)), fewer


def _splits(embeddings: np.ndarray, weights: np.ndarray) -> Iterator[tuple[float, np.ndarray]]:
    """Two-means from each of the first principal axes: the variance explained, and the sides."""
    centred = embeddings - weights @ embeddings
    for axis in np.linalg.svd(centred, full_matrices=False)[2][:_STARTS]:
        side = centred @ axis > 0
        for left in range(_ROUNDS, -1, -1):
            if not _SMALLEST_SHARE <= (share := weights @ side) <= 1 - _SMALLEST_SHARE:
                break
            a, b = _centres(embeddings, weights, side)
            if not left:
                yield share * (1 - share) * (a - b) @ (a - b), side
            side = (embeddings - (a + b) / 2) @ (a - b) > 0


def _centres(embeddings: np.ndarray, weights: np.ndarray, side: np.ndarray) -> list[np.ndarray]:
    return [weights[own] @ embeddings[own] / weights[own].sum() for own in (side, ~side)]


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
        for pieces in (*clips, *joined):
            if len(pieces) > 1:
                likeness, fewer = least_alike(pieces)
                if fewer:
                    found[min(fewer, len(found)) - 1].append(likeness)
    pairs = zip(found, _FALSE_ALARMS, strict=True)
    return [round(float(np.quantile(own or [-1], share)), 3) for own, share in pairs]
