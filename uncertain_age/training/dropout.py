"""A dropout that is quick on a CPU."""

import torch
from torch import nn


class ByteDropout(nn.Module):
    """Dropout at a rate rounded to 1/256, from one random byte a value.

    On a CPU, nn.Dropout draws eight times as many bits, on a single thread.
    """

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.dropped = min(round(rate * 256), 255)

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        if not (self.training and self.dropped):
            return values
        words = torch.empty(values.numel() // 8 + 1, dtype=torch.int64, device=values.device)
        draws = words.random_(-(2**63), None).view(torch.uint8)[: values.numel()]
        return values * (draws >= self.dropped).view(values.shape) * (256 / (256 - self.dropped))
