"""Fitting a monitor in three passes over the posteriors, with one utterance in memory."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from uncertain_age.errors import InputError
from uncertain_age.monitor.cases import (
    Case,
    Cases,
    check_agreement,
    check_direction,
    correlation,
    with_columns,
)
from uncertain_age.monitor.learning import Learner, same_class_shares, threshold_of
from uncertain_age.monitor.model import UNITS, Monitor
from uncertain_age.monitor.posteriors import Format, precision
from uncertain_age.monitor.predictor import Predictor, Spread, as_table
from uncertain_age.monitor.reference import MEASURES, Output, Reference
from uncertain_age.monitor.silence import frame_accuracy, silent_classes, speech_frames

_FEWEST = 9  # utterances with speech
_BEST_SHARE = 0.4  # of labelled utterances, which stand in for the training data
_PARTS = 3  # each is measured against a reference learnt from the others
_SHORTEST_CROP = 0.5  # seconds


@dataclass
class _Seen:
    """What the first pass keeps of a case."""

    id: str
    speaker: str
    session: str | None  # what would be pooled
    precision: str | None
    top: np.ndarray
    confidences: np.ndarray
    labels: np.ndarray | None
    accuracy: float | None
    speech: np.ndarray = dataclasses.field(init=False)

    @classmethod
    def of(cls, case: Case, form: Format) -> "_Seen":
        output = case.output(form)
        session = f"{case.speaker} {case.condition}" if case.speaker and case.condition else None
        return cls(
            *(case.id, case.speaker or case.id, session, precision(output.posteriors)),
            *(output.top.astype(np.int32), output.confidences, output.labels, case.accuracy),
        )


def fit_monitor(
    cases: Cases,
    form: Format,
    unit: str = "word",
    silence: Sequence[int] | None = None,
    training: Cases | None = None,
) -> Monitor:
    """`silence` is found from the data unless given. `training` is what to compare with."""
    if unit not in UNITS:
        raise InputError(f"the unit is one of {', '.join(UNITS)}, not '{unit}'")
    form = with_columns(form, cases, training)
    if len(seen := [_Seen.of(case, form) for case in cases()]) < _FEWEST:
        raise InputError(f"needs at least {_FEWEST} utterances to fit on, but found {len(seen)}")
    silent = _silent(seen, form.classes, silence)
    for s in seen:
        s.speech = speech_frames(s.top, silent, form.frame_shift)
        if s.labels is not None:
            s.accuracy = frame_accuracy(s.top, s.labels, silent, s.speech)
    if aligned := any(s.labels is not None for s in seen):
        known = [s for s in seen if s.accuracy is not None]
        check_agreement([s.accuracy or 0 for s in known], [len(s.top) for s in known], form.classes)
    if (spoken := sum(s.speech.any() for s in seen)) < _FEWEST:
        raise InputError(
            f"needs {_FEWEST} utterances with speech, but found {spoken}; check --silence"
        )
    references, part = _references(cases, seen, form, silent, training)
    rows, truths, owners = [], [], []
    for n, case in enumerate(_again(cases, seen)):
        for output, speech, truth in _pieces(case.output(form), seen[n], n, silent, form):
            if speech.any():
                rows.append(as_table([references[part[n]].compare(output, speech)]))
                truths.append(np.nan if truth is None else truth)
                owners.append(seen[n])
    table = np.concatenate(rows)
    summary: dict[str, Any] = {
        "utterances": len(seen),
        "speakers": len({s.speaker for s in seen}),
        "silence": np.flatnonzero(silent).tolist(),
        "precisions": sorted({s.precision for s in seen if s.precision}),
    }
    monitor = Monitor(form, references[0], Spread.fit(table), summary=summary)
    if all(s.accuracy is None for s in seen):
        return monitor
    kept = np.isfinite(truths)
    table, accuracies = table[kept], np.array(truths)[kept]
    if not aligned:
        check_direction(table[:, [*MEASURES].index("speech_confidence")], accuracies)
    monitor = _calibrated(monitor, table, accuracies, list(itertools.compress(owners, kept)))
    return dataclasses.replace(monitor, unit="frame" if aligned else unit)


def _silent(seen: Sequence[_Seen], classes: int, given: Sequence[int] | None) -> np.ndarray:
    if given is not None:
        if not all(n in range(classes) for n in given):
            raise InputError(f"--silence names a class that is not from 0 to {classes - 1}")
        return np.isin(np.arange(classes), list(given))
    silent = silent_classes([s.top for s in seen], classes)
    if alignments := [s.labels for s in seen if s.labels is not None]:
        silent |= silent_classes(alignments, classes)
    return silent


def _again(cases: Cases, seen: Sequence[_Seen]) -> Iterator[Case]:
    """A later pass, which must not pair one utterance's output with another's label."""
    for case, s in itertools.zip_longest(cases(), seen):
        if not (case and s and case.id == s.id):
            raise InputError("changed while the monitor was being fitted")
        yield case


def _references(
    cases: Cases, seen: Sequence[_Seen], form: Format, silent: np.ndarray, training: Cases | None
) -> tuple[list[Reference], np.ndarray]:
    """The references, and which of them each case is measured against."""
    counts = sum((np.bincount(s.top, minlength=len(silent)) for s in seen), np.zeros(len(silent)))
    learners = [Learner(form.frame_shift, silent, counts) for _ in range(1 if training else _PARTS)]
    if training:
        part = np.zeros(len(seen), int)
        for case in training():
            learners[0].add(case.output(form))
    else:
        # Measured against itself, the best speech would look better than any new speech can.
        part, members = _deal(seen)
        for n, case in enumerate(_again(cases, seen)):
            if members[n]:
                first, *others = (learner for k, learner in enumerate(learners) if k != part[n])
                first.add(case.output(form), others)
    labelled = [s for s in seen if s.accuracy is not None]
    threshold = threshold_of([(s.confidences[s.speech], s.accuracy) for s in labelled])
    alignments = [s.labels for s in seen if s.labels is not None]
    same = same_class_shares(alignments, silent, form.frame_shift)
    return [learner.reference(threshold, same) for learner in learners], part


def _deal(seen: Sequence[_Seen]) -> tuple[np.ndarray, np.ndarray]:
    """Each case's part, and whether it is good enough to stand in for the training data."""
    speakers = [s.speaker for s in seen]
    names = speakers if len(set(speakers)) >= _FEWEST else [s.id for s in seen]
    part = np.unique(names, return_inverse=True)[1] % _PARTS
    spoken = np.array([s.speech.any() for s in seen])
    accuracies = np.array([s.accuracy or 0 for s in seen])
    members = np.zeros(len(seen), bool)
    for own in (spoken & (part == k) for k in range(_PARTS)):
        if own.any():
            members |= own & (accuracies >= np.quantile(accuracies[own], 1 - _BEST_SHARE))
    return part, members


def _pieces(
    output: Output, seen: _Seen, seed: int, silent: np.ndarray, form: Format
) -> Iterator[tuple[Output, np.ndarray, float | None]]:
    """The utterance and, given alignments, a part of it, so that windows are calibrated too.

    Each comes with its frames of speech and its accuracy.
    """
    frames, least = len(seen.top), round(_SHORTEST_CROP / form.frame_shift)
    if len(output.posteriors) != frames:
        raise InputError(f"{seen.id}: changed while the monitor was being fitted")
    yield output, seen.speech, seen.accuracy
    if seen.labels is not None and frames >= 2 * least:
        random = np.random.default_rng(seed)
        size = int(least * (frames / least) ** random.random())
        crop = slice(start := int(random.integers(frames - size + 1)), start + size)
        speech = seen.speech[crop]
        yield (
            output[crop],
            speech,
            frame_accuracy(seen.top[crop], seen.labels[crop], silent, speech),
        )


def _calibrated(
    monitor: Monitor, table: np.ndarray, accuracies: np.ndarray, owners: Sequence[_Seen]
) -> Monitor:
    """The monitor with a predictor, from rows of `as_table` and their true accuracies."""
    sessions = [s.session for s in owners if s.session]
    predictor, held_out = Predictor.fit(
        *(monitor.spread.standardise(table), table[:, 0], accuracies, [s.speaker for s in owners]),
        sessions if len(sessions) == len(owners) else None,
    )
    summary = monitor.summary | {
        "accuracy_range": np.percentile(accuracies, [5, 95]).round(4).tolist(),
        "held_out_error": round(float(np.abs(held_out - accuracies).mean()), 4),
        "held_out_correlation": correlation(held_out, accuracies),
    }
    return dataclasses.replace(monitor, predictor=predictor, summary=summary)
