"""Unsupervised adaptation, kept only if the monitor sees a gain."""

import copy
from collections.abc import Sequence

import numpy as np
import torch

from uncertain_age.monitor.measures import POWER
from uncertain_age.monitor.model import Monitor
from uncertain_age.monitor.reference import Reference
from uncertain_age.multistream.recogniser import Recogniser

_BATCH = 4  # utterances
_RATE = 0.01
_LEAST_GAIN = 0.005  # of predicted frame accuracy


def adapt(
    recogniser: Recogniser,
    monitor: Monitor,
    features: Sequence[np.ndarray],
    chosen: Sequence[np.ndarray],
    steps: int,
) -> tuple[Recogniser, float]:
    """The adapted recogniser, or else the given one, and the gain that the monitor predicts.

    `chosen` are each utterance's streams. Every second utterance is held out to judge the result.
    """
    adapted = Recogniser(copy.deepcopy(recogniser.network), recogniser.decoder)
    _descend(adapted, monitor.reference, features[::2], chosen[::2], steps)
    after, before = (
        _predicted(own, monitor, features[1::2], chosen[1::2]) for own in (adapted, recogniser)
    )
    gains = after - before
    sure = gains.mean() - 2 * gains.std() / np.sqrt(len(gains))
    return adapted if sure > _LEAST_GAIN else recogniser, float(gains.mean())


def _descend(
    recogniser: Recogniser,
    reference: Reference,
    features: Sequence[np.ndarray],
    chosen: Sequence[np.ndarray],
    steps: int,
) -> None:
    """Move the bands' biases until the chosen streams coactivate as the training data did."""
    network = recogniser.network.requires_grad_(False)
    biases = [layer.bias.requires_grad_() for layer in (*network.delays, network.project)]
    optimiser = torch.optim.Adam(biases, _RATE)
    usual, speaks = (torch.tensor(a).to(biases[0]) for a in (reference.coactivation, ~reference.silent))
    random = np.random.default_rng(0)
    for _ in range(steps):
        parts = []
        for n in random.permutation(len(features))[:_BATCH]:
            encoded = network.encode(network.prepare(features[n]))
            logits, _ = network(encoded, torch.tensor(recogniser.masks[chosen[n]])[None].to(encoded))
            parts.append(logits.flatten(0, 2).log_softmax(1))
        logs = torch.cat(parts)
        powers = torch.exp(POWER * logs[speaks[logs.argmax(1)] > 0])
        if len(powers):
            optimiser.zero_grad()
            torch.autograd.backward(torch.log(powers.T @ powers / len(powers) / usual).square().mean())
            optimiser.step()


def _predicted(
    recogniser: Recogniser,
    monitor: Monitor,
    features: Sequence[np.ndarray],
    chosen: Sequence[np.ndarray],
) -> np.ndarray:
    tables = (recogniser.hear(*own).measure(monitor.reference) for own in zip(features, chosen, strict=True))
    return np.array([monitor.rank(table).clip(0, 1).mean() for table in tables])
