"""Scoring a data directory with a model, or each fold's test set with that fold's model."""

import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from uncertain_age.age.evaluation import Case, evaluate
from uncertain_age.age.forecast import Forecast
from uncertain_age.age.parts import Part, TestSet
from uncertain_age.age.result import Result
from uncertain_age.corpora.folds import fold_dirs
from uncertain_age.errors import InputError
from uncertain_age.features.store import split
from uncertain_age.storage.files import read_jsonl, write_json, write_jsonl
from uncertain_age.storage.stamps import Stamp, digest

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

    @functools.cached_property
    def stamp(self) -> Stamp:
        inputs = [(test.utterances, test.inputs(test.utterances)) for test in self.tests]
        return Stamp(self.out_dir, "score", digest(inputs, self.level))

    def parts(self, jobs: int) -> list[Part]:
        count = -(-jobs // len(self.tests))
        return [
            Part(t, own, self.out_dir) for t in self.tests for own in split(t.utterances, count)
        ]

    def withdraw(self) -> None:
        """Predictions go first and come last: where they are, so are their own metrics."""
        self.stamp.clear(PREDICTIONS, REPORT, FIGURE, METRICS)

    def collect(self, parts: Sequence[Part]) -> dict[str, str | None]:
        """Write the predictions, and metrics if there are labels. Return the errors by id."""
        results, cases = [], []
        for part in parts:
            for result, case in self._results(part):
                results.append(result)
                cases += [case] if case else []
        results.sort(key=lambda result: result.id)
        outputs = [self.out_dir / PREDICTIONS]
        if cases:
            metrics = self._context(results) | evaluate(cases, self.level, self.seen_speakers())
            outputs.append(self.out_dir / METRICS)
            write_json(outputs[1], metrics)
        write_jsonl(outputs[0], (result.to_dict() for result in results))
        errors = {result.id: result.message for result in results if result.status == "error"}
        failed = errors.keys() - self.excused()
        # A part with failures is not kept, so that a rerun tries it again.
        kept = {part.path for part in parts if not any(u.id in failed for u in part.utterances)}
        for stale in set((self.out_dir / "work").glob("*part-*")) - kept:
            stale.unlink(missing_ok=True)
        if not failed:
            self.stamp.write(outputs, sealed=True)
        return {key: message for key, message in errors.items() if key in failed}

    def _results(self, part: Part) -> Iterator[tuple[Result, Case | None]]:
        rows, model = {row["id"]: row for row in read_jsonl(part.path)}, part.test.model
        for u in part.utterances:
            row, path, case = rows[u.id], u.source.locate()[0] if u.source else None, None
            parameters, estimates = row.pop("forecast", None), row.pop("estimates", None)
            result = Result(**row, path=path, level=self.level, model=model.name, speaker=u.speaker)
            if parameters:
                result = result.estimated(forecast := Forecast(*parameters), model.scores)
                if u.age:
                    tau = model.description["calibration"]["tau"]
                    case = Case(u, result.speech_seconds, estimates, forecast, model.scores, tau)
            yield result, case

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

    def _context(self, results: Sequence[Result]) -> dict[str, Any]:
        descriptions = [test.model.description for test in self.tests]
        fitted = [d["calibration"] for d in descriptions]
        return {
            "system": descriptions[0]["name"],
            "kind": self.tests[0].model.kind,
            "folds": len(self.tests),
            "epochs": (descriptions[0].get("ensemble") or descriptions[0]["training"])["epochs"],
            "trained_on": sorted({name for d in descriptions for name in d["data"]["corpora"]}),
            "statuses": dict(Counter(sorted(result.status for result in results))),
            "unlabelled": sum(u.age is None for test in self.tests for u in test.utterances),
            "fitted": {  # the mean over folds
                name: float(np.mean([own[name] for own in fitted]))
                for name, value in fitted[0].items()
                if not isinstance(value, list)
            },
        }
