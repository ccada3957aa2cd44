"""A fitted monitor and its scores."""

import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from uncertain_age.errors import InputError
from uncertain_age.monitor import stored
from uncertain_age.monitor.posteriors import Format, Raw, plain_measures, precision
from uncertain_age.monitor.predictor import Predictor, Spread, as_table
from uncertain_age.monitor.reference import MEASURES, Output, Reference
from uncertain_age.storage.bundle import opening, read_description, read_weights, save_bundle
from uncertain_age.threads import one_blas_thread

UNITS = ("frame", "phone", "character", "word")
_PARTS: dict[str, Any] = {"reference": Reference, "spread": Spread, "predictor": Predictor}


@dataclass(frozen=True)
class Score:
    """Accuracies run from 0 to 1, and are None if the monitor was fitted without labels."""

    status: str  # ok, or no_speech if the recogniser put out only silence or blanks
    predicted_accuracy: float | None
    lower: float | None
    upper: float | None
    level: float
    unit: str | None
    sigma: float | None
    unfamiliar: bool  # unlike what it was fitted on; the interval is then 0 to 1
    drift: float | None  # distance from the fitted cases, about 1 or less for most of them
    merit: float | None  # for ranking: higher is better
    measures: dict[str, Any] = field(default_factory=dict)

    def as_row(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k != "measures"} | self.measures


@dataclass(frozen=True)
class Monitor:
    format: Format
    reference: Reference
    spread: Spread
    predictor: Predictor | None = None
    unit: str | None = None
    summary: dict[str, Any] = field(default_factory=dict)  # of the data it was fitted on
    _reaches: dict[float, float] = field(default_factory=dict, init=False, repr=False)

    @property
    def needs_hidden(self) -> bool:
        return self.reference.hidden_mean is not None

    def score(self, posteriors: Raw, hidden: np.ndarray | None = None, level: float = 0.9) -> Score:
        """One utterance, as (frames, classes) probabilities or log-probabilities."""
        output = Output.of(self.format.probabilities(posteriors), hidden)
        return self._score(output, self.reference.speech(output), level, self._foreign(output))

    def windows(
        self,
        posteriors: Raw,
        seconds: float,
        hop: float | None = None,
        hidden: np.ndarray | None = None,
        level: float = 0.9,
    ) -> Iterator[tuple[float, float, Score]]:
        """Start, end and score of sliding windows. The last one ends with the utterance."""
        hop = seconds / 2 if hop is None else hop
        if not (seconds > 0 and hop > 0):
            raise InputError(f"a window and its hop must be above 0 s, not {seconds} and {hop}")
        output = Output.of(self.format.probabilities(posteriors), hidden)
        speech, foreign = self.reference.speech(output), self._foreign(output)
        frames, shift = len(speech), self.format.frame_shift
        size, step = (max(round(min(s / shift, frames)), 1) for s in (seconds, hop))
        for start in (*range(0, frames - size, step), frames - size):
            span = slice(start, start + size)
            score = self._score(output[span], speech[span], level, foreign)
            yield round(start * shift, 6), round(span.stop * shift, 6), score

    def reach(self, level: float) -> float:
        """In σ. Raises InputError if too few speakers were fitted on for this level."""
        if not 0 < level < 1:
            raise InputError(f"the level must lie between 0 and 1, not {level}")
        if level not in self._reaches:
            self._reaches[level] = self.predictor.reach(level) if self.predictor else math.nan
        return self._reaches[level]

    def _foreign(self, output: Output) -> bool:
        """Pruned, where the fitted posteriors were not, or the reverse."""
        fitted = self.summary.get("precisions")  # which not every stored monitor has
        if fitted is None or (own := precision(output.posteriors)) in (None, *fitted):
            return False
        return "pruned" in (own, *fitted)

    @one_blas_thread()
    def _score(self, output: Output, speech: np.ndarray, level: float, foreign: bool) -> Score:
        found = self.reference.compare(output, speech)
        measures = plain_measures(output.posteriors, self.format.frame_shift) | found
        if not found["speech_seconds"]:  # all wrong if anyone spoke, and all right if not
            return self.verdict("no_speech", 0.0, None, level, False, None, None, measures)
        table = as_table([found])
        scores, accuracy, sigma = self.spread.standardise(table), 0.0, None
        if self.predictor:
            usual = self.spread.at_fitted_lengths(table)
            predicted = self.predictor.predict(self.spread.standardise(usual), usual[:, 0])
            accuracy, sigma = (float(values[0]) for values in predicted)
        drift, merit = float(self.spread.drift(scores)[0]), float(self.spread.merit(scores)[0])
        strange = foreign or bool(self.spread.too_brief(table)[0]) or not drift <= self.spread.limit
        return self.verdict("ok", accuracy, sigma, level, strange, drift, merit, measures)

    def verdict(
        self,
        status: str,
        accuracy: float,
        sigma: float | None,
        level: float,
        unfamiliar: bool,
        drift: float | None,
        merit: float | None,
        measures: dict[str, Any],
    ) -> Score:
        """Adds the interval, which says nothing where it cannot be trusted."""
        reach = self.reach(level)
        if not self.predictor:
            return Score(
                status, None, None, None, level, None, None, unfamiliar, drift, merit, measures
            )
        accuracy = min(max(accuracy, 0.0), 1.0)
        sigma = None if unfamiliar else sigma
        half = 1.0 if sigma is None else reach * sigma
        bounds = max(accuracy - half, 0.0), min(accuracy + half, 1.0)
        return Score(
            status, accuracy, *bounds, level, self.unit, sigma, unfamiliar, drift, merit, measures
        )

    def save(self, folder: str | Path) -> None:
        """Every fitted number goes into the weights, which the description has a checksum of."""
        stored.check_replaceable(Path(folder))
        arrays = stored.to_arrays({name: getattr(self, name) for name in _PARTS})
        description = {
            "kind": stored.KIND,
            "unit": self.unit,
            "measures": list(MEASURES),
            "fitted_on": self.summary,
            "posteriors": dataclasses.asdict(self.format),
        }
        save_bundle(Path(folder), description, arrays)

    @classmethod
    def load(cls, folder: str | Path) -> "Monitor":
        description = read_description(folder := Path(folder))
        if description.get("kind") != stored.KIND:
            raise InputError(f"{folder}: not a monitor; make one with `uncertain-age monitor fit`")
        arrays = read_weights(folder)
        with opening(folder):
            try:
                given = description["posteriors"]
                class_map = None if given["class_map"] is None else tuple(given["class_map"])
                form = Format(given["frame_shift"], class_map, given["softmax"], given["columns"])
            except InputError as error:
                raise ValueError(error) from None
            stored.check_shapes(arrays, form.classes, form.frame_shift)
            parts = stored.from_arrays(arrays, _PARTS)
            monitor = cls(
                form, **parts, unit=description["unit"], summary={**description["fitted_on"]}
            )
            if (
                description["measures"] != list(MEASURES)
                or monitor.unit not in (UNITS if monitor.predictor else (None,))
                or not set(monitor.summary.get("precisions", ())) <= {"full", "pruned"}
                or form.frame_shift != monitor.reference.frame_shift
            ):
                raise ValueError("its measures, unit or posteriors do not match its weights")
        return monitor
