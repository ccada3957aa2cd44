"""One network for every stream: a time-delay encoder for each band, and layers that fuse them."""

import math

import numpy as np
import torch
from torch import nn

from uncertain_age.multistream.options import Options

_LAYERS = ((7, 1), (3, 3), (3, 6), (3, 9))  # taps, and frames between them
CONTEXT = sum((taps - 1) * step for taps, step in _LAYERS) // 2  # frames on each side
STRIDE = 3  # the later layers' steps are multiples of it, so training can skip the frames between


class _BandLinear(nn.Module):
    """A linear layer of its own for each band, on (bands, rows, inputs)."""

    def __init__(self, bands: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(bands, inputs, outputs) / math.sqrt(inputs))
        self.bias = nn.Parameter(torch.zeros(bands, 1, outputs))

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return torch.baddbmm(self.bias, rows, self.weight)


class StreamNetwork(nn.Module):
    """With one band that holds every bin, this is the conventional network."""

    def __init__(self, bands: int, units: int, classes: int, options: Options) -> None:
        super().__init__()
        self.bands, fused = bands, options.fusion_units
        self.dropout = options.dropout if bands > 1 else options.conventional_dropout
        bins = options.bands * options.bins_per_band
        self.mean, self.spread = nn.Buffer(torch.zeros(bins)), nn.Buffer(torch.ones(bins))
        widths = bins // bands, *[units] * (len(_LAYERS) - 1)
        self.delays = nn.ModuleList(
            _BandLinear(bands, taps * width, units)
            for (taps, _), width in zip(_LAYERS, widths, strict=True)
        )
        self.project = _BandLinear(bands, units, fused)
        self.fuse = nn.Linear(fused, fused // 2)
        self.output = nn.Linear(fused // 2, classes)

    @classmethod
    def build(cls, name: str, classes: int, options: Options) -> "StreamNetwork":
        """`streams`, or `conventional`: the narrowest full-band network that is no smaller."""
        if name == "streams":
            return cls(options.bands, options.band_units, classes, options)
        inputs, own = options.bands * options.bins_per_band, options.band_units

        def size(bands: int, units: int) -> int:
            first = _LAYERS[0][0] * inputs // bands
            later = sum(taps for taps, _ in _LAYERS[1:]) * units
            fused = options.fusion_units
            return bands * (units * (first + later + len(_LAYERS) + fused) + fused)

        units = next(n for n in range(own, 99 * own) if size(1, n) >= size(options.bands, own))
        return cls(1, units, classes, options)

    def encode(self, features: torch.Tensor, stride: int = 1) -> torch.Tensor:
        """(chunks, frames + 2·CONTEXT, bins) to (bands, chunks, frames / stride, fusion units)."""
        scaled = (features - self.mean) / self.spread
        x = torch.unflatten(scaled, 2, (self.bands, -1)).permute(2, 0, 1, 3)
        for depth, (layer, (taps, step)) in enumerate(zip(self.delays, _LAYERS, strict=True)):
            gap, skip = (step // stride, 1) if depth else (step, stride)
            span = x.shape[2] - (taps - 1) * gap
            parts = [x[:, :, tap * gap : tap * gap + span : skip] for tap in range(taps)]
            x = (
                layer(torch.cat(parts, dim=3).flatten(1, 2))
                .relu()
                .unflatten(1, parts[0].shape[1:3])
            )
            if self.training and self.dropout:  # whole units of a chunk: far fewer draws
                kept = torch.rand_like(x[:, :, :1]) >= self.dropout
                x = x * (kept.to(x.dtype) / (1 - self.dropout))
            if depth:
                x = x + parts[taps // 2]
        return torch.unflatten(self.project(x.flatten(1, 2)), 1, x.shape[1:3])

    def forward(self, encoded: torch.Tensor, masks: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """For masks (chunks, streams, bands): logits and the last hidden layer.

        Both are (chunks, streams, frames, units). A band outside a stream has no part in it.
        """
        shares = masks / masks.sum(dim=2, keepdim=True).sqrt()
        mixed = torch.bmm(shares.to(encoded.dtype), encoded.transpose(0, 1).flatten(2))
        hidden = self.fuse(torch.unflatten(mixed, 2, encoded.shape[2:]).relu_()).relu_()
        return self.output(hidden), hidden

    def prepare(self, features: np.ndarray) -> torch.Tensor:
        """One utterance as a chunk with its context, on the network's device."""
        return torch.as_tensor(padded(features)[None], device=self.output.weight.device)

    @torch.no_grad()
    def listen(self, features: np.ndarray, masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Posteriors and hidden activations of one utterance, each (streams, frames, units)."""
        encoded = self.encode(self.prepare(features))
        logits, hidden = self(encoded, torch.as_tensor(masks[None]).to(encoded))
        return logits[0].softmax(2).cpu().numpy(), hidden[0].cpu().numpy()


def padded(features: np.ndarray) -> np.ndarray:
    return features.take(np.arange(-CONTEXT, len(features) + CONTEXT), axis=0, mode="clip")
