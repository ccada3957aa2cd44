"""Running a network over whole utterances, in the three ways that the paper compares."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from uncertain_age.age.paper.network import AgeLstm
from uncertain_age.age.paper.task import Scale
from uncertain_age.uncertainty.aggregate import Pool

K = TypeVar("K")

_BATCH = 32
_SLICE = 128  # frames at a time, so that activations do not grow with a recording's length
_GROUP_FRAMES = 500_000  # read ahead, to batch utterances of like length


@dataclass(frozen=True)
class Readings:
    """One network's view of one utterance, in years."""

    last: Pool
    frames: Pool
    chunks: Pool


def in_groups(items: Iterable[tuple[K, np.ndarray]]) -> Iterator[tuple[list[K], list[np.ndarray]]]:
    """Gather keyed matrices, as many at a time as fit in bounded memory."""
    keys, matrices, size = [], [], 0
    for key, matrix in items:
        keys.append(key)
        matrices.append(matrix)
        size += len(matrix)
        if size >= _GROUP_FRAMES:
            yield keys, matrices
            keys, matrices, size = [], [], 0
    if keys:
        yield keys, matrices


def frame_pools(network: AgeLstm, scale: Scale, matrices: Sequence[np.ndarray]) -> list[Pool]:
    return [_pool(output, scale) for output in _run(network, matrices)]


def read_all_ways(
    network: AgeLstm, scale: Scale, matrices: Sequence[np.ndarray], chunk: int
) -> list[Readings]:
    """Chunks start from a fresh state. The last overlaps its neighbour, so that none is short."""
    starts = [[min(s, len(m) - chunk) for s in range(chunk, len(m), chunk)] for m in matrices]
    pieces = [m[s : s + chunk] for m, own in zip(matrices, starts, strict=True) for s in own]
    ends = (output[-1] for output in _run(network, pieces))
    readings = []
    for whole, own in zip(_run(network, matrices), starts, strict=True):
        # The first chunk is the beginning of the whole run.
        chunks = np.stack([whole[:chunk][-1], *(next(ends) for _ in own)])
        readings.append(Readings(*(_pool(part, scale) for part in (whole[-1:], whole, chunks))))
    return readings


def _pool(outputs: np.ndarray, scale: Scale) -> Pool:
    mean, log_variance = outputs.astype(np.float64).T
    return Pool.of(scale.mean + scale.spread * mean, scale.spread * np.exp(log_variance / 2))


@torch.no_grad()
def _run(network: AgeLstm, matrices: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Each matrix's (frames, 2) means and log-variances, always in float32."""
    device = network.output.weight.device
    order = sorted(range(len(matrices)), key=lambda n: -len(matrices[n]))
    parts: list[list[np.ndarray]] = [[] for _ in matrices]
    for first in range(0, len(order), _BATCH):
        batch, state = order[first : first + _BATCH], None
        for start in range(0, len(matrices[batch[0]]), _SLICE):
            batch = [n for n in batch if len(matrices[n]) > start]
            if state:
                kept = slice(len(batch))
                state = [
                    s and (s[0][:, kept].contiguous(), s[1][:, kept].contiguous()) for s in state
                ]
            pieces = [torch.from_numpy(matrices[n][start : start + _SLICE]) for n in batch]
            hidden, state = network.recur(pad_sequence(pieces).to(device), state)
            outputs = torch.stack(network.read_out(hidden), -1).cpu().numpy()
            for column, (n, piece) in enumerate(zip(batch, pieces, strict=True)):
                parts[n].append(outputs[: len(piece), column])
    return [np.concatenate(own) for own in parts]
