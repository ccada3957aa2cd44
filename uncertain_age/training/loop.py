"""The training loop. Every step follows from the seed alone, so a resumed run ends the same."""

import logging
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from tqdm import tqdm

from uncertain_age.errors import InputError
from uncertain_age.training.checkpoint import Weights, restore_checkpoint, save_checkpoint
from uncertain_age.training.device import Device
from uncertain_age.training.optimiser import AdamW

log = logging.getLogger(__name__)

_WARM_UP = 0.05  # share of the run
_MAX_GRADIENT_NORM = 1.0


class Task(Protocol):
    def plan(self, random: np.random.Generator) -> Sequence[Any]:
        """One epoch's batches, as light descriptions of what to read."""

    def validation_plan(self) -> Sequence[Any]: ...

    def loss(self, network: Any, batch: Any, device: Device) -> torch.Tensor: ...

    def errors(self, network: Any, batch: Any, device: Device) -> torch.Tensor:
        """One value for each case; their mean over the validation plan picks the best epoch."""


@dataclass(frozen=True)
class Schedule:
    epochs: int
    learning_rate: float
    seed: int
    checkpoint_seconds: float = 60.0
    weight_decay: float = 0.0
    keep_last: bool = False  # instead of the best epoch, so that validation errors stay unbiased

    def rate_at(self, done: float) -> float:
        """A linear rise to `learning_rate`, then half a cosine; `done` runs from 0 to 1."""
        return self.learning_rate * min(done / _WARM_UP, 1) * (1 + math.cos(math.pi * done)) / 2


def fit(
    network: torch.nn.Module,
    task: Task,
    schedule: Schedule,
    device: Device,
    checkpoint: Path,
    run: str,
) -> list[dict[str, float]]:
    """Leave `network` at its best epoch by validation error, and return each epoch's figures.

    `run` identifies the data and options, and so whether the checkpoint may be resumed.
    """
    network.to(device.torch_device)
    optimiser = AdamW(network, schedule.weight_decay)
    progress, best = restore_checkpoint(checkpoint, run, network, optimiser)
    if progress.epoch or progress.batch:
        log.info("resuming epoch %d after batch %d", progress.epoch + 1, progress.batch)
    saved = time.monotonic()
    while progress.epoch < schedule.epochs:
        random = np.random.default_rng([schedule.seed, progress.epoch])
        batches = task.plan(random)
        seeds = random.integers(2**62, size=len(batches))
        title = f"epoch {progress.epoch + 1}/{schedule.epochs}"
        network.train()
        for n in tqdm(range(progress.batch, len(batches)), title, leave=False, disable=None):
            torch.manual_seed(int(seeds[n]))
            done = (progress.epoch + (n + 0.5) / len(batches)) / schedule.epochs
            progress.loss_sum += _gradients(network, task, batches[n], device)
            optimiser.step(schedule.rate_at(done))
            progress.batch = n + 1
            if time.monotonic() - saved >= schedule.checkpoint_seconds:
                save_checkpoint(checkpoint, run, progress, network, optimiser, best)
                log.info("%s: batch %d of %d", title, n + 1, len(batches))
                saved = time.monotonic()
        train, valid = progress.loss_sum / len(batches), _validate(network, task, device)
        if schedule.keep_last or all(
            valid < earlier["valid_error"] for earlier in progress.history
        ):
            best = _copy_weights(network)
        progress.history.append({"train_loss": train, "valid_error": valid})
        progress.epoch, progress.batch, progress.loss_sum = progress.epoch + 1, 0, 0.0
        save_checkpoint(checkpoint, run, progress, network, optimiser, best)
        log.info("%s: training loss %.4f, validation error %.2f", title, train, valid)
    network.load_state_dict(best)
    network.eval()
    return progress.history


def _gradients(network: torch.nn.Module, task: Task, batch: Any, device: Device) -> float:
    """Leave them, clipped, in the network, and return the loss."""
    with device.autocast():
        loss = task.loss(network, batch, device)
    network.zero_grad()
    torch.autograd.backward(loss)
    if not torch.nn.utils.clip_grad_norm_(network.parameters(), _MAX_GRADIENT_NORM).isfinite():
        raise InputError("training diverged; lower the learning rate, or check the features")
    return loss.item()


def _validate(network: torch.nn.Module, task: Task, device: Device) -> float:
    network.eval()
    with torch.no_grad(), device.autocast():
        errors = [task.errors(network, batch, device) for batch in task.validation_plan()]
    return torch.cat(errors).mean().item()


def _copy_weights(network: torch.nn.Module) -> Weights:
    return {name: tensor.detach().cpu().clone() for name, tensor in network.state_dict().items()}
