"""What the training loop needs for phones: chunks of frames, with bands dropped at random."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from uncertain_age.multistream.bands import stream_masks
from uncertain_age.multistream.network import CONTEXT, STRIDE, StreamNetwork, padded
from uncertain_age.training.device import Device

_CHUNK, _CHUNKS = 180, 6  # frames in a chunk, and chunks in a batch
_DRAWN = 2  # streams for each chunk besides that of all bands; they share the encoders' work
_SMOOTHING = 0.05
_NONE = -1  # the label of padding


@dataclass(frozen=True)
class Frames:
    """Utterances end to end, each padded with its context."""

    features: np.ndarray
    labels: np.ndarray

    @classmethod
    def join(cls, features: Sequence[np.ndarray], labels: Sequence[np.ndarray]) -> "Frames":
        own = [np.pad(part, CONTEXT, constant_values=_NONE) for part in labels]
        tail = np.zeros((_CHUNK, features[0].shape[1]), np.float32)
        return cls(
            np.concatenate([*map(padded, features), tail]),
            np.concatenate([*own, np.full(_CHUNK, _NONE)]),
        )


@dataclass(frozen=True)
class Batch:
    frames: Frames
    starts: np.ndarray  # (chunks,)
    masks: np.ndarray  # (chunks, streams, bands)


@dataclass(frozen=True)
class PhoneTask:
    train: Frames
    valid: Frames
    bands: int

    def plan(self, random: np.random.Generator) -> list[Batch]:
        return self._draw(self.train, int(random.integers(2 * CONTEXT)), random)

    def validation_plan(self) -> list[Batch]:
        return self._draw(self.valid, 0, np.random.default_rng(0))

    def _draw(self, frames: Frames, first: int, random: np.random.Generator) -> list[Batch]:
        starts = np.arange(first, len(frames.labels) - _CHUNK - 2 * CONTEXT + 1, _CHUNK)
        streams = stream_masks(self.bands)
        batches = []
        for own in np.array_split(random.permutation(starts), max(len(starts) // _CHUNKS, 1)):
            chosen = random.integers(len(streams), size=(len(own), 1 + _DRAWN * (self.bands > 1)))
            chosen[:, 0] = -1
            batches.append(Batch(frames, own, streams[chosen]))
        return batches

    def loss(self, network: StreamNetwork, batch: Batch, device: Device) -> torch.Tensor:
        logits, labels = self._forward(network, batch, device)
        return torch.nn.functional.cross_entropy(
            logits.float(), labels, ignore_index=_NONE, label_smoothing=_SMOOTHING
        )

    def errors(self, network: StreamNetwork, batch: Batch, device: Device) -> torch.Tensor:
        """Each frame's error, in percent."""
        logits, labels = self._forward(network, batch, device)
        return 100.0 * (logits.argmax(1) != labels)[labels != _NONE]

    def _forward(
        self, network: StreamNetwork, batch: Batch, device: Device
    ) -> tuple[torch.Tensor, torch.Tensor]:
        rows = batch.starts[:, None] + np.arange(_CHUNK + 2 * CONTEXT)
        features, labels, masks = (
            torch.as_tensor(array, device=device.torch_device)
            for array in (batch.frames.features[rows], batch.frames.labels[rows], batch.masks)
        )
        logits, _ = network(network.encode(features, STRIDE), masks.float())
        labels = labels[:, None, CONTEXT:-CONTEXT:STRIDE].expand(logits.shape[:3])
        return logits.flatten(0, 2), labels.flatten()
