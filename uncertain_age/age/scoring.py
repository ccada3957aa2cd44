"""Scoring a data directory with a model, or each fold's test set with that fold's model."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from uncertain_age.age.evaluation import Case, evaluate
from uncertain_age.age.runs import archive_states
from uncertain_age.age.speech import read_voiced
from uncertain_age.age.variants import REPORTED
from uncertain_age.corpora.folds import fold_dirs
from uncertain_age.errors import InputError
from uncertain_age.kaldi.archives import count_rows
from uncertain_age.kaldi.datadir import Utterance, read_data_dir
from uncertain_age.kaldi.labels import OLDEST
from uncertain_age.storage.bundle import bundle_checksum, read_description
from uncertain_age.storage.files import read_jsonl, write_json, write_jsonl
from uncertain_age.storage.stamps import Stamp, digest
from uncertain_age.uncertainty.metrics import half_width

if TYPE_CHECKING:
    import torch

log = logging.getLogger(__name__)

PREDICTIONS, METRICS = "predictions.jsonl", "metrics.json"
REPORT, FIGURE = "report.html", "mae_tau.svg"


@dataclass(frozen=True)
class TestSet:
    model_dir: Path
    data_dir: Path
    description: Mapping[str, Any]
    checksum: str
    utterances: list[Utterance]

    @classmethod
    def of(cls, model_dir: Path, data_dir: Path) -> "TestSet":
        description, checksum = read_description(model_dir), bundle_checksum(model_dir)
        utterances = read_data_dir(data_dir)
        if not description["uses_vad"]:  # it was trained on every frame
            utterances = [replace(u, vad=None) for u in utterances]
        return cls(model_dir, data_dir, description, checksum, utterances)


@dataclass(frozen=True)
class Part:
    """One job's utterances, and the file for what the networks make of them."""

    test: TestSet
    utterances: list[Utterance]
    path: Path

    def is_done(self) -> bool:
        return self.path.is_file()

    def compute(self, device: "torch.device") -> None:
        from uncertain_age.age.inference import in_groups
        from uncertain_age.age.model import AgeModel

        model = AgeModel.load(self.test.model_dir, device)
        results: dict[str, dict[str, Any]] = {}

        def voiced() -> Iterator[tuple[str, np.ndarray]]:
            for u in self.utterances:
                try:
                    matrix = read_voiced(u, model.width)
                except (InputError, OSError) as error:
                    results[u.id] = {"id": u.id, "error": str(error)}
                    continue
                results[u.id] = {"id": u.id}
                if u.feats and count_rows(u.feats) is not None:  # an embedding hides its duration
                    results[u.id]["frames"] = len(matrix)
                if len(matrix):
                    yield u.id, matrix

        for keys, matrices in in_groups(voiced()):
            for key, estimates in zip(keys, model.estimate(matrices), strict=True):
                results[key]["estimates"] = estimates
        write_jsonl(self.path, results.values())


class Scoring:
    def __init__(self, model_dir: Path, data_dir: Path, out_dir: Path, level: float) -> None:
        models, tests = fold_dirs(model_dir), fold_dirs(data_dir, "test")
        if len(models) != len(tests):
            raise InputError(
                f"{model_dir} holds {len(models)} model(s), but {data_dir} {len(tests)} test "
                f"set(s); name one of each, such as {models[0]} and {tests[0]}"
            )
        self.tests = [TestSet.of(model, test) for model, test in zip(models, tests, strict=True)]
        self.out_dir, self.level = out_dir, level
        inputs = [(t.checksum, t.utterances, archive_states(t.utterances)) for t in self.tests]
        self.stamp = Stamp(out_dir, "score", digest(inputs, level))

    def parts(self, jobs: int) -> list[Part]:
        parts = []
        for test in self.tests:
            count = min(-(-jobs // len(self.tests)), len(test.utterances))
            for own in (test.utterances[n::count] for n in range(count)):
                inputs = [(u.id, u.feats, u.vad, u.error) for u in own]
                name = digest(test.checksum, inputs, archive_states(own))
                parts.append(Part(test, own, self.out_dir / "work" / f"part-{name}.jsonl"))
        return parts

    def collect(self, parts: Sequence[Part]) -> None:
        """Write the predictions and, if any have labels, the metrics."""
        predictions, cases = [], []
        for part in parts:
            results = {result["id"]: result for result in read_jsonl(part.path)}
            for u in part.utterances:
                predictions.append(prediction := self._prediction(part.test, u, results[u.id]))
                if u.age and prediction["status"] == "ok":
                    estimates, fitted = (
                        results[u.id]["estimates"],
                        part.test.description["calibration"],
                    )
                    cases.append(Case(u, prediction["speech_seconds"], estimates, fitted["tau"]))
        self.stamp.clear()
        for name in (METRICS, REPORT, FIGURE):
            (self.out_dir / name).unlink(missing_ok=True)
        write_jsonl(self.out_dir / PREDICTIONS, sorted(predictions, key=lambda p: p["id"]))
        if cases:
            metrics = self._context(predictions) | evaluate(cases, self.level, self.seen_speakers())
            write_json(self.out_dir / METRICS, metrics)
        failed = {p["id"] for p in predictions if p["status"] == "error"}
        failed -= self.excused()
        # A part with failures is not kept, so that a rerun tries it again.
        kept = {part.path for part in parts if not any(u.id in failed for u in part.utterances)}
        for path in set((self.out_dir / "work").glob("part-*")) - kept:
            path.unlink()
        if not failed:
            self.stamp.write(self.out_dir / n for n in (PREDICTIONS, METRICS)[: 1 + bool(cases)])

    def excused(self) -> set[str]:
        """Utterances whose bad audio the user has already chosen to skip."""
        return {u.id for test in self.tests for u in test.utterances if u.error}

    def seen_speakers(self) -> list[str]:
        """Test speakers that their model was trained or calibrated on."""
        seen = set()
        for test in self.tests:
            data = test.description["data"]
            known = {*data["training_speakers"], *data["validation_speakers"]}
            seen |= known & {u.speaker for u in test.utterances}
        return sorted(seen)

    def _prediction(self, test: TestSet, u: Utterance, result: Mapping[str, Any]) -> dict[str, Any]:
        path, channel = (
            (u.source.locate()[0], u.source.channel(u.segment)) if u.source else (None, None)
        )
        features = test.description["features"]
        shift = features["mfcc"]["frame_shift"] / 1000 if features else 0.01
        prediction: dict[str, Any] = {
            "id": u.id,
            "path": path,
            "channel": None if channel is None else channel + 1,
            "status": "ok",
            **dict.fromkeys(("age", "sigma", "lower", "upper")),
            "level": self.level,
            "speech_seconds": round(result["frames"] * shift, 2) if "frames" in result else None,
            "unfamiliar": None,
            "model": f"{test.description['name']}@{test.checksum[:12]}",
            "message": None,
        }
        if "error" in result:
            return prediction | {"status": "error", "message": result["error"]}
        if "estimates" not in result:
            return prediction | {"status": "no_speech", "message": "no frame is voiced"}
        age, sigma = result["estimates"][REPORTED]
        reach = half_width(self.level) * sigma
        years = np.clip([age, age - reach, age + reach], 0, OLDEST).round(2).tolist()
        return prediction | dict(
            zip(("age", "lower", "upper"), years, strict=True), sigma=round(sigma, 3)
        )

    def _context(self, predictions: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        descriptions = [test.description for test in self.tests]
        fitted = [d["calibration"] for d in descriptions]
        statuses = [prediction["status"] for prediction in predictions]
        return {
            "system": descriptions[0]["name"],
            "folds": len(self.tests),
            "epochs": descriptions[0]["training"]["epochs"],
            "trained_on": sorted({name for d in descriptions for name in d["data"]["corpora"]}),
            "statuses": {status: statuses.count(status) for status in sorted(set(statuses))},
            "unlabelled": sum(u.age is None for test in self.tests for u in test.utterances),
            "fitted": {  # the mean over folds
                name: float(np.mean([own[name] for own in fitted]))
                for name, value in fitted[0].items()
                if not isinstance(value, list)
            },
        }
