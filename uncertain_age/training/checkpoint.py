"""The state of a training run, as one safetensors file."""

import json
import zlib
from dataclasses import asdict, dataclass, field
from pathlib import Path

import safetensors
import safetensors.torch
import torch

from uncertain_age.errors import InputError
from uncertain_age.storage.files import write_bytes
from uncertain_age.training.optimiser import AdamW

Weights = dict[str, torch.Tensor]
_FORMAT_VERSION = "1"


@dataclass
class Progress:
    epoch: int = 0  # finished epochs
    batch: int = 0  # finished batches of the next one
    loss_sum: float = 0.0  # over those batches
    history: list[dict[str, float]] = field(default_factory=list)


def save_checkpoint(
    path: Path,
    run: str,
    progress: Progress,
    network: torch.nn.Module,
    optimiser: AdamW,
    best: Weights,
) -> None:
    parts = {"network": network.state_dict(), "best": best} | {
        str(index): state for index, state in enumerate(optimiser.state)
    }
    tensors = {
        f"{part}/{name}": tensor.detach().cpu().clone()
        for part, named in parts.items()
        for name, tensor in named.items()
    }
    notes = {
        "format_version": _FORMAT_VERSION,
        "run": run,
        "progress": json.dumps(asdict(progress)),
    }
    write_bytes(path, safetensors.torch.save(tensors, notes | {"crc": _crc(notes, tensors)}))


def _crc(notes: dict[str, str], tensors: Weights) -> str:
    """safetensors checks only its header, and a changed weight would train on in silence."""
    crc = zlib.crc32(notes["progress"].encode())
    for name, tensor in sorted(tensors.items()):
        crc = zlib.crc32(f"{name} {tensor.dtype} {list(tensor.shape)}".encode(), crc)
        crc = zlib.crc32(tensor.reshape(-1).view(torch.uint8).numpy().data, crc)
    return str(crc)


def restore_checkpoint(
    path: Path, run: str, network: torch.nn.Module, optimiser: AdamW
) -> tuple[Progress, Weights]:
    """Progress and the best weights so far. A checkpoint of another run is not resumed."""
    if not path.is_file():
        return Progress(), {}
    try:
        with safetensors.safe_open(path, "pt") as file:
            notes = file.metadata() or {}
            if notes.get("run") != run:
                return Progress(), {}
            tensors = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118
        if "crc" in notes and notes["crc"] != _crc(notes, tensors):
            raise ValueError("its checksum is wrong")
        parts: dict[str, Weights] = {}
        for key, tensor in tensors.items():
            part, name = key.split("/", 1)
            parts.setdefault(part, {})[name] = tensor
        network.load_state_dict(parts.pop("network"))
        best = parts.pop("best", {})
        for index, state in parts.items():
            for name, tensor in optimiser.state[int(index)].items():
                tensor.copy_(state[name])
        return Progress(**json.loads(notes["progress"])), best
    except (safetensors.SafetensorError, LookupError, TypeError, ValueError, RuntimeError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path}: damaged checkpoint ({cause}); delete it to start anew") from None
