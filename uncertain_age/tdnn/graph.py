"""The network's wiring, in operations that NumPy and torch spell alike."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from uncertain_age.uncertainty import distance

Array = Any  # of NumPy or torch
Affine = Callable[[str, Array], Array]  # applies the named layer's weights


class Layer(NamedTuple):
    taps: int
    dilation: int
    stride: int
    units: int


def deep_layers(units: int) -> tuple[Layer, ...]:
    """25 frames a second, each of which hears a third of a second."""
    shapes = (4, 1, 2), (3, 1, 2), (3, 1, 1), (3, 2, 1)
    return (*(Layer(*shape, units) for shape in shapes), Layer(1, 1, 1, 2 * units))


def shallow_layers(units: int) -> tuple[Layer, ...]:
    """50 frames a second that each hear 45 ms: the voice's timbre, and nothing of its rhythm."""
    return Layer(3, 1, 2, 2 * units), Layer(1, 1, 1, 3 * units)


def run_frames(xp: Any, affine: Affine, layers: Sequence[Layer], frames: Array) -> Array:
    """(..., time, inputs) to (..., time / strides, units). `xp` is numpy or torch."""
    for n, layer in enumerate(layers):
        hidden = affine(f"frame{n}", _splice(xp, frames, layer))
        hidden = np.maximum(hidden, 0, out=hidden) if xp is np else hidden.relu()
        frames = hidden + frames if hidden.shape == frames.shape else hidden
    return frames


def run_pooled(xp: Any, affine: Affine, layers: Sequence[Layer], frames: Array) -> Array:
    """(..., time, inputs) to one embedding, from the last layer's mean and spread."""
    hidden = run_frames(xp, affine, layers, frames)
    mean = hidden.mean(-2)
    if not layers:  # the inputs are statistics already
        return affine("embedding", mean)
    centred = hidden - mean[..., None, :]
    spread = ((centred * centred).mean(-2) + 1e-4) ** 0.5
    return affine("embedding", xp.concatenate([mean, spread], -1))


def _splice(xp: Any, frames: Array, layer: Layer) -> Array:
    """Each frame beside its neighbours. Those beyond the edges repeat the edge."""
    if layer.taps == layer.stride == 1:
        return frames
    count, reach = frames.shape[-2], (layer.taps - 1) * layer.dilation
    before = (layer.taps - layer.stride) // 2 * layer.dilation
    edges = [frames[..., :1, :]] * before, [frames[..., -1:, :]] * (reach - before)
    padded = xp.concatenate([*edges[0], frames, *edges[1]], -2)
    starts = range(0, reach + 1, layer.dilation)
    return xp.concatenate([padded[..., n : n + count : layer.stride, :] for n in starts], -1)


def affine_of(weights: Mapping[str, np.ndarray]) -> Affine:
    """From what `Trainable.export` gave."""
    own = {name: np.ascontiguousarray(array, np.float32) for name, array in weights.items()}

    def affine(name: str, values: np.ndarray) -> np.ndarray:
        result = np.asarray(values @ own[f"{name}.weight"])
        result += own[f"{name}.bias"]
        return result

    return affine


def whitening(embeddings: np.ndarray, scatter: np.ndarray | None = None) -> dict[str, np.ndarray]:
    """A layer called `whitened`, which centres the embeddings and makes `scatter` round."""
    covariance = np.cov(embeddings.T) if scatter is None else np.cov(scatter.T)
    matrix = distance.whitening(covariance, 0.02) * len(covariance) ** 0.5
    weights = {"whitened.weight": matrix, "whitened.bias": -embeddings.mean(axis=0) @ matrix}
    return {name: np.ascontiguousarray(array, np.float16) for name, array in weights.items()}


def with_prefix(weights: Mapping[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    return {
        k.removeprefix(f"{prefix}."): v for k, v in weights.items() if k.startswith(f"{prefix}.")
    }
