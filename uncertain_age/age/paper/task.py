"""What the training loop needs for age: batches of chunks, and their loss."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from uncertain_age.age.paper.network import AgeLstm
from uncertain_age.age.speech import LabelledSpeech, read_voiced
from uncertain_age.age.system import TrainingOptions
from uncertain_age.training.device import Device

_POOL = 256  # chunks that are sorted by length together: little padding, yet fresh company
_MOST_CHUNKS = 32  # in a batch; x-vectors would otherwise get too few steps
_VALIDATION_CHUNKS = 2000


@dataclass(frozen=True)
class Batch:
    speech: LabelledSpeech
    chunks: np.ndarray  # (chunks, 3): utterance, first voiced frame, length


@dataclass(frozen=True)
class Scale:
    """Between years and the network's standardised targets."""

    mean: float
    spread: float

    @classmethod
    def of(cls, speech: LabelledSpeech) -> "Scale":
        mean = speech.weights @ speech.ages
        return cls(float(mean), max(float(np.sqrt(speech.weights @ (speech.ages - mean) ** 2)), 1))


@dataclass(frozen=True)
class AgeTask:
    train: LabelledSpeech
    valid: LabelledSpeech
    options: TrainingOptions
    scale: Scale
    heteroscedastic: bool

    def plan(self, random: np.random.Generator) -> list[Batch]:
        return self._draw(self.train, self._epoch_size(self.train), random)

    def validation_plan(self) -> list[Batch]:
        count = min(self._epoch_size(self.valid), _VALIDATION_CHUNKS)
        return self._draw(self.valid, count, np.random.default_rng(0))

    def _epoch_size(self, speech: LabelledSpeech) -> int:
        """As many chunks as would cover the speech once."""
        return int(np.maximum(speech.frames / self.options.chunk_frames, 1).sum())

    def _draw(self, speech: LabelledSpeech, count: int, random: np.random.Generator) -> list[Batch]:
        # Evenly spaced draws give each utterance its due share, to within one chunk.
        points = (np.arange(count) + random.random()) / count
        index = np.searchsorted(np.cumsum(speech.weights)[:-1], random.permutation(points))
        lengths = np.minimum(speech.frames[index], self.options.chunk_frames)
        chunks = np.stack([index, random.integers(speech.frames[index] - lengths + 1), lengths], 1)
        batches = []
        for start in range(0, count, _POOL):
            pool = chunks[start : start + _POOL]
            pool = pool[np.argsort(-pool[:, 2], kind="stable")]
            size = min(max(1, round(self.options.batch_frames / lengths.mean())), _MOST_CHUNKS)
            batches += [Batch(speech, part) for part in np.array_split(pool, -(-len(pool) // size))]
        return [batches[n] for n in random.permutation(len(batches))]

    def loss(self, network: AgeLstm, batch: Batch, device: Device) -> torch.Tensor:
        errors, log_variance, averages = self._forward(network, batch, device)
        losses = errors**2
        if self.heteroscedastic:
            losses = (losses * torch.exp(-log_variance) + log_variance) / 2
        return averages(losses).mean()

    def errors(self, network: AgeLstm, batch: Batch, device: Device) -> torch.Tensor:
        """Each chunk's absolute error in years.

        The likelihood would be a poor guide to the best epoch: σ grows overconfident while the
        mean still improves, and its scale is refitted afterwards anyway.
        """
        errors, _, averages = self._forward(network, batch, device)
        return averages(errors).abs() * self.scale.spread

    def _forward(
        self, network: AgeLstm, batch: Batch, device: Device
    ) -> tuple[torch.Tensor, torch.Tensor, Callable[[torch.Tensor], torch.Tensor]]:
        """Errors and log-variances as (picks, chunks), and the masked mean over each chunk."""
        speech, (index, _, lengths) = batch.speech, batch.chunks.T
        frames = np.zeros((lengths.max(), len(index), speech.width), np.float32)
        for column, (n, start, length) in enumerate(batch.chunks):
            utterance = speech.utterances[n]
            frames[:length, column] = read_voiced(utterance, speech.width, start, start + length)
        # Neighbouring frames give nearly the same loss, so the dense layers see only some,
        # counted back from each chunk's last.
        times = lengths - 1 - np.arange(0, lengths.max(), self.options.loss_stride)[:, None]
        rows = np.maximum(times, 0) * len(index) + np.arange(len(index))

        tensor = device.tensor
        hidden, _ = network.recur(tensor(frames))
        picked = hidden.flatten(0, 1).index_select(0, tensor(rows.ravel(), torch.int64))
        mean, log_variance = network.read_out(picked.view(*rows.shape, -1))
        targets = tensor((speech.ages[index] - self.scale.mean) / self.scale.spread)
        shares = tensor((times >= 0) / (times >= 0).sum(axis=0))
        return mean - targets, log_variance, lambda values: (values * shares).sum(dim=0)
