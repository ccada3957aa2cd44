"""The network's weights as a torch module."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import nn

from uncertain_age.tdnn.graph import Layer, run_frames, run_pooled


class Trainable(nn.Module):
    """Frame layers, an embedding unless its size is 0, and a linear layer called `output`."""

    def __init__(self, inputs: int, layers: Sequence[Layer], embedding: int, outputs: int) -> None:
        super().__init__()
        self.layers, sizes = layers, {}
        for n, layer in enumerate(layers):
            sizes[f"frame{n}"], inputs = (layer.taps * inputs, layer.units), layer.units
        if embedding:
            sizes["embedding"], inputs = (2 * inputs if layers else inputs, embedding), embedding
        self.linears = nn.ModuleDict({n: nn.Linear(*size, bias=False) for n, size in sizes.items()})
        self.norms = nn.ModuleDict({n: nn.BatchNorm1d(size[1]) for n, size in sizes.items()})
        self.output = nn.Linear(inputs, outputs)

    def affine(self, name: str, values: torch.Tensor) -> torch.Tensor:
        result: torch.Tensor = self.norms[name](self.linears[name](values.flatten(0, -2)))
        return result.view(*values.shape[:-1], -1)

    def hidden(self, frames: torch.Tensor) -> torch.Tensor:
        """The embedding if there is one, else each frame's last layer; float32."""
        if torch.is_autocast_enabled(frames.device.type):
            frames = frames.to(torch.get_autocast_dtype(frames.device.type))
        run = run_pooled if "embedding" in self.linears else run_frames
        result: torch.Tensor = run(torch, self.affine, self.layers, frames).float()
        return result

    def read_out(self, hidden: torch.Tensor) -> torch.Tensor:
        with torch.autocast(hidden.device.type, enabled=False):
            result: torch.Tensor = self.output(hidden)
        return result

    @torch.no_grad()
    def export(self) -> dict[str, np.ndarray]:
        """Float16 (inputs, outputs) matrices and biases, with the normalisation folded in."""
        pairs = {"output": (self.output.weight.T, self.output.bias)}
        for name, linear in self.linears.items():
            norm = self.norms[name].state_dict()
            scale = norm["weight"] / (norm["running_var"] + 1e-5).sqrt()
            bias = norm["bias"] - scale * norm["running_mean"]
            pairs[name] = linear.get_parameter("weight").T * scale, bias
        return {
            f"{name}.{part}": tensor.half().contiguous().cpu().numpy()
            for name, pair in pairs.items()
            for part, tensor in zip(("weight", "bias"), pair, strict=True)
        }

    @torch.no_grad()
    def start_from(self, weights: Mapping[str, np.ndarray]) -> None:
        """Take exported weights. Their normalisation stays folded in, and so fixed."""
        for name, linear in self.linears.items():
            linear.get_parameter("weight").copy_(torch.tensor(weights[f"{name}.weight"]).T)
            self.norms[name].get_parameter("bias").copy_(torch.tensor(weights[f"{name}.bias"]))
        self.output.weight.copy_(torch.tensor(weights["output.weight"]).T)
        self.output.bias.copy_(torch.tensor(weights["output.bias"]))
        self._fixed_norms = True

    def train(self, mode: bool = True) -> "Trainable":
        super().train(mode)
        if hasattr(self, "_fixed_norms"):
            self.norms.eval()
        return self
