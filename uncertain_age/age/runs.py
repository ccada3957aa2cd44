"""A training run's folder: what has to be done, and putting the finished model together.

It needs no torch, so that a finished run is recognised at once.
"""

import functools
import logging
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.numpy

from uncertain_age.age.forecast import training_prior
from uncertain_age.age.speech import weights_of
from uncertain_age.age.stored import StoredModel
from uncertain_age.errors import InputError
from uncertain_age.kaldi.archives import count_rows
from uncertain_age.kaldi.datadir import Utterance, read_data_dir
from uncertain_age.storage.bundle import DESCRIPTION, WEIGHTS, save_bundle
from uncertain_age.storage.files import locked, read_json, write_bytes, write_json
from uncertain_age.storage.stamps import Stamp, digest, file_state

if TYPE_CHECKING:
    from uncertain_age.training.device import Device

log = logging.getLogger(__name__)

Weights = dict[str, np.ndarray]
Notes = dict[str, Any]
FEWEST_SPEAKERS = 10
HELD_OUT = "held_out.jsonl"  # an ensemble's predictions for the speakers that it left out


@dataclass(frozen=True)
class Run(ABC):
    data_dir: Path
    model_dir: Path
    precision: str
    init: StoredModel | None  # the model to fine-tune

    @property
    @abstractmethod
    def networks(self) -> list[str]:
        """Each is trained by a job of its own."""

    @abstractmethod
    def options(self) -> object:
        """Everything but the data that decides the model."""

    @abstractmethod
    def check_features(self) -> None: ...

    @abstractmethod
    def train_network(self, name: str, device: "Device") -> tuple[Weights, Notes]: ...

    @abstractmethod
    def describe(self, notes: dict[str, Notes], weights: Weights) -> Notes:
        """The model's description from its networks' notes. It may add to the weights."""

    @functools.cached_property
    def utterances(self) -> list[Utterance]:
        utterances = read_data_dir(self.data_dir)
        if not any(u.feats for u in utterances):
            raise InputError(f"{self.data_dir}: has no feats.scp; run steps/make_features.sh first")
        if unlabelled := [u.id for u in utterances if u.age is None]:
            raise InputError(
                f"{self.data_dir}: {len(unlabelled)} utterances, such as {unlabelled[0]}, have no "
                "age in utt2age or spk2age. Kaldi's subset, copy and split scripts leave those "
                "files out: copy them in from the original directory (surplus lines do no harm)"
            )
        if uses_vad(utterances):
            for u in utterances:
                if u.feats and not u.vad:
                    raise InputError(f"{self.data_dir / 'vad.scp'}: lacks {u.id}")
        return utterances

    def check(self) -> None:
        """Fail now, rather than in every job or after them."""
        speakers = {u.speaker for u in self.utterances}
        if len(speakers) < FEWEST_SPEAKERS:
            raise InputError(
                f"{self.data_dir}: has {len(speakers)} speakers, but training needs at least "
                f"{FEWEST_SPEAKERS}, because σ is fitted on unseen ones"
            )
        self.check_features()
        if self.init and (known := sorted(speakers & self.init.speakers)):
            raise InputError(
                f"{self.data_dir}: {self.init.folder} has heard {len(known)} of these speakers, "
                f"such as {known[0]}, so σ would come out too small. Leave them out, or rename "
                "them if they are other people"
            )

    @functools.cached_property
    def identity(self) -> str:
        inputs = [(u.id, u.speaker, u.age, u.corpus, u.feats, u.vad) for u in self.utterances]
        options = self.options(), self.precision, self.init and self.init.checksum
        return digest(inputs, archive_states(self.utterances), options)

    def file(self, network: str, ending: str) -> Path:
        return self.model_dir / "work" / f"{network}.{ending}"

    def network_stamp(self, network: str) -> Stamp:
        return Stamp(self.model_dir / "work", network, self.identity)

    @property
    def stamp(self) -> Stamp:
        return Stamp(self.model_dir, "train", self.identity)

    def unfinished(self) -> list[str]:
        if self.stamp.is_current():
            return []
        return [name for name in self.networks if not self.network_stamp(name).is_current()]

    def _lock(self, network: str) -> AbstractContextManager[None]:
        """A job that outlived its killed launcher may still be at work here."""
        return locked(self.model_dir / "work", f"{network}.lock")

    def train(self, name: str, device: "Device") -> None:
        """Train one network, from its checkpoint if there is one."""
        with self._lock(name):
            if name not in self.unfinished():
                return
            log.info("training %s of %s", name, self.model_dir)
            weights, notes = self.train_network(name, device)
            outputs = self.file(name, "safetensors"), self.file(name, "json")
            self.network_stamp(name).clear()
            write_bytes(outputs[0], safetensors.numpy.save(weights))
            write_json(outputs[1], notes)
            self.network_stamp(name).write(outputs, sealed=True)
            self.file(name, "checkpoint").unlink()

    def assemble(self) -> None:
        """Write the model folder from its finished networks."""
        notes, weights = {}, Weights()
        for name in self.networks:
            with self._lock(name):
                if not self.network_stamp(name).is_current():
                    raise InputError(
                        f"{self.model_dir}: another run has replaced {name}; run again"
                    )
                notes[name] = read_json(self.file(name, "json"))
                own = safetensors.numpy.load_file(self.file(name, "safetensors"))
                weights |= {f"{name}.{key}": array for key, array in own.items()}
                self.file(name, "checkpoint").unlink(missing_ok=True)
        # The description goes first and comes last, so a mix of two models never opens.
        self.stamp.clear(DESCRIPTION, HELD_OUT)
        save_bundle(self.model_dir, self.describe(notes, weights), weights)
        self.stamp.write([self.model_dir / DESCRIPTION, self.model_dir / WEIGHTS], sealed=True)

    def data_summary(self, validation_speakers: set[str]) -> Notes:
        ages = [u.age for u in self.utterances if u.age]
        speakers = {u.speaker for u in self.utterances} | (
            self.init.speakers if self.init else set()
        )
        midpoints = np.array([age.midpoint for age in ages])
        return {
            "utterances": len(self.utterances),
            "corpora": sorted({u.corpus for u in self.utterances} - {""}),
            "started_from": self.init and self.init.name,
            "youngest": min(age.low for age in ages),
            "oldest": max(age.high for age in ages),
            "age_prior": training_prior(midpoints, weights_of(self.utterances)),
            "training_speakers": sorted(speakers - validation_speakers),
            "validation_speakers": sorted(validation_speakers),
        }


def uses_vad(utterances: list[Utterance]) -> bool:
    first = next(u.feats for u in utterances if u.feats)
    return any(u.vad for u in utterances) and count_rows(first) is not None


def archive_states(utterances: list[Utterance]) -> dict[str, tuple[int, int] | None]:
    files = {location.file for u in utterances for location in (u.feats, u.vad) if location}
    return {file: file_state(file) for file in sorted(files)}
