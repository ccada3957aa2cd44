"""A scoring job: one model's estimates for some utterances, kept in a file."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from uncertain_age.age.requests import Settings, requests_of
from uncertain_age.age.runs import archive_states
from uncertain_age.age.speech import read_voiced
from uncertain_age.age.stored import StoredModel
from uncertain_age.age.variants import CONSTANT, CONTROL, REPORTED, sigma_by_age
from uncertain_age.errors import InputError
from uncertain_age.kaldi.archives import count_rows
from uncertain_age.kaldi.datadir import Utterance, read_data_dir
from uncertain_age.screening.bundled import BUNDLED, SCREENING
from uncertain_age.storage.bundle import bundle_checksum
from uncertain_age.storage.files import read_jsonl, write_jsonl
from uncertain_age.storage.stamps import digest

Row = dict[str, Any]  # fields of a Result; with an estimate, `forecast` and `estimates` too


@dataclass(frozen=True)
class TestSet:
    model: StoredModel
    data_dir: Path
    utterances: list[Utterance]

    @classmethod
    def of(cls, model_dir: Path, data_dir: Path) -> "TestSet":
        model, utterances = StoredModel.open(model_dir), read_data_dir(data_dir)
        if model.kind != "paper":  # it hears the audio, exactly as `predict` does
            if not any(u.source for u in utterances):
                raise InputError(f"{data_dir}: has no wav.scp, and this model takes audio")
            utterances = [replace(u, feats=None, vad=None) for u in utterances]
        elif not model.description["uses_vad"]:  # it was trained on every frame
            utterances = [replace(u, vad=None) for u in utterances]
        return cls(model, data_dir, utterances)

    def inputs(self, utterances: list[Utterance]) -> str:
        """A digest of all that these utterances' estimates depend on."""
        if self.model.kind == "paper":
            inputs = [(u.id, u.feats, u.vad, u.error) for u in utterances]
            return digest(self.model.checksum, inputs, archive_states(utterances))
        audio = [(u.id, u.source, u.segment, u.source and u.source.state()) for u in utterances]
        return digest(self.model.checksum, audio, [bundle_checksum(BUNDLED / n) for n in SCREENING])


@dataclass(frozen=True)
class Part:
    test: TestSet
    utterances: list[Utterance]
    out_dir: Path

    @functools.cached_property
    def path(self) -> Path:
        return self.out_dir / "work" / f"part-{self.test.inputs(self.utterances)}.jsonl"

    def is_done(self) -> bool:
        try:
            return {row["id"] for row in read_jsonl(self.path)} >= {u.id for u in self.utterances}
        except (FileNotFoundError, InputError, LookupError, TypeError):
            return False

    def compute(self, device: str) -> None:
        rows = self._from_features if self.test.model.kind == "paper" else self._from_audio
        write_jsonl(self.path, rows(device))

    def _from_audio(self, device: str) -> Iterator[Row]:
        from uncertain_age.age.predictor import Model

        model, settings = Model(self.test.model.folder, device), Settings(level=0.5)
        fitted = model.stored.description["calibration"]
        for request in requests_of(self.utterances):
            for found in model.hear(request, settings, one_each=True):
                result = model.conclude(found, settings)
                kept = ("id", "channel", "status", "speech_seconds", "unfamiliar", "message")
                row = {name: getattr(result, name) for name in kept}
                if forecast := result.forecast:
                    age, sigma = forecast.estimate()
                    row["forecast"] = forecast.centre, forecast.scale, forecast.shape
                    row["estimates"] = {
                        CONSTANT: (age, fitted["homo_val_sigma"]),
                        CONTROL: (age, sigma_by_age(age, fitted["sigma_by_age"])),
                        REPORTED: (age, sigma),
                    }
                yield row

    def _from_features(self, device: str) -> Iterator[Row]:
        from uncertain_age.age.paper.inference import in_groups
        from uncertain_age.age.paper.model import AgeModel
        from uncertain_age.training.device import Device, tune_process

        tune_process()
        stored, rows = self.test.model, dict[str, Row]()
        model = AgeModel.load(stored.folder, Device.choose(device).torch_device)
        features = stored.description["features"]
        shift = features["mfcc"]["frame_shift"] / 1000 if features else 0.01

        def voiced() -> Iterator[tuple[str, np.ndarray]]:
            for u in self.utterances:
                channel = u.source.channel(u.segment) if u.source else None
                row = rows[u.id] = {"id": u.id, "channel": None if channel is None else channel + 1}
                try:
                    matrix = read_voiced(u, model.width)
                except (InputError, OSError) as error:
                    row |= {"status": "error", "message": str(error)}
                    continue
                if u.feats and count_rows(u.feats) is not None:  # an embedding hides its duration
                    row["speech_seconds"] = round(len(matrix) * shift, 2)
                if len(matrix):
                    yield u.id, matrix
                else:
                    row |= {"status": "no_speech", "message": "no frame is voiced"}

        for keys, matrices in in_groups(voiced()):
            for key, estimates in zip(keys, model.estimate(matrices), strict=True):
                age, sigma = estimates[REPORTED]
                estimates[REPORTED] = age, sigma * stored.scale
                rows[key] |= {"forecast": estimates[REPORTED], "estimates": estimates}
        yield from rows.values()
