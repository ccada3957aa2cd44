"""Unsupervised adaptation, kept only if the monitor sees a gain."""

import copy
from collections.abc import Sequence

import numpy as np
import torch

from uncertain_age.monitor.measures import POWER
from uncertain_age.monitor.reference import Reference
from uncertain_age.multistream.recogniser import Recogniser
from uncertain_age.multistream.selector import Selector, best_first

_BATCH = 4  # utterances
_JUDGES = 24  # utterances, at most
_RATE = 0.01
_LEAST_GAIN = 0.005  # of predicted frame accuracy


def adapt(
    recogniser: Recogniser,
    monitor: Selector,
    features: Sequence[np.ndarray],
    predicted: np.ndarray,
    count: int,
    steps: int,
) -> tuple[Recogniser, float]:
    """The adapted recogniser, or else the given one, and the gain that the monitor predicts.

    `predicted` is the monitor's accuracy of (utterances, streams), of which `count` are fused.
    """
    chosen = best_first(predicted)[:, :count]
    order = np.random.default_rng(0).permutation(len(features))
    judges, teachers = np.split(order, [min(len(order) // 2, _JUDGES)])
    adapted = Recogniser(copy.deepcopy(recogniser.network), recogniser.decoder)
    _descend(adapted, monitor.reference, [features[n] for n in teachers], chosen[teachers], steps)
    tables = np.array([adapted.hear(features[n]).measure(monitor.reference) for n in judges])
    changes = monitor.predict(tables) - predicted[judges]
    gains = np.take_along_axis(changes, chosen[judges], axis=1).mean(axis=1)
    sure = gains.mean() - 2 * gains.std() / np.sqrt(len(gains))
    return adapted if sure > _LEAST_GAIN else recogniser, float(gains.mean())


def _descend(
    recogniser: Recogniser,
    reference: Reference,
    features: Sequence[np.ndarray],
    chosen: np.ndarray,
    steps: int,
) -> None:
    """Move the bands' biases until the chosen streams coactivate as the training data did."""
    network = recogniser.network.requires_grad_(False)
    biases = [layer.bias.requires_grad_() for layer in (*network.delays, network.project)]
    optimiser = torch.optim.Adam(biases, _RATE)
    usual, speaks = (
        torch.tensor(a).to(biases[0]) for a in (reference.coactivation, ~reference.silent)
    )
    random = np.random.default_rng(0)
    for _ in range(steps):
        parts = []
        for n in random.permutation(len(features))[:_BATCH]:
            encoded = network.encode(network.prepare(features[n]))
            logits, _ = network(
                encoded, torch.tensor(recogniser.masks[chosen[n]])[None].to(encoded)
            )
            parts.append(logits.flatten(0, 2).log_softmax(1))
        logs = torch.cat(parts)
        powers = torch.exp(POWER * logs[speaks[logs.argmax(1)] > 0])
        if len(powers):
            optimiser.zero_grad()
            torch.autograd.backward((powers.T @ powers / len(powers) - usual).square().mean())
            optimiser.step()
