"""Unsupervised adaptation: the selected streams teach the bands, and the monitor judges."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from scipy.ndimage import uniform_filter1d

from uncertain_age.multistream.recogniser import Recogniser
from uncertain_age.multistream.selector import Selector, best_first

_BATCH = 4  # utterances
_JUDGES = 24  # utterances, at most
_BIAS_RATE, _WEIGHT_RATE = 0.005, 0.001
_SMOOTHING = 3  # frames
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
    lessons = [(features[n], chosen[n]) for n in np.resize(teachers, steps * _BATCH).tolist()]
    adapted = _taught(recogniser, lessons)
    tables = np.array([adapted.hear(features[n]).measure(monitor.reference) for n in judges])
    changes = monitor.predict(tables) - predicted[judges]
    gains = np.take_along_axis(changes, chosen[judges], axis=1).mean(axis=1)
    sure = gains.mean() - 2 * gains.std() / np.sqrt(len(gains))
    return adapted if sure > _LEAST_GAIN else recogniser, float(gains.mean())


def _taught(teacher: Recogniser, lessons: Sequence[tuple[np.ndarray, np.ndarray]]) -> Recogniser:
    """A copy whose chosen streams, and whose stream of all bands, learn what their fusion says.

    Only the biases of the bands and their first weights change, so it stays near the teacher.
    """
    network = copy.deepcopy(teacher.network).requires_grad_(False)
    biases = [p for name, p in network.named_parameters() if p.ndim == 3 and name.endswith("bias")]
    first = network.get_parameter("delays.0.weight").requires_grad_()
    optimiser = torch.optim.Adam([bias.requires_grad_() for bias in biases], _BIAS_RATE)
    optimiser.add_param_group({"params": [first], "lr": _WEIGHT_RATE})
    for n, (features, streams) in enumerate(lessons, 1):
        fused = teacher.hear(features, streams).fuse(slice(None))
        labels = torch.tensor(uniform_filter1d(fused, _SMOOTHING, axis=0).argmax(axis=1))
        encoded = network.encode(network.prepare(features))
        logits, _ = network(encoded, torch.tensor(teacher.masks[[*streams, -1]])[None].to(encoded))
        targets = labels.repeat(len(streams) + 1).to(logits.device)
        torch.autograd.backward(torch.nn.functional.cross_entropy(logits.flatten(0, 2), targets))
        if n % _BATCH == 0:
            optimiser.step()
            optimiser.zero_grad()
    return Recogniser(network, teacher.decoder)
