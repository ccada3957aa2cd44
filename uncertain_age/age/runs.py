"""A training run's folder: what has to be done, and putting the finished model together.

It needs no torch, so that a finished run is recognised at once.
"""

import functools
from dataclasses import asdict, dataclass
from pathlib import Path

import safetensors.numpy

from uncertain_age.age.system import System
from uncertain_age.corpora.folds import deal_folds
from uncertain_age.errors import InputError
from uncertain_age.features.store import recorded_options
from uncertain_age.kaldi.archives import count_rows
from uncertain_age.kaldi.datadir import Utterance, read_data_dir
from uncertain_age.storage.bundle import DESCRIPTION, WEIGHTS, save_bundle
from uncertain_age.storage.files import read_json
from uncertain_age.storage.stamps import Stamp, digest, file_state

NETWORKS = ("hetero", "homo")
_FEWEST_VALIDATION_SPEAKERS = 5


@dataclass(frozen=True)
class Run:
    data_dir: Path
    model_dir: Path
    system: System
    precision: str = "auto"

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
        if _uses_vad(utterances):
            for u in utterances:
                if u.feats and not u.vad:
                    raise InputError(f"{self.data_dir / 'vad.scp'}: lacks {u.id}")
        return utterances

    def split(self) -> tuple[list[Utterance], list[Utterance]]:
        """Training and validation utterances, of different speakers."""
        options, speakers = self.system.training, len({u.speaker for u in self.utterances})
        if speakers < 2 * _FEWEST_VALIDATION_SPEAKERS:
            raise InputError(
                f"{self.data_dir}: has {speakers} speakers, but training needs at least "
                f"{2 * _FEWEST_VALIDATION_SPEAKERS}, because σ is fitted on unseen ones"
            )
        parts = min(round(1 / options.validation_share), speakers // _FEWEST_VALIDATION_SPEAKERS)
        return deal_folds(self.utterances, parts, options.seed)[0]

    @functools.cached_property
    def identity(self) -> str:
        inputs = [(u.id, u.speaker, u.age, u.corpus, u.feats, u.vad) for u in self.utterances]
        options = asdict(self.system.network), asdict(self.system.training), self.precision
        return digest(inputs, archive_states(self.utterances), options)

    def file(self, network: str, ending: str) -> Path:
        return self.model_dir / "work" / f"{network}.{ending}"

    def network_stamp(self, network: str) -> Stamp:
        return Stamp(self.model_dir / "work", network, self.identity)

    @property
    def stamp(self) -> Stamp:
        return Stamp(self.model_dir, "train", self.identity)

    def is_done(self, network: str) -> bool:
        return self.stamp.is_current() or self.network_stamp(network).is_current()

    def assemble(self) -> None:
        """Write the model folder from its two finished networks."""
        notes = {name: read_json(self.file(name, "json")) for name in NETWORKS}
        weights = {
            f"{name}.{key}": array
            for name in NETWORKS
            for key, array in safetensors.numpy.load_file(self.file(name, "safetensors")).items()
        }
        features = recorded_options(self.utterances)
        train, valid = self.split()
        ages = [u.age for u in self.utterances if u.age]
        description = {
            "name": self.system.name,
            "features": features.to_dict() if features else None,
            "feature_dimension": notes["hetero"]["feature_dimension"],
            "uses_vad": _uses_vad(self.utterances),
            "network": asdict(self.system.network),
            "training": asdict(self.system.training),
            "age_scale": notes["hetero"]["age_scale"],
            "calibration": notes["hetero"]["calibration"] | notes["homo"]["calibration"],
            "history": {name: notes[name]["history"] for name in NETWORKS},
            "data": {
                "utterances": len(self.utterances),
                "corpora": sorted({u.corpus for u in self.utterances} - {""}),
                "youngest": min(age.low for age in ages),
                "oldest": max(age.high for age in ages),
                "training_speakers": sorted({u.speaker for u in train}),
                "validation_speakers": sorted({u.speaker for u in valid}),
            },
        }
        self.stamp.clear()
        save_bundle(self.model_dir, description, weights)
        self.stamp.write([self.model_dir / DESCRIPTION, self.model_dir / WEIGHTS])


def _uses_vad(utterances: list[Utterance]) -> bool:
    first = next(u.feats for u in utterances if u.feats)
    return any(u.vad for u in utterances) and count_rows(first) is not None


def archive_states(utterances: list[Utterance]) -> dict[str, tuple[int, int] | None]:
    files = {location.file for u in utterances for location in (u.feats, u.vad) if location}
    return {file: file_state(file) for file in sorted(files)}
