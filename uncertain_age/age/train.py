"""Training one of a model's two networks, and calibrating it on the validation speakers."""

import logging
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
import safetensors.numpy
import torch

from uncertain_age.age.inference import frame_average, in_groups, read_all_ways
from uncertain_age.age.network import AgeLstm
from uncertain_age.age.runs import Run
from uncertain_age.age.speech import LabelledSpeech, read_voiced
from uncertain_age.age.task import AgeTask, Scale
from uncertain_age.age.variants import CARRIED_SHARE
from uncertain_age.storage.files import locked, write_bytes, write_json
from uncertain_age.training.device import Device
from uncertain_age.training.loop import Schedule, fit
from uncertain_age.uncertainty.calibration import fit_rho, fit_scale, fit_sigma_by_mean
from uncertain_age.uncertainty.metrics import kept_means, weighted_quantile

log = logging.getLogger(__name__)

_TRAINING_SAMPLE = 1000  # utterances behind Homo(Train); more would cost an epoch's time


def train_network(run: Run, name: str, device: Device) -> None:
    """Train `hetero` or `homo`, from its checkpoint if there is one."""
    # A job that outlived its killed launcher may still be at work here.
    with locked(run.model_dir / "work", f"{name}.lock"):
        if run.is_done(name):
            return
        options = run.system.training
        train, valid = (LabelledSpeech.index(part) for part in run.split())
        log.info(
            "%s: %d training and %d validation utterances, on %s",
            *(name, len(train.utterances), len(valid.utterances), device),
        )
        task = AgeTask(train, valid, options, Scale.of(train), heteroscedastic=name == "hetero")
        torch.manual_seed(options.seed)
        network = AgeLstm(train.width, run.system.network)
        schedule = Schedule(options.epochs, options.learning_rate, options.seed)
        history = fit(network, task, schedule, device, run.file(name, "checkpoint"), run.identity)
        notes = {
            "feature_dimension": train.width,
            "age_scale": asdict(task.scale),
            "calibration": (_fit_hetero if task.heteroscedastic else _fit_homo)(network, task),
            "history": history,
        }
        weights = {key: tensor.cpu().numpy() for key, tensor in network.state_dict().items()}
        run.network_stamp(name).clear()
        write_bytes(run.file(name, "safetensors"), safetensors.numpy.save(weights))
        write_json(run.file(name, "json"), notes)
        run.network_stamp(name).write([run.file(name, "safetensors"), run.file(name, "json")])
        run.file(name, "checkpoint").unlink()


def _groups(speech: LabelledSpeech, index: np.ndarray) -> Iterator[list[np.ndarray]]:
    items = ((n, read_voiced(speech.utterances[n], speech.width)) for n in index)
    return (matrices for _, matrices in in_groups(items))


def _fit_homo(network: AgeLstm, task: AgeTask) -> dict[str, Any]:
    def sigma(speech: LabelledSpeech, most: int | None) -> float:
        index = np.random.default_rng(0).permutation(len(speech.ages))[:most]
        means = [m for g in _groups(speech, index) for m in frame_average(network, task.scale, g)]
        return fit_scale(speech.ages[index] - means, 1, speech.weights[index])

    return {
        "homo_train_sigma": sigma(task.train, _TRAINING_SAMPLE),
        "homo_val_sigma": sigma(task.valid, None),
    }


def _fit_hetero(network: AgeLstm, task: AgeTask) -> dict[str, Any]:
    ages, weights = task.valid.ages, task.valid.weights
    readings = [
        reading
        for group in _groups(task.valid, np.arange(len(ages)))
        for reading in read_all_ways(network, task.scale, group, task.options.chunk_frames)
    ]
    frames, chunks = [r.frames for r in readings], [r.chunks for r in readings]
    means, sigmas = np.array([(pool.mean, pool.sigma(1)) for pool in frames]).T
    errors = ages - means
    scale = fit_scale(errors, sigmas, weights)
    tau = weighted_quantile(sigmas * scale, weights, np.array([CARRIED_SHARE]))
    mae = float(weights @ np.abs(errors))
    log.info("validation MAE %.2f years; σ is scaled by %.2f", mae, scale)
    return {
        "frame_rho": fit_rho(errors, frames, weights),
        "chunk_rho": fit_rho(ages - [pool.mean for pool in chunks], chunks, weights),
        "sigma_scale": scale,
        "sigma_by_age": fit_sigma_by_mean(errors, means, weights),
        "tau": float(tau[0]),
        "mae_at_tau": float(kept_means(np.abs(errors), sigmas * scale, weights, tau)[0][0]),
        "validation_mae": mae,
    }
