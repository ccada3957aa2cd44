"""What the training loop needs for one member: its batches and its loss."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from torch.nn import functional

from uncertain_age.age.ensemble.examples import EncoderExamples, MelExamples
from uncertain_age.age.ensemble.network import Member, mean_age, soft_label
from uncertain_age.age.speech import LabelledSpeech
from uncertain_age.age.system import EnsembleOptions
from uncertain_age.tdnn.graph import Layer
from uncertain_age.training.device import Device

_BATCH, _VALIDATION_BATCHES = 32, 10
_MOST_PASSES = 4  # over a little speech, for its embeddings
_AGE_REACH, _AGE_BALANCE = 7, 0.35  # years; 1 would make all ages equally common
Batch = tuple[LabelledSpeech, np.ndarray, int]  # utterances, and the seed of their crops


@dataclass(frozen=True)
class MemberTask:
    train: LabelledSpeech
    valid: LabelledSpeech
    examples: MelExamples | EncoderExamples
    options: EnsembleOptions
    layers: Sequence[Layer]

    @cached_property
    def speakers(self) -> np.ndarray:
        return np.unique([u.speaker for u in self.train.utterances], return_inverse=True)[1]

    @cached_property
    def chances(self) -> np.ndarray:
        """Halfway between equal corpora, as in scoring, and equal speakers, which overfits less.

        Rare ages then get more than their share, so that estimates shrink less.
        """
        ages = self.train.ages
        chances = np.sqrt(self.train.weights / np.bincount(self.speakers)[self.speakers])
        nearby = gaussian_filter1d(np.bincount(ages.astype(int), chances, 121), _AGE_REACH)
        chances /= nearby[ages.astype(int)] ** _AGE_BALANCE
        return np.asarray(chances / chances.sum())

    def plan(self, random: np.random.Generator) -> list[Batch]:
        """As many examples as would cover the speech once."""
        return _draw(self.train, self.chances, self._covering(self.train), random)

    def validation_plan(self) -> list[Batch]:
        count = min(_VALIDATION_BATCHES, self._covering(self.valid))
        return _draw(self.valid, self.valid.weights, count, np.random.default_rng(0))

    def _covering(self, speech: LabelledSpeech) -> int:
        """In batches."""
        return -(-int(np.maximum(speech.frames / self.examples.per_example, 1).sum()) // _BATCH)

    def loss(self, network: Member, batch: Batch, device: Device) -> torch.Tensor:
        inputs, labels = self._load(batch, device)
        embeddings = network.hidden(inputs)
        speakers = torch.as_tensor(self.speakers[batch[1]], device=inputs.device)
        with torch.autocast(inputs.device.type, enabled=False):
            loss = functional.cross_entropy(network.read_out(embeddings), labels)
            return loss + self.options.speaker_loss * network.speaker_loss(embeddings, speakers)

    def errors(self, network: Member, batch: Batch, device: Device) -> torch.Tensor:
        inputs, labels = self._load(batch, device)
        logits = network.read_out(network.hidden(inputs))
        with torch.autocast(inputs.device.type, enabled=False):
            return (mean_age(logits.softmax(-1)) - mean_age(labels)).abs()

    @torch.no_grad()
    def embed(
        self, network: Member, random: np.random.Generator, device: Device, batches: int = 60
    ) -> tuple[np.ndarray, np.ndarray]:
        """The embeddings of random training examples, and their speakers."""
        count = min(batches, _MOST_PASSES * self._covering(self.train))
        chosen = _draw(self.train, self.chances, count, random)
        with device.autocast():
            embeddings = [network.hidden(self._load(batch, device)[0]) for batch in chosen]
        index = np.concatenate([batch[1] for batch in chosen])
        return torch.cat(embeddings).cpu().numpy(), self.speakers[index]

    def _load(self, batch: Batch, device: Device) -> tuple[torch.Tensor, torch.Tensor]:
        speech, index, random = batch[0], batch[1], np.random.default_rng(batch[2])
        inputs = np.stack([self.examples.draw(speech, n, random) for n in index])
        labels = np.stack([soft_label(age) for n in index if (age := speech.utterances[n].age)])
        return device.tensor(inputs), device.tensor(labels)


def _draw(
    speech: LabelledSpeech, chances: np.ndarray, count: int, random: np.random.Generator
) -> list[Batch]:
    chosen = random.choice(len(chances), (count, _BATCH), p=chances)
    return [(speech, index, int(random.integers(2**62))) for index in chosen]
