"""The content of metrics.json. Speakers count equally within a corpus, and corpora equally."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from uncertain_age.age.forecast import Forecast
from uncertain_age.age.speech import weights_of
from uncertain_age.age.variants import CONSTANT, CONTROL, REPORTED
from uncertain_age.corpora.clips import APPROXIMATE
from uncertain_age.kaldi.datadir import Utterance
from uncertain_age.uncertainty.conformal import Scores, speakers_needed
from uncertain_age.uncertainty.metrics import (
    bootstrap,
    half_width,
    kept_means,
    log_likelihood,
    weighted_quantile,
)

AGE_BANDS = {
    "under 13": 13,
    "13–19": 20,
    "20–29": 30,
    "30–44": 45,
    "45–59": 60,
    "60 and over": np.inf,
}
_DURATIONS = {"under 2 s": 2, "2–5 s": 5, "5–30 s": 30, "30 s and over": np.inf}
_KEPT_SHARES = np.linspace(0.05, 1, 20)
_LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_MOST_SLICE_VALUES = 60  # a column with more is a comment or an id, not a grouping
_MOST_POINTS = 3000
_RANGES = {"under 18": (0, 18), "65 or over": (65, np.inf)}
_CHANCES = {"under 2%": 0.02, "2–10%": 0.1, "10–50%": 0.5, "50–90%": 0.9, "90% and over": np.inf}


@dataclass(frozen=True)
class Case:
    """A labelled utterance that got an estimate."""

    utterance: Utterance
    speech_seconds: float | None
    estimates: Mapping[str, Sequence[float]]  # variant -> age and σ
    forecast: Forecast  # of the reported variant
    scores: Scores | None  # behind its intervals
    tau: float  # its model's threshold
    weight: float = 1.0  # within the whole test set; it keeps this in every slice
    _bounds: dict[float, tuple[float, float]] = field(default_factory=dict, repr=False)

    def interval(self, level: float) -> tuple[float, float]:
        """Kept, since every slice asks for it again."""
        if level not in self._bounds:
            self._bounds[level] = self.forecast.interval(level, self.scores)
        return self._bounds[level]

    @cached_property
    def truth(self) -> float:
        assert self.utterance.age is not None
        return self.utterance.age.midpoint


def evaluate(cases: Sequence[Case], level: float, seen_speakers: Sequence[str]) -> dict[str, Any]:
    cases = _weighted(sorted(cases, key=lambda case: case.utterance.id))
    corpora = _grouped(cases, lambda case: case.utterance.corpus)
    seen = set(seen_speakers)
    unseen = [case for case in cases if case.utterance.speaker not in seen]
    step = -(-len(cases) // _MOST_POINTS)
    return {
        "level": level,
        **_summary(cases, level),
        "approximate_ages": sum(APPROXIMATE.items() <= c.utterance.slices.items() for c in cases),
        "speakers_seen_in_training": list(seen_speakers),
        "without_seen_speakers": _summary(_weighted(unseen), level) if seen and unseen else None,
        **_paper_results(cases, level),
        "by_corpus": {name: _paper_results(own, level) for name, own in corpora.items()},
        "calibration": _calibration(cases),
        "chances": {name: _chances(cases, *years) for name, years in _RANGES.items()},
        "slices": {
            name: {value: _summary(own, level) for value, own in groups.items()}
            for name, groups in _slices(cases).items()
        },
        "points": [  # corpus, true age, estimate
            [c.utterance.corpus, c.truth, round(c.estimates[REPORTED][0], 2)] for c in cases[::step]
        ],
    }


def _errors(cases: Sequence[Case], variant: str = REPORTED) -> tuple[np.ndarray, np.ndarray]:
    """Estimate minus truth, and σ."""
    ages, sigmas = (np.array([case.estimates[variant][n] for case in cases]) for n in (0, 1))
    return ages - [case.truth for case in cases], sigmas


def _weighted(cases: Sequence[Case]) -> list[Case]:
    weights = weights_of([case.utterance for case in cases])
    return [replace(case, weight=weight) for case, weight in zip(cases, weights, strict=True)]


def _weights(cases: Sequence[Case]) -> np.ndarray:
    weights = np.array([case.weight for case in cases])
    return np.asarray(weights / weights.sum())


def _with_limits(cases: Sequence[Case], columns: Mapping[str, np.ndarray]) -> dict[str, Any]:
    speakers = [case.utterance.speaker for case in cases]
    means, limits = bootstrap(np.stack(list(columns.values()), axis=1), _weights(cases), speakers)
    return dict(zip(columns, means.tolist(), strict=True)) | {
        "limits": None if limits is None else dict(zip(columns, limits.T.tolist(), strict=True))
    }


def _intervals(cases: Sequence[Case], level: float, variant: str) -> tuple[np.ndarray, np.ndarray]:
    """Whether each holds the truth, and its width."""
    if variant == REPORTED:
        lower, upper = np.array([case.interval(level) for case in cases]).T
        truths = np.array([case.truth for case in cases])
        return (lower <= truths) & (truths <= upper), upper - lower
    errors, sigmas = _errors(cases, variant)
    return np.abs(errors) <= half_width(level) * sigmas, 2 * half_width(level) * sigmas


def _measures(
    cases: Sequence[Case], level: float, variant: str = REPORTED
) -> dict[str, np.ndarray]:
    errors, sigmas = _errors(cases, variant)
    covered, widths = _intervals(cases, level, variant)
    return {
        "mae": np.abs(errors),
        "bias": errors,
        "log_likelihood": log_likelihood(errors, sigmas),
        "coverage": covered,
        "width": widths,
        "sigma": sigmas,
    }


def _summary(cases: Sequence[Case], level: float) -> dict[str, Any]:
    counts = {"utterances": len(cases), "speakers": len({c.utterance.speaker for c in cases})}
    return counts | _with_limits(cases, _measures(cases, level))


def _paper_results(cases: Sequence[Case], level: float) -> dict[str, Any]:
    table = {
        name: _with_limits(cases, _measures(cases, level, name)) for name in cases[0].estimates
    }
    # Paired, so much tighter than the two rows' own limits suggest.
    gains = {
        name: log_likelihood(*_errors(cases)) - log_likelihood(*_errors(cases, name))
        for name in (CONSTANT, CONTROL)
    }
    return {
        "table": table,
        "gain_over": _with_limits(cases, gains),
        "mae_tau": _rejection(cases, REPORTED),
        "mae_tau_control": _rejection(cases, CONTROL),
        "carried_tau": _carried(cases),
    }


def _rejection(cases: Sequence[Case], variant: str) -> dict[str, Any]:
    """MAE(τ), with the ages of the cases that each τ keeps."""
    (errors, sigmas), weights = _errors(cases, variant), _weights(cases)
    taus = np.unique(weighted_quantile(sigmas, weights, _KEPT_SHARES))
    maes, kept = kept_means(np.abs(errors), sigmas, weights, taus)
    bands = np.array([_band(AGE_BANDS, case.truth) for case in cases])
    # The largest σ is an outlier, and would decide the slope alone.
    slope = float(np.polyfit(taus[:-1], maes[:-1], 1)[0]) if len(taus) > 2 else None
    return {
        "tau": taus.tolist(),
        "mae": maes.tolist(),
        "kept": kept.tolist(),
        "slope": slope,
        "age_mix": {
            b: kept_means(bands == b, sigmas, weights, taus)[0].tolist() for b in AGE_BANDS
        },
    }


def _carried(cases: Sequence[Case]) -> dict[str, float | None]:
    """What the τ that was set on validation speakers does here."""
    errors, sigmas = _errors(cases)
    kept = _weights(cases) * (sigmas <= [case.tau for case in cases])
    mae = float(np.average(np.abs(errors), weights=kept)) if kept.any() else None
    return {"kept": float(kept.sum()), "mae": mae}


def _calibration(cases: Sequence[Case]) -> dict[str, list[float]]:
    speakers = min(case.scores.speakers if case.scores else np.inf for case in cases)
    levels, weights = [p for p in _LEVELS if speakers_needed(p) <= speakers], _weights(cases)
    return {"level": levels} | {
        name: [float(weights @ _intervals(cases, level, name)[0]) for level in levels]
        for name in (REPORTED, "frame_rho_1", CONSTANT)
        if name in cases[0].estimates
    }


def _chances(cases: Sequence[Case], at_least: float, below: float) -> dict[str, dict[str, float]]:
    """How often a speaker was in this range, by the probability that was given for it."""
    said, clear = {}, []
    for case in cases:
        age = case.utterance.age
        if age and not any(age.low < limit <= age.high for limit in (at_least, below)):
            said[case.utterance.id] = case.forecast.probability(at_least, below)
            clear.append(case)
    groups = _grouped(clear, lambda case: _band(_CHANCES, said[case.utterance.id]))
    return {
        name: {
            "speakers": len({case.utterance.speaker for case in own}),
            "said": float(_weights(own) @ [said[case.utterance.id] for case in own]),
            "found": float(_weights(own) @ [at_least <= case.truth < below for case in own]),
        }
        for name in _CHANCES
        if (own := groups.get(name))
    }


def _band(bands: Mapping[str, float], value: float | None) -> str:
    if value is None:
        return "unknown"
    return next(name for name, below in bands.items() if value < below)


def _grouped(cases: Sequence[Case], key: Callable[[Case], str]) -> dict[str, list[Case]]:
    groups = defaultdict(list)
    for case in cases:
        groups[key(case) or "unknown"].append(case)
    return dict(sorted(groups.items()))


def _slices(cases: Sequence[Case]) -> dict[str, dict[str, list[Case]]]:
    def banded(
        bands: Mapping[str, float], value: Callable[[Case], float | None]
    ) -> dict[str, list[Case]]:
        groups = _grouped(cases, lambda case: _band(bands, value(case)))
        return {name: groups[name] for name in (*bands, "unknown") if name in groups}

    def labelled(name: str) -> dict[str, list[Case]]:
        return _grouped(cases, lambda case: case.utterance.slices.get(name, ""))

    slices = {
        "corpus": labelled("corpus"),
        "sex": labelled("sex"),
        "age band": banded(AGE_BANDS, lambda case: case.truth),
        "duration": banded(_DURATIONS, lambda case: case.speech_seconds),
    }
    for name in sorted({name for case in cases for name in case.utterance.slices}):
        if (
            name not in ("corpus", "sex")
            and 1 < len(groups := labelled(name)) <= _MOST_SLICE_VALUES
        ):
            slices[f"{name} (label)" if name in slices else name] = groups
    return slices
