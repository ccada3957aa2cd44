"""The experiment's data, conditions and folders. Nothing here loads torch."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from uncertain_age import __version__
from uncertain_age.audio.noise import CLEAN, Condition, Noises, seeded
from uncertain_age.audio.signal import resample
from uncertain_age.corpora.degraded import talkers
from uncertain_age.errors import InputError
from uncertain_age.kaldi.datadir import Utterance
from uncertain_age.kaldi.sources import AudioLoader
from uncertain_age.multistream.bands import BandFeatures
from uncertain_age.multistream.corpus import Corpus
from uncertain_age.multistream.options import Options
from uncertain_age.storage.stamps import Stamp, digest, file_state

NETWORKS = ("streams", "conventional")
NOISY = "noisy"
CLEAN_ONLY = "clean_only"  # the monitor that was fitted on clean speech alone
CHECKPOINT = "checkpoint"
FIGURES = "figures.safetensors"
CROPS = (25, 50, 100, 200)  # frames; each utterance is also measured on one of these lengths
USUAL_NOISES = ("car", "babble", "narrowband")
_TRAINING_SNRS_DB = (0, 30)
_TEST_ONLY = ("most_test", "adapt_steps", "write_streams")  # options that no network depends on


def monitor_dir(folder: Path, noise: str) -> Path:
    """Of the monitor for testing in this noise."""
    name = {CLEAN: "all_noises", CLEAN_ONLY: CLEAN_ONLY}.get(noise, f"without_{noise}")
    return folder / "monitors" / name


@dataclass(frozen=True)
class Example:
    utterance: Utterance
    features: np.ndarray  # (frames, bins)
    labels: np.ndarray  # (frames,)
    phones: list[int]


@dataclass(frozen=True)
class Experiment:
    corpus: Corpus
    options: Options
    noises: Sequence[str]
    recordings: Mapping[str, Path]
    folder: Path
    _audio: dict[str, np.ndarray] = field(default_factory=dict, repr=False)

    @property
    def trainings(self) -> list[str]:
        """What the networks are trained on."""
        return [CLEAN, NOISY] if self.options.training_noise in self.noises else [CLEAN]

    @property
    def conditions(self) -> list[Condition]:
        return [Condition(), *(Condition(n, s) for n in self.noises for s in self.options.snrs_db)]

    @cached_property
    def bands(self) -> BandFeatures:
        return BandFeatures(self.options)

    @cached_property
    def _mixers(self) -> dict[bool, Noises]:
        """By whether it is for training, which never hears the same stretch of a recording."""
        talker, shared = talkers(self.corpus.sets["train"]), self.options.training_noise
        halves = {True: (0.0, 0.5), False: (0.5, 1.0)}
        return {k: Noises(self.recordings, talker, {shared: half}) for k, half in halves.items()}

    def check_noises(self) -> None:
        if CLEAN_ONLY in self.recordings:
            raise InputError(f"{self.recordings[CLEAN_ONLY]}: rename it; a monitor has that name")
        self._mixers[False].check(self.noises)

    def examples(self, utterances: Sequence[Utterance], condition: Condition) -> Iterator[Example]:
        """Of development or test utterances, whose audio is kept for the next condition."""
        loader = AudioLoader()
        for u in utterances:
            if u.id not in self._audio:
                self._audio[u.id] = resample(*u.load(loader), self.options.sample_frequency)
            yield self._example(u, self._audio[u.id], condition, False)

    def training_examples(
        self, training: str, utterances: Sequence[Utterance]
    ) -> Iterator[Example]:
        loader = AudioLoader()
        for u in utterances:
            snr = round(seeded(u.id).uniform(*_TRAINING_SNRS_DB))
            noise = (
                Condition(self.options.training_noise, snr) if training == NOISY else Condition()
            )
            samples = resample(*u.load(loader), self.options.sample_frequency)
            yield self._example(u, samples, noise, True)

    def _example(
        self, u: Utterance, samples: np.ndarray, condition: Condition, for_training: bool
    ) -> Example:
        rate = self.options.sample_frequency
        features = self.bands(self._mixers[for_training].degrade(samples, rate, condition, u.id))
        labels = self.corpus.labels(u, self.bands.times(len(features)))
        return Example(u, features, labels, self.corpus.sequence(u))

    @cached_property
    def _data(self) -> str:
        sets = {
            name: [
                (u.id, u.speaker, u.source, u.source and u.source.state(), u.segment) for u in own
            ]
            for name, own in self.corpus.sets.items()
        }
        return digest(__version__, sets, self.corpus.phones)

    def network_stamp(self, training: str, network: str) -> Stamp:
        options = {k: v for k, v in dataclasses.asdict(self.options).items() if k not in _TEST_ONLY}
        noise = self._state(self.options.training_noise) if training == NOISY else None
        inputs = digest(self._data, options | {"snrs": None}, noise)
        return Stamp(self.folder / training / network, "network", inputs)

    def development_stamp(self, training: str) -> Stamp:
        networks = [self.network_stamp(training, network).inputs for network in NETWORKS]
        inputs = digest(networks, self.conditions, [self._state(noise) for noise in self.noises])
        return Stamp(self.folder / training, "development", inputs)

    def test_stamp(self, training: str, condition: Condition) -> Stamp:
        inputs = digest(self.development_stamp(training).inputs, self.options, self.folder)
        return Stamp(self.folder / training / "test" / str(condition), "test", inputs)

    def _state(self, noise: str) -> tuple[int, int] | None:
        return file_state(self.recordings[noise]) if noise in self.recordings else None
