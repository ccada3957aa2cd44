"""Training one network, with the bigram that it is decoded with."""

import dataclasses
import logging

import torch

from uncertain_age.multistream.decoder import Decoder
from uncertain_age.multistream.experiment import CHECKPOINT, Experiment
from uncertain_age.multistream.network import StreamNetwork
from uncertain_age.multistream.recogniser import Recogniser
from uncertain_age.multistream.task import Frames, PhoneTask
from uncertain_age.training.device import Device
from uncertain_age.training.loop import Schedule, fit

log = logging.getLogger(__name__)


def train_network(experiment: Experiment, training: str, name: str, device: Device) -> None:
    stamp, options = experiment.network_stamp(training, name), experiment.options
    names = experiment.corpus.names
    train, valid = (
        list(experiment.training_examples(training, experiment.corpus.sets[part]))
        for part in ("train", "dev")
    )
    torch.manual_seed(options.seed)
    network = StreamNetwork.build(name, len(names), options)
    size = sum(parameter.numel() for parameter in network.parameters())
    log.info("%s, on %s speech: %d parameters, on %s", name, training, size, device)
    decoder = Decoder.fit([e.phones for e in train], len(names))
    frames = (
        Frames.join([e.features for e in own], [e.labels for e in own]) for own in (train, valid)
    )
    task = PhoneTask(next(frames), next(frames), network.bands)
    network.mean.copy_(torch.tensor(task.train.features.mean(axis=0, dtype=float)))
    network.spread.copy_(torch.tensor(task.train.features.std(axis=0, dtype=float) + 1e-3))
    schedule = Schedule(options.epochs, options.learning_rate, options.seed)
    checkpoint = stamp.directory / CHECKPOINT
    history = fit(network, task, schedule, device, checkpoint, stamp.inputs)
    description = {
        "network": name,
        "options": dataclasses.asdict(options),
        "phones": names,
        "parameters": size,
        "history": history,
    }
    stamp.clear()
    stamp.write(Recogniser(network, decoder).save(stamp.directory, description), sealed=True)
