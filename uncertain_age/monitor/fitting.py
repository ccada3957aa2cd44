"""Fitting a monitor in a few passes over the posteriors, with one utterance in memory."""

import dataclasses
import logging
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from uncertain_age.errors import InputError
from uncertain_age.kaldi.readers import Sparse
from uncertain_age.monitor import measures
from uncertain_age.monitor.model import UNITS, Monitor
from uncertain_age.monitor.posteriors import Format, Raw
from uncertain_age.monitor.predictor import Predictor, Spread, as_table
from uncertain_age.monitor.reference import Output, Reference, frame_accuracy, speech_frames

log = logging.getLogger(__name__)

_FEWEST = 9  # utterances with speech
_BEST_SHARE = 0.4  # of labelled utterances, which stand in for the training data
_PARTS = 3  # each is measured against a reference learnt from the others
_EDGE = 3  # frames at each end of an utterance, which are nearly always silence or blank
_SLACK = 3  # frames by which an alignment may differ in length
_SHORTEST_CROP = 0.5  # seconds
_MISMATCH = (
    "Kaldi's ali.*.gz hold transition ids: give --kaldi-model final.mdl to convert them, from "
    "the model that made the posteriors"
)


@dataclass(frozen=True)
class Case:
    id: str
    posteriors: Raw
    hidden: np.ndarray | None = None
    alignment: np.ndarray | None = None  # a column of the posteriors for each frame
    accuracy: float | None = None
    speaker: str | None = None
    condition: str | None = None


Cases = Callable[[], Iterable[Case]]  # the same ones on every call


@dataclass
class _Seen:
    """What the first pass keeps of a case."""

    case: Case  # without its arrays
    top: np.ndarray
    confidences: np.ndarray
    labels: np.ndarray | None
    accuracy: float | None


def fit_monitor(
    cases: Cases,
    form: Format,
    unit: str | None = None,
    silence: Sequence[int] | None = None,
    training: Cases | None = None,
) -> Monitor:
    """`silence` is found from the data unless given. `training` is what to compare with."""
    form = _with_columns(form, cases, training)
    seen = _first_pass(cases, form)
    classes = max(form.class_map) + 1 if form.class_map else form.columns or 0
    silent = _silent_classes(seen, classes, silence)
    aligned = [s.labels for s in seen if s.labels is not None]
    for s in seen:
        if s.labels is not None:
            s.accuracy = frame_accuracy(s.top, s.labels, silent, form.frame_shift)
    labelled = [s for s in seen if s.accuracy is not None]
    if aligned:
        _check_agreement(labelled, classes)
    if (unit := "frame" if aligned else unit if labelled else None) not in (*UNITS, None):
        raise InputError(f"the unit is one of {', '.join(UNITS)}, not '{unit}'")
    counts = sum(np.bincount(s.top, minlength=classes) for s in seen) * np.ones(1)
    triples = [(s.top, s.confidences, s.accuracy) for s in labelled]
    threshold = threshold_of(triples, silent, form.frame_shift)

    def learn(source: Cases, keep: Callable[[int], bool]) -> Reference:
        outputs = (_output(case, form) for n, case in enumerate(source()) if keep(n))
        return Reference.learn(outputs, form.frame_shift, silent, counts, threshold, aligned)

    speakers = [s.case.speaker or s.case.id for s in seen]
    part = np.zeros(len(seen), int)
    if training:
        references = [learn(training, lambda _: True)]
    else:
        # Measured against itself, the best speech would look better than any new speech can.
        part, members = _deal(seen, speakers, silent, form.frame_shift)
        references = [learn(cases, (members & (part != k)).__getitem__) for k in range(_PARTS)]
    rows, truths, owners = [], [], []
    for n, case in enumerate(cases()):
        for output, truth in _pieces(_output(case, form), seen[n], silent, form.frame_shift):
            if (row := references[part[n]].compare(output))["speech_seconds"]:
                rows.append(row)
                truths.append(truth)
                owners.append(n)
    if len(set(owners)) < _FEWEST:
        raise InputError(f"needs {_FEWEST} utterances with speech, but found {len(set(owners))}")
    table = as_table(rows)
    summary: dict[str, Any] = {
        "utterances": len(seen),
        "speakers": len(set(speakers)),
        "silence": np.flatnonzero(silent).tolist(),
    }
    monitor = Monitor(form, references[0], Spread.fit(table), summary=summary)
    if not labelled:
        return monitor
    kept = [k for k, truth in enumerate(truths) if truth is not None]
    sources = [seen[owners[k]].case for k in kept]
    named = all(case.speaker and case.condition for case in sources)
    return _calibrated(
        *(monitor, table[kept], np.array([truths[k] for k in kept])),
        [speakers[owners[k]] for k in kept],
        unit or "word",
        [f"{case.speaker} {case.condition}" for case in sources] if named else None,
    )


def _calibrated(
    monitor: Monitor,
    table: np.ndarray,
    accuracies: np.ndarray,
    speakers: Sequence[str],
    unit: str,
    sessions: Sequence[str] | None = None,
) -> Monitor:
    """The monitor with a predictor, from rows of `as_table` and their true accuracies."""
    scores = monitor.spread.standardise(table)
    predictor, held_out = Predictor.fit(scores, table[:, 0], accuracies, speakers, sessions)
    summary = monitor.summary | {
        "accuracy_range": np.percentile(accuracies, [5, 95]).round(4).tolist(),
        "held_out_error": round(float(np.abs(held_out - accuracies).mean()), 4),
        "held_out_correlation": correlation(held_out, accuracies),
    }
    return dataclasses.replace(monitor, predictor=predictor, unit=unit, summary=summary)


def correlation(first: np.ndarray, second: np.ndarray) -> float | None:
    """Pearson's, over the pairs in which both are finite; None if either never varies."""
    known = np.isfinite(first) & np.isfinite(second)
    if known.sum() < 3 or not np.ptp(first[known]) or not np.ptp(second[known]):
        return None
    return round(float(np.corrcoef(first[known], second[known])[0, 1]), 4)


def _with_columns(form: Format, cases: Cases, training: Cases | None) -> Format:
    """Sparse posteriors do not state their size, so the highest id decides."""
    if form.class_map or form.columns:
        return form
    highest = 1
    for case in (case for source in (cases, training) if source for case in source()):
        if not isinstance(case.posteriors, Sparse):
            return dataclasses.replace(form, columns=(0, *np.shape(case.posteriors))[-1])
        highest = max(highest, int(case.posteriors.ids.max(initial=0)))
    return dataclasses.replace(form, columns=highest + 1)


def _output(case: Case, form: Format) -> Output:
    try:
        posteriors = form.probabilities(case.posteriors)
        if case.alignment is None:
            return Output(posteriors, case.hidden)
        labels = _labels(np.asarray(case.alignment), len(posteriors), form)
        return Output(posteriors, case.hidden, labels)
    except InputError as error:
        raise InputError(f"{case.id}: {error}") from None


def _labels(ids: np.ndarray, frames: int, form: Format) -> np.ndarray:
    columns = len(form.class_map) if form.class_map else form.columns or 0
    if ids.ndim != 1 or ids.dtype.kind not in "iu" or not len(ids):
        raise InputError("its alignment is not one whole number for each frame")
    if ids.min() < 0 or ids.max() >= columns:
        raise InputError(
            f"its alignment has ids from {ids.min()} to {ids.max()}, but the posteriors have "
            f"{columns} classes. {_MISMATCH}; for sparse posteriors, see --classes"
        )
    step = max(round(form.frame_shift / measures.USUAL_SHIFT), 1)
    if abs(len(ids) - frames) > abs(len(ids[::step]) - frames):
        ids = ids[::step]  # aligned at the full frame rate, for a subsampled model
    if abs(len(ids) - frames) > _SLACK:
        raise InputError(
            f"has {frames} frames, but its alignment has {len(ids)}; see --frame-shift"
        )
    ids = ids[np.minimum(np.arange(frames), len(ids) - 1)]
    return np.array(form.class_map)[ids] if form.class_map else ids


def _first_pass(cases: Cases, form: Format) -> list[_Seen]:
    seen = []
    for case in cases():
        if case.accuracy is not None and not 0 <= case.accuracy <= 1:
            raise InputError(f"{case.id}: an accuracy of {case.accuracy} is not from 0 to 1")
        output = _output(case, form)
        light = Case(case.id, np.empty(0), speaker=case.speaker, condition=case.condition)
        top, confidences = output.posteriors.argmax(axis=1), output.posteriors.max(axis=1)
        seen.append(_Seen(light, top, confidences, output.labels, case.accuracy))
    if len(seen) < _FEWEST:
        raise InputError(f"needs at least {_FEWEST} utterances to fit on, but found {len(seen)}")
    return seen


def _silent_classes(seen: Sequence[_Seen], classes: int, given: Sequence[int] | None) -> np.ndarray:
    """Unless given: those that fill most frames, or begin and end utterances far beyond chance."""
    if given is not None:
        if not all(0 <= n < classes for n in given):
            raise InputError(f"--silence names a class that is not from 0 to {classes - 1}")
        return np.isin(np.arange(classes), given)
    silent = np.zeros(classes, bool)
    for tops in ([s.top for s in seen], [s.labels for s in seen if s.labels is not None]):
        if tops:
            ends = np.concatenate([part for top in tops for part in (top[:_EDGE], top[-_EDGE:])])
            edge, overall = (
                np.bincount(frames, minlength=classes) / len(frames)
                for frames in (ends, np.concatenate(tops))
            )
            chance = 4 * np.sqrt(overall * (1 - overall) / (2 * len(tops)))
            silent |= edge > np.maximum(0.15, np.maximum(1.5 * overall, overall + chance))
            silent |= overall > max(0.4, 3 / classes)
    log.info(
        "taking as silence or blank the classes: %s; --silence sets them",
        ", ".join(map(str, np.flatnonzero(silent))) or "none",
    )
    return silent


def _check_agreement(labelled: Sequence[_Seen], classes: int) -> None:
    """Ids of another kind can be in range; the output then agrees with them only by chance."""
    best = sorted(labelled, key=lambda s: -(s.accuracy or 0))[: max(len(labelled) // 4, 1)]
    if not best:
        raise InputError("the alignments hold only silence; check --silence")
    agreement = np.average([s.accuracy or 0 for s in best], weights=[len(s.top) for s in best])
    if agreement < max(min(2 / classes, 0.55), 0.1):
        raise InputError(
            f"even the best utterances match their alignments in only {agreement:.0%} of frames, "
            f"so the ids are not the posteriors' classes. {_MISMATCH}"
        )


def threshold_of(
    labelled: Sequence[tuple[np.ndarray, np.ndarray, float | None]],
    silent: np.ndarray,
    shift: float,
) -> float | None:
    """For thresholded confidence, from utterances' top classes, confidences and accuracy."""
    parts = [confidences[speech_frames(top, silent, shift)] for top, confidences, _ in labelled]
    if not any(sizes := [len(part) for part in parts]):
        return None
    accuracy = np.average([accuracy or 0 for *_, accuracy in labelled], weights=sizes)
    return measures.confidence_threshold(np.concatenate(parts), float(accuracy))


def _deal(
    seen: Sequence[_Seen], speakers: Sequence[str], silent: np.ndarray, shift: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each case's part, and whether it is good enough to stand in for the training data."""
    names = speakers if len(set(speakers)) >= _FEWEST else [s.case.id for s in seen]
    part = np.unique(names, return_inverse=True)[1] % _PARTS
    spoken = np.array([speech_frames(s.top, silent, shift).any() for s in seen])
    accuracies = np.array([s.accuracy or 0 for s in seen])
    members = np.zeros(len(seen), bool)
    for own in (spoken & (part == k) for k in range(_PARTS)):
        if own.any():
            members |= own & (accuracies >= np.quantile(accuracies[own], 1 - _BEST_SHARE))
    return part, members


def _pieces(
    output: Output, seen: _Seen, silent: np.ndarray, shift: float
) -> Iterator[tuple[Output, float | None]]:
    """The utterance and, given alignments, a part of it, so that windows are calibrated too."""
    yield output, seen.accuracy
    frames, least = len(seen.top), round(_SHORTEST_CROP / shift)
    if seen.labels is not None and frames >= 2 * least:
        random = np.random.default_rng(zlib.crc32(seen.case.id.encode()))
        size = int(least * (frames / least) ** random.random())
        crop = slice(start := int(random.integers(frames - size + 1)), start + size)
        yield output[crop], frame_accuracy(seen.top[crop], seen.labels[crop], silent, shift)
