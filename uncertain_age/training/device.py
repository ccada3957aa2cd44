"""Where, and in what precision, networks run."""

import os
from dataclasses import dataclass

import numpy as np
import torch

from uncertain_age.errors import UsageError
from uncertain_age.memory import keep_freed_memory


@dataclass(frozen=True)
class Device:
    torch_device: torch.device
    bfloat16: bool

    @classmethod
    def choose(cls, name: str = "auto", precision: str = "auto") -> "Device":
        """CUDA if there is one; else bfloat16 where it is native, since emulation is slower."""
        if name not in ("auto", "cpu", "cuda"):
            raise UsageError(
                f"the device is auto, cpu or cuda, not {name!r}; CUDA_VISIBLE_DEVICES picks a GPU"
            )
        if name == "cuda" and not torch.cuda.is_available():
            raise UsageError("--device cuda, but this torch finds no CUDA device")
        cuda = name != "cpu" and torch.cuda.is_available()
        abilities = torch.cpu.get_capabilities()
        native = not cuda and bool(abilities.get("avx512_bf16") or abilities.get("amx_bf16"))
        bfloat16 = native if precision == "auto" else precision == "bfloat16"
        return cls(torch.device("cuda" if cuda else "cpu"), bfloat16)

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.torch_device.type, torch.bfloat16, enabled=self.bfloat16)

    def tensor(self, values: np.ndarray, dtype: torch.dtype = torch.float32) -> torch.Tensor:
        return torch.as_tensor(values, dtype=dtype, device=self.torch_device)

    def __str__(self) -> str:
        return f"{self.torch_device} in {'bfloat16' if self.bfloat16 else 'float32'}"


def tune_process() -> None:
    """Settings for a process that does nothing but run networks."""
    # Gradients that fade through time become denormal, which CPUs handle very slowly.
    torch.set_flush_denormal(True)
    # oneDNN keeps buffers for a thousand shapes, and batches of ragged speech fill gigabytes.
    for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache, "16")
    keep_freed_memory()
