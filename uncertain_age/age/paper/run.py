"""Training the paper's system: its network, and the constant-variance baseline."""

import logging
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

from uncertain_age.age.runs import FEWEST_SPEAKERS, Notes, Run, Weights, uses_vad
from uncertain_age.age.system import PaperSystem
from uncertain_age.corpora.folds import deal_folds
from uncertain_age.errors import InputError
from uncertain_age.features.store import recorded_options
from uncertain_age.kaldi.datadir import Utterance

if TYPE_CHECKING:
    from uncertain_age.training.device import Device

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PaperRun(Run):
    system: PaperSystem

    @property
    def networks(self) -> list[str]:
        return ["hetero", "homo"]

    def options(self) -> object:
        return asdict(self.system.network), asdict(self.system.training)

    def check_features(self) -> None:
        features = recorded_options(self.utterances)
        if features and (differences := features.differences(self.system.features)):
            log.warning(
                "%s: the model will take these features, and not those of system %s: %s",
                *(self.data_dir, self.system.name, "; ".join(differences)),
            )
        if self.init and self.init.description["features"] != (features and features.to_dict()):
            raise InputError(f"{self.data_dir}: its features are not those of {self.init.folder}")

    def split(self) -> tuple[list[Utterance], list[Utterance]]:
        """Training and validation utterances, of different speakers."""
        options, speakers = self.system.training, len({u.speaker for u in self.utterances})
        parts = min(round(1 / options.validation_share), 2 * speakers // FEWEST_SPEAKERS)
        return deal_folds(self.utterances, parts, options.seed)[0]

    def train_network(self, name: str, device: "Device") -> tuple[Weights, Notes]:
        from uncertain_age.age.paper.train import train_network

        return train_network(self, name, device)

    def describe(self, notes: dict[str, Notes], weights: Weights) -> Notes:
        features = recorded_options(self.utterances)
        return {
            "name": self.system.name,
            "features": features.to_dict() if features else None,
            "feature_dimension": notes["hetero"]["feature_dimension"],
            "uses_vad": uses_vad(self.utterances),
            "network": asdict(self.system.network),
            "training": asdict(self.system.training),
            "age_scale": notes["hetero"]["age_scale"],
            "calibration": notes["hetero"]["calibration"] | notes["homo"]["calibration"],
            "history": {name: notes[name]["history"] for name in self.networks},
            "data": self.data_summary({u.speaker for u in self.split()[1]}),
        }
