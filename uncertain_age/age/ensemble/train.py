"""Training one member, and hearing the speakers that it left out."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

from uncertain_age.age.ensemble.examples import EncoderExamples, MelExamples
from uncertain_age.age.ensemble.features import NOTES
from uncertain_age.age.ensemble.members import Members, member_layers
from uncertain_age.age.ensemble.network import Member
from uncertain_age.age.ensemble.run import EnsembleRun
from uncertain_age.age.ensemble.task import MemberTask
from uncertain_age.age.runs import Notes, Weights
from uncertain_age.age.speech import LabelledSpeech
from uncertain_age.audio.sounds import BACKGROUNDS
from uncertain_age.features import degrade
from uncertain_age.screening.windows import FRAME_RATE
from uncertain_age.storage.bundle import read_weights
from uncertain_age.tdnn.graph import whitening, with_prefix
from uncertain_age.training.device import Device
from uncertain_age.training.loop import Schedule, fit

log = logging.getLogger(__name__)

_MOST_SOUNDS = 600
_TAKES_A_SPEAKER = 12


def train_member(run: EnsembleRun, name: str, device: Device) -> tuple[Weights, Notes]:
    train, valid = (LabelledSpeech.index(part) for part in run.split(name))
    log.info(
        "%s: %d utterances, and %d left out; on %s", name, len(train.ages), len(valid.ages), device
    )
    options, pooled = run.system.training, run.system.encoder is not None
    seed = options.seed * len(run.networks) + run.networks.index(name)
    random = np.random.default_rng(seed)
    start = with_prefix(read_weights(run.init.folder), name) if run.init else None
    examples: MelExamples | EncoderExamples
    if not pooled:
        examples = MelExamples(
            backgrounds(run.noises, len(train.ages), run.fold(name)), options.degradation
        )
    elif start:
        examples = EncoderExamples(start["centre"], start["scale"])
    else:
        examples = EncoderExamples.fitted(train, random)
    task = MemberTask(train, valid, examples, options, member_layers(options, pooled)[name])
    network, history = fit_member(
        task, seed, start, device, run.file(name, "checkpoint"), run.identity
    )
    weights = network.export() | (asdict(examples) if pooled else {})
    weights |= whitening(task.embed(network, random, device)[0])
    takes = list(_held_out_takes(Members([(task.layers, weights)]), task))
    return weights, {"history": history, "takes": takes}


def backgrounds(noises: Sequence[Path], utterances: int, seed: int) -> list[np.ndarray]:
    random = np.random.default_rng(seed)
    sounds = degrade.synthetic_sounds(min(utterances // 4 + 4, _MOST_SOUNDS), random, BACKGROUNDS)
    recorded = degrade.recorded_sounds(noises)
    return sounds + recorded * (len(sounds) // (3 * len(recorded) + 1) + 1)


def fit_member(
    task: MemberTask,
    seed: int,
    start: Weights | None,
    device: Device,
    checkpoint: Path,
    identity: str,
) -> tuple[Member, list[dict[str, float]]]:
    o, width = task.options, task.train.width - (0 if task.layers else NOTES)
    torch.manual_seed(seed)
    network = Member(width, task.layers, o.embedding, int(task.speakers.max()) + 1)
    if start:
        network.start_from(start)
    schedule = Schedule(
        o.epochs, o.learning_rate, seed, weight_decay=o.weight_decay, keep_last=True
    )
    return network, fit(network, task, schedule, device, checkpoint, identity)


def _held_out_takes(members: Members, task: MemberTask) -> Iterator[Notes]:
    """The same takes for every member of a fold."""
    heard, random = Counter[str](), np.random.default_rng(0)
    for n in random.permutation(len(task.valid.ages)):
        utterance = task.valid.utterances[n]
        heard[utterance.speaker] += 1
        if heard[utterance.speaker] <= _TAKES_A_SPEAKER:
            for plain, pieces in task.examples.takes(task.valid, n, random):
                frames = np.array([piece.frames for piece in pieces])
                readings = np.array([members.read(piece.inputs, piece.quality) for piece in pieces])
                yield {
                    "id": utterance.id,
                    "plain": plain,
                    "seconds": frames.sum() / FRAME_RATE,
                    "reading": (frames @ readings / frames.sum()).round(4).tolist(),
                }
