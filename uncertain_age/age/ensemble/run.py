"""Training an ensemble. Each member leaves out a fold of speakers, whose errors set σ."""

import itertools
import logging
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from uncertain_age.age.ensemble.errors import ErrorModel
from uncertain_age.age.ensemble.members import Evidence, joint_reading, member_layers
from uncertain_age.age.forecast import warp
from uncertain_age.age.result import Result
from uncertain_age.age.runs import HELD_OUT, Notes, Run, Weights
from uncertain_age.age.speech import weights_of
from uncertain_age.age.system import EnsembleSystem
from uncertain_age.age.variants import fit_controls
from uncertain_age.corpora.folds import deal_folds
from uncertain_age.errors import InputError
from uncertain_age.features.store import feature_records
from uncertain_age.kaldi.datadir import Utterance
from uncertain_age.storage.files import write_jsonl
from uncertain_age.storage.stamps import file_state
from uncertain_age.uncertainty.calibration import fit_scale
from uncertain_age.uncertainty.conformal import Scores

if TYPE_CHECKING:
    from uncertain_age.training.device import Device

log = logging.getLogger(__name__)

_ALTERED_WEIGHT = 0.3  # of a degraded or shortened take, beside 1 for the utterance as it is


@dataclass(frozen=True)
class EnsembleRun(Run):
    system: EnsembleSystem
    noises: tuple[Path, ...]  # recordings to mix in, besides synthetic ones

    @property
    def networks(self) -> list[str]:
        return list(member_layers(self.system.training, pooled=False))

    def options(self) -> object:
        return asdict(self.system.training), [(p.name, file_state(p)) for p in self.noises]

    @property
    def features(self) -> Notes:
        kind = self.system.kind
        first, *others = feature_records(self.utterances).values()
        if not first or first.get("kind") != kind or any(other != first for other in others):
            raise InputError(
                f"{self.data_dir}: feats.scp does not hold the features of one {kind} system; run "
                f"steps/make_features.sh --system {self.system.name}"
            )
        return first

    def check_features(self) -> None:
        wanted = self.init.description["features"] if self.init else self.features
        if any(self.features.get(name) != wanted.get(name) for name in ("name", "layers")):
            raise InputError(f"{self.data_dir}: its encoder is not that of the model to fine-tune")
        self.split(self.networks[0])

    def fold(self, name: str) -> int:
        return self.networks.index(name) // self.system.training.members_a_fold

    def split(self, name: str) -> tuple[list[Utterance], list[Utterance]]:
        options = self.system.training
        return deal_folds(self.utterances, options.folds, options.seed)[self.fold(name)]

    def train_network(self, name: str, device: "Device") -> tuple[Weights, Notes]:
        from uncertain_age.age.ensemble.train import train_member

        return train_member(self, name, device)

    def describe(self, notes: dict[str, Notes], weights: Weights) -> Notes:
        description = {
            "name": self.system.name,
            "features": self.features,
            "ensemble": asdict(self.system.training),
            **self._cross_fit(notes),
            "history": {name: own["history"] for name, own in notes.items()},
            "data": self.data_summary(set()),
        }
        if self.system.encoder:
            from uncertain_age.age.ensemble.encoder import Encoder
            from uncertain_age.training.device import Device

            encoder = Encoder.named(
                self.features["name"], self.features["layers"], Device.choose("cpu")
            )
            description["encoder"] = encoder.config
            weights |= {f"encoder.{name}": array for name, array in encoder.weights.items()}
        return description

    def _cross_fit(self, notes: dict[str, Notes]) -> Notes:
        takes, evidence = [], []
        for _, names in itertools.groupby(self.networks, self.fold):
            for same in zip(*(notes[name]["takes"] for name in names), strict=True):
                takes.append(same[0])
                reading = joint_reading([take["reading"] for take in same])
                evidence.append(Evidence.of(reading, same[0]["seconds"]))
        by_id = {u.id: u for u in self.utterances}
        utterances = [by_id[take["id"]] for take in takes]
        truths = np.array([u.age.midpoint for u in utterances if u.age])
        plain = np.array([take["plain"] for take in takes])
        weights = weights_of(utterances) * np.where(plain, 1, _ALTERED_WEIGHT)
        errors = ErrorModel.fit(
            evidence, warp(truths), weights, len({u.speaker for u in utterances})
        )

        kept = np.flatnonzero(plain)
        own, forecasts = (
            [utterances[n] for n in kept],
            [errors.forecast(evidence[n])[0] for n in kept],
        )
        distances = np.array([f.score(truths[n]) for f, n in zip(forecasts, kept, strict=True)])
        scores = Scores.of(distances, [u.speaker for u in own], [u.corpus for u in own])
        level = min(0.9, scores.speakers / (scores.speakers + 1) - 1e-6)
        results = [
            Result(id=u.id, path=None, level=level, model="held out", speaker=u.speaker)
            .estimated(forecast, scores)
            .to_dict()
            for u, forecast in zip(own, forecasts, strict=True)
        ]
        write_jsonl(self.model_dir / HELD_OUT, results)
        ages, sigmas = np.array([forecast.estimate() for forecast in forecasts]).T
        misses, weights = ages - truths[kept], weights_of(own)
        log.info(
            "MAE is %.2f years, from the members that left a speaker out", weights @ np.abs(misses)
        )
        return {
            "errors": asdict(errors),
            "intervals": {"scale": 1.0, "scores": asdict(scores)},
            "calibration": fit_controls(misses, ages, sigmas, weights)
            | {"homo_val_sigma": fit_scale(misses, 1, weights)},
        }
