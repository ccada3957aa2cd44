"""Training one of a model's two networks, and calibrating it on the validation speakers."""

import logging
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from uncertain_age.age.paper.inference import frame_pools, in_groups, read_all_ways
from uncertain_age.age.paper.model import AgeModel
from uncertain_age.age.paper.network import AgeLstm
from uncertain_age.age.paper.run import PaperRun
from uncertain_age.age.paper.task import AgeTask, Scale
from uncertain_age.age.runs import Notes, Weights
from uncertain_age.age.speech import LabelledSpeech, read_voiced
from uncertain_age.age.variants import fit_controls
from uncertain_age.training.device import Device
from uncertain_age.training.loop import Schedule, fit
from uncertain_age.uncertainty.calibration import fit_rho, fit_scale

log = logging.getLogger(__name__)

_TRAINING_SAMPLE = 1000  # utterances behind Homo(Train); more would cost an epoch's time


def train_network(run: PaperRun, name: str, device: Device) -> tuple[Weights, Notes]:
    options = run.system.training
    train, valid = (LabelledSpeech.index(part) for part in run.split())
    log.info(
        "%s: %d training and %d validation utterances, on %s",
        *(name, len(train.utterances), len(valid.utterances), device),
    )
    torch.manual_seed(options.seed)
    if run.init:
        start = AgeModel.load(run.init.folder, device.torch_device)
        network, scale = start.network(name), start.scale
    else:
        network, scale = AgeLstm(train.width, run.system.network), Scale.of(train)
    task = AgeTask(train, valid, options, scale, heteroscedastic=name == "hetero")
    schedule = Schedule(options.epochs, options.learning_rate, options.seed)
    history = fit(network, task, schedule, device, run.file(name, "checkpoint"), run.identity)
    notes = {
        "feature_dimension": train.width,
        "age_scale": asdict(task.scale),
        "calibration": (_fit_hetero if task.heteroscedastic else _fit_homo)(network, task),
        "history": history,
    }
    return {key: tensor.cpu().numpy() for key, tensor in network.state_dict().items()}, notes


def _groups(speech: LabelledSpeech, index: np.ndarray) -> Iterator[list[np.ndarray]]:
    items = ((n, read_voiced(speech.utterances[n], speech.width)) for n in index)
    return (matrices for _, matrices in in_groups(items))


def _fit_homo(network: AgeLstm, task: AgeTask) -> dict[str, Any]:
    def sigma(speech: LabelledSpeech, most: int | None) -> float:
        index = np.random.default_rng(0).permutation(len(speech.ages))[:most]
        means = [
            p.mean for g in _groups(speech, index) for p in frame_pools(network, task.scale, g)
        ]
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
    log.info("validation MAE %.2f years; σ is scaled by %.2f", weights @ np.abs(errors), scale)
    return {
        "frame_rho": fit_rho(errors, frames, weights),
        "chunk_rho": fit_rho(ages - [pool.mean for pool in chunks], chunks, weights),
        "sigma_scale": scale,
        **fit_controls(errors, means, sigmas * scale, weights),
    }
