"""A fitted monitor, its scores, and its folder."""

import dataclasses
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from uncertain_age.errors import InputError
from uncertain_age.monitor.posteriors import Format, Raw, plain_measures
from uncertain_age.monitor.predictor import Predictor, Spread, as_table
from uncertain_age.monitor.reference import MEASURES, Output, Reference
from uncertain_age.storage.bundle import DESCRIPTION, read_description, read_weights, save_bundle
from uncertain_age.uncertainty.aggregate import pooled_sigma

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
        return self._score(Output(self.format.probabilities(posteriors), hidden), level)

    def windows(
        self,
        posteriors: Raw,
        seconds: float,
        hop: float | None = None,
        hidden: np.ndarray | None = None,
        level: float = 0.9,
    ) -> Iterator[tuple[float, float, Score]]:
        """Start, end and score of sliding windows. The last one ends with the utterance."""
        output, shift = (
            Output(self.format.probabilities(posteriors), hidden),
            self.format.frame_shift,
        )
        frames = len(output.posteriors)
        size, step = (max(round(s / shift), 1) for s in (seconds, hop or seconds / 2))
        for start in (*range(0, frames - size, step), max(frames - size, 0)):
            end = min(start + size, frames)
            yield (
                round(start * shift, 6),
                round(end * shift, 6),
                self._score(output[start:end], level),
            )

    def reach(self, level: float) -> float:
        """In σ. Raises InputError if too few speakers were fitted on for this level."""
        if not 0 < level < 1:
            raise InputError(f"the level must lie between 0 and 1, not {level}")
        if level not in self._reaches:
            self._reaches[level] = self.predictor.reach(level) if self.predictor else math.nan
        return self._reaches[level]

    def _score(self, output: Output, level: float) -> Score:
        found = self.reference.compare(output)
        measures = plain_measures(output.posteriors, self.format.frame_shift) | found
        if not found["speech_seconds"]:  # all wrong if anyone spoke, and all right if not
            return self.verdict("no_speech", 0, None, level, False, None, None, measures)
        table = as_table([found])
        scores, accuracy, sigma = self.spread.standardise(table), 0.0, None
        if self.predictor:
            accuracy, sigma = (float(a[0]) for a in self.predictor.predict(scores, table[:, 0]))
        drift, merit = float(self.spread.drift(scores)[0]), float(self.spread.merit(scores)[0])
        strange = drift > self.spread.limit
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
        arrays = to_arrays({name: getattr(self, name) for name in _PARTS})
        description = {
            "kind": "monitor",
            "unit": self.unit,
            "measures": list(MEASURES),
            "fitted_on": self.summary,
            "posteriors": dataclasses.asdict(self.format),
        }
        save_bundle(Path(folder), description, arrays)

    @classmethod
    def load(cls, folder: str | Path) -> "Monitor":
        description = read_description(folder := Path(folder))
        if description.get("kind") != "monitor":
            raise InputError(f"{folder}: not a monitor; make one with `uncertain-age monitor fit`")
        arrays = read_weights(folder)
        try:
            stored = description["posteriors"]
            monitor = cls(
                Format(**stored | {"class_map": tuple(stored["class_map"] or ()) or None}),
                **from_arrays(arrays, _PARTS),
                unit=description["unit"],
                summary=description["fitted_on"],
            )
            monitor._check(description["measures"])
        except (KeyError, TypeError, ValueError, InputError) as error:
            raise InputError(f"{folder / DESCRIPTION}: damaged monitor: {error!r}") from None
        return monitor

    def _check(self, measures: list[str]) -> None:
        form = self.format
        classes = max(form.class_map) + 1 if form.class_map else form.columns
        if (
            measures != list(MEASURES)
            or self.unit not in (UNITS if self.predictor else (None,))
            or (classes, form.frame_shift)
            != (len(self.reference.silent), self.reference.frame_shift)
        ):
            raise ValueError("its measures, unit or posteriors do not match its weights")


def to_arrays(parts: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """The fields of dataclasses as `part.field`, leaving out whatever is None."""
    return {
        f"{name}.{key}": np.array(value, order="C")
        for name, part in parts.items()
        for key, value in (vars(part) if part else {}).items()
        if value is not None
    }


def from_arrays(arrays: Mapping[str, np.ndarray], kinds: Mapping[str, Any]) -> dict[str, Any]:
    parts: dict[str, dict[str, Any]] = {}
    for key, array in arrays.items():
        name, _, member = key.partition(".")
        parts.setdefault(name, {})[member] = array if array.ndim else array.item()
    return {name: kinds[name](**members) for name, members in parts.items()}


class Pooled:
    """The mean accuracy of several utterances, such as one speaker's, in constant memory."""

    def __init__(self, monitor: Monitor, level: float = 0.9) -> None:
        self._monitor, self._level = monitor, level
        self._count = self._spoken = self._unfamiliar = 0
        self._known = np.zeros(4)  # count, and the sums of accuracy, σ² and σ
        self._accuracy = self._drift = self._merit = self._seconds = 0.0

    def add(self, score: Score) -> None:
        self._count += 1
        self._unfamiliar += score.unfamiliar
        self._accuracy += score.predicted_accuracy or 0
        if score.drift is not None and score.merit is not None:
            self._spoken += 1
            self._drift += score.drift
            self._merit += score.merit
            self._seconds += score.measures["speech_seconds"]
        if score.sigma is not None:
            self._known += (1, score.predicted_accuracy or 0, score.sigma**2, score.sigma)

    def score(self) -> Score:
        """Utterances without an interval of their own may have any accuracy from 0 to 1."""
        known, accuracy, squares, sigmas = self._known.tolist()
        sigma = None
        if known and (predictor := self._monitor.predictor):
            sigma = float(pooled_sigma(squares, sigmas**2, predictor.rho)) / known
        spoken, count = self._spoken, self._count
        drift, merit = (total / spoken if spoken else None for total in (self._drift, self._merit))
        counts = {"utterances": count, "speech_seconds": round(self._seconds, 6)}
        score = self._monitor.verdict(
            *("ok" if spoken else "no_speech", accuracy / (known or 1), sigma, self._level),
            *(False, drift, merit, counts | {"unfamiliar_utterances": self._unfamiliar}),
        )
        score = dataclasses.replace(score, unfamiliar=2 * self._unfamiliar > count)
        if score.lower is None or score.upper is None:
            return score
        return dataclasses.replace(
            score,
            predicted_accuracy=self._accuracy / count,
            lower=score.lower * known / count,
            upper=(score.upper * known + count - known) / count,
        )
