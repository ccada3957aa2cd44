"""Scoring a data directory with a model, or each fold's test set with that fold's model."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from uncertain_age.age.evaluation import Case, evaluate
from uncertain_age.age.forecast import Forecast
from uncertain_age.age.parts import Part, TestSet
from uncertain_age.age.result import Result
from uncertain_age.age.runs import archive_states
from uncertain_age.corpora.folds import fold_dirs
from uncertain_age.errors import InputError
from uncertain_age.kaldi.datadir import Utterance
from uncertain_age.screening.bundled import BUNDLED, SCREENING
from uncertain_age.storage.bundle import bundle_checksum
from uncertain_age.storage.files import read_jsonl, write_json, write_jsonl
from uncertain_age.storage.stamps import Stamp, digest

log = logging.getLogger(__name__)

PREDICTIONS, METRICS = "predictions.jsonl", "metrics.json"
REPORT, FIGURE = "report.html", "mae_tau.svg"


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
        for test in self.tests:
            test.model.check_level(level)
        inputs = [(t.utterances, _inputs(t, t.utterances)) for t in self.tests]
        self.stamp = Stamp(out_dir, "score", digest(inputs, level))

    def parts(self, jobs: int) -> list[Part]:
        parts = []
        for test in self.tests:
            count = min(-(-jobs // len(self.tests)), len(test.utterances))
            for own in (test.utterances[n::count] for n in range(count)):
                name = _inputs(test, own)
                parts.append(Part(test, own, self.out_dir / "work" / f"part-{name}.jsonl"))
        return parts

    def collect(self, parts: Sequence[Part]) -> None:
        """Write the predictions and, if any have labels, the metrics."""
        predictions, cases = [], []
        for part in parts:
            rows, model = {row["id"]: row for row in read_jsonl(part.path)}, part.test.model
            for u in part.utterances:
                row, path = rows[u.id], u.source.locate()[0] if u.source else None
                parameters, estimates = row.pop("forecast", None), row.pop("estimates", None)
                result = Result(
                    **row, path=path, level=self.level, model=model.name, speaker=u.speaker
                )
                if parameters:
                    result = result.estimated(forecast := Forecast(*parameters), model.scores)
                    if u.age:
                        seconds, tau = (
                            result.speech_seconds,
                            model.description["calibration"]["tau"],
                        )
                        cases.append(Case(u, seconds, estimates, forecast, model.scores, tau))
                predictions.append(result.to_dict())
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
        for stale in set((self.out_dir / "work").glob("part-*")) - kept:
            stale.unlink()
        if not failed:
            self.stamp.write(self.out_dir / n for n in (PREDICTIONS, METRICS)[: 1 + bool(cases)])

    def excused(self) -> set[str]:
        """Utterances whose bad audio the user has already chosen to skip."""
        return {u.id for test in self.tests for u in test.utterances if u.error}

    def seen_speakers(self) -> list[str]:
        """Test speakers that their model was trained or calibrated on."""
        seen = set()
        for test in self.tests:
            known = test.model.speakers | test.model.calibration_speakers
            seen |= known & {u.speaker for u in test.utterances}
        return sorted(seen)

    def _context(self, predictions: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        descriptions = [test.model.description for test in self.tests]
        fitted = [d["calibration"] for d in descriptions]
        statuses = [prediction["status"] for prediction in predictions]
        return {
            "system": descriptions[0]["name"],
            "kind": self.tests[0].model.kind,
            "folds": len(self.tests),
            "epochs": (descriptions[0].get("ensemble") or descriptions[0]["training"])["epochs"],
            "trained_on": sorted({name for d in descriptions for name in d["data"]["corpora"]}),
            "statuses": {status: statuses.count(status) for status in sorted(set(statuses))},
            "unlabelled": sum(u.age is None for test in self.tests for u in test.utterances),
            "fitted": {  # the mean over folds
                name: float(np.mean([own[name] for own in fitted]))
                for name, value in fitted[0].items()
                if not isinstance(value, list)
            },
        }


def _inputs(test: TestSet, utterances: list[Utterance]) -> str:
    """A digest of all that these utterances' estimates depend on."""
    if test.model.kind == "paper":
        inputs = [(u.id, u.feats, u.vad, u.error) for u in utterances]
        return digest(test.model.checksum, inputs, archive_states(utterances))
    audio = [(u.id, u.source, u.segment, u.source and u.source.state()) for u in utterances]
    return digest(test.model.checksum, audio, [bundle_checksum(BUNDLED / n) for n in SCREENING])
