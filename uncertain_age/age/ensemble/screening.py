"""Training the two networks that screen a recording for every model."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from uncertain_age.age.ensemble.examples import MelExamples
from uncertain_age.age.ensemble.task import MemberTask
from uncertain_age.age.ensemble.train import backgrounds, fit_member
from uncertain_age.age.speech import LabelledSpeech, weights_of
from uncertain_age.age.system import EnsembleOptions
from uncertain_age.audio.signal import resample
from uncertain_age.corpora.folds import deal_folds
from uncertain_age.corpora.voices import Voice
from uncertain_age.features import degrade
from uncertain_age.kaldi.datadir import Utterance
from uncertain_age.screening import detector
from uncertain_age.screening.bundled import BUNDLED
from uncertain_age.screening.detector_task import DetectorTask
from uncertain_age.screening.voices import Voices, fit_limits
from uncertain_age.screening.windows import BANK, Segmenter
from uncertain_age.storage.bundle import read_weights, save_bundle
from uncertain_age.storage.stamps import digest
from uncertain_age.tdnn.graph import deep_layers, whitening
from uncertain_age.tdnn.trainable import Trainable
from uncertain_age.training.device import Device
from uncertain_age.training.loop import Schedule, fit

_MOST_CLIPS, _LONGEST = 3000, 20 * BANK.rate
_VOICES = EnsembleOptions(
    folds=4, members_a_fold=1, units=160, embedding=128, epochs=1, learning_rate=0.004,
    weight_decay=0.1, degradation=0.7, speaker_loss=1, seed=0,
)  # fmt: skip


class _VoiceTask(MemberTask):
    @cached_property
    def chances(self) -> np.ndarray:
        """By utterance, since only speakers with many can show how far one voice varies."""
        return np.asarray(0.5 * self.train.weights + 0.5 / len(self.train.weights))


def _samples(utterance: Utterance) -> np.ndarray:
    return resample(*utterance.load(), BANK.rate)[:_LONGEST]


def train_detector(
    utterances: Sequence[Utterance],
    noises: Sequence[Path],
    epochs: int,
    folder: Path,
    device: Device,
) -> None:
    random, count = np.random.default_rng(0), min(len(utterances), _MOST_CLIPS)
    chosen = random.choice(len(utterances), count, p=weights_of(utterances))
    speech = [BANK(_samples(utterances[n])) for n in chosen]
    # The recipe's simulated voices must count as speech too.
    voices = (Voice.of_age(random.uniform(8, 80), n % 2 > 0, random) for n in range(count // 50))
    speech += [BANK(voice.speak(3, random)[0].astype(np.float32)) for voice in voices]
    sounds = degrade.synthetic_sounds(count * 3 // 5, random), degrade.recorded_sounds(noises)
    torch.manual_seed(0)
    network = Trainable(detector.INPUTS, detector.LAYERS, 0, detector.OUTPUTS)
    schedule = Schedule(epochs, 0.004, 0, weight_decay=0.05, keep_last=True)
    identity = digest(utterances, noises, epochs)
    fit(network, DetectorTask(speech, *sounds), schedule, device, folder / "checkpoint", identity)
    save_bundle(folder, {"name": "detector"}, network.export())
    (folder / "checkpoint").unlink()


def train_voices(
    utterances: Sequence[Utterance],
    noises: Sequence[Path],
    epochs: int,
    folder: Path,
    device: Device,
) -> None:
    """A member that mostly learns to tell speakers apart. The speakers left out set its limits."""
    options = replace(_VOICES, epochs=epochs)
    train, valid = map(LabelledSpeech.index, deal_folds(utterances, options.folds, 0)[0])
    random, identity = np.random.default_rng(0), digest(utterances, noises, options)
    examples = MelExamples(backgrounds(noises, len(train.ages), 0), options.degradation)
    task = _VoiceTask(train, valid, examples, options, deep_layers(options.units))
    network, _ = fit_member(task, 0, None, device, folder / "checkpoint", identity)
    embeddings, speakers = task.embed(network, random, device, batches=300)
    own, counts = np.unique(speakers, return_inverse=True)[1], np.bincount(speakers)[speakers]
    means = np.stack([embeddings[own == n].mean(axis=0) for n in range(own.max() + 1)])[own]
    weights = {k: v for k, v in network.export().items() if not k.startswith("output")}
    weights |= whitening(embeddings, scatter=(embeddings - means)[counts >= np.median(counts)])

    description = {"name": "voices", "units": options.units, "limits": []}
    limits = voice_limits(Voices(description, weights), valid.utterances)
    save_bundle(folder, description | {"limits": limits}, weights)
    (folder / "checkpoint").unlink()


def voice_limits(voices: Voices, held_out: Sequence[Utterance]) -> list[float]:
    finder, clips = detector.Detector(read_weights(BUNDLED / "detector")), defaultdict(list)
    for u in held_out:
        windows = Segmenter(finder, BANK.rate).push(_samples(u), last=True)
        clips[u.speaker, u.age].append(
            [p for w in windows for p in voices.embed(w.times, w.powers)]
        )
    return fit_limits(list(clips.values()), np.random.default_rng(0))
