"""Commands that measure posteriors, and fit and apply monitors."""

import argparse
import dataclasses
import logging
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from uncertain_age.errors import InputError, UsageError
from uncertain_age.kaldi.readers import split_rspecifier
from uncertain_age.memory import keep_freed_memory
from uncertain_age.monitor import inputs
from uncertain_age.monitor.fitting import fit_monitor
from uncertain_age.monitor.model import Monitor
from uncertain_age.monitor.posteriors import Format
from uncertain_age.monitor.scoring import Row, Scorer, measure_archive
from uncertain_age.monitor.stored import check_replaceable
from uncertain_age.report.results import print_lines
from uncertain_age.report.rows import as_lines
from uncertain_age.storage.files import locked

log = logging.getLogger(__name__)

_MOST_ERRORS = 10


class Tally:
    """Watches rows go by, to log their errors and give the exit status."""

    def __init__(self, source: str) -> None:
        self._source, self._counts = source, Counter[str]()

    def watch(self, rows: Iterable[Row]) -> Iterator[Row]:
        met: set[str] = set()
        for row in rows:
            if not row.get("start"):  # an utterance, or its first window
                inputs.check_new(row["id"], met, self._source)
                met.add(row["id"])
            self._counts.update([row["status"], *["unfamiliar"] * bool(row.get("unfamiliar"))])
            if row["status"] == "error" and self._counts["error"] <= _MOST_ERRORS:
                log.error("%s: %s: %s", self._source, row["id"], row["message"])
            yield row
        if not self._counts:
            raise InputError(f"{self._source}: holds no utterances")

    def status(self) -> int:
        if (failed := self._counts["error"]) > _MOST_ERRORS:
            log.error("and %d more", failed - _MOST_ERRORS)
        if strange := self._counts["unfamiliar"]:
            log.warning("%d are unlike anything that the monitor was fitted on", strange)
        return 1 if failed else 0


def measure(args: argparse.Namespace) -> int:
    keep_freed_memory()
    tally = Tally(args.rspecifier)
    rows = tally.watch(measure_archive(args.rspecifier, _format(args)[0]))
    print_lines(as_lines(rows, args.format))
    return tally.status()


def score(args: argparse.Namespace) -> int:
    scorer, tally = make_scorer(args), Tally(args.rspecifier)
    speakers = inputs.read_names(args.utt2spk) if args.utt2spk else None
    found = scorer.utterances(args.rspecifier, args.hidden)
    rows = tally.watch(row for own in found for row in own)
    print_lines(
        as_lines(rows if speakers is None else scorer.speakers(rows, speakers), args.format)
    )
    return tally.status()


def make_scorer(args: argparse.Namespace) -> Scorer:
    keep_freed_memory()
    if args.hop and not args.window:
        raise UsageError("--hop needs --window")
    monitor = Monitor.load(args.monitor_dir)
    if monitor.needs_hidden != bool(args.hidden):
        how = "with --hidden, and needs it" if monitor.needs_hidden else "without --hidden"
        raise UsageError(f"{args.monitor_dir}: was fitted {how}")
    monitor.reach(args.level)
    return Scorer(monitor, args.level, args.window, args.hop)


def fit(args: argparse.Namespace) -> None:
    keep_freed_memory()
    table = args.accuracy or args.error_rate
    _check_fit(args, table)
    form, classes = _format(args)
    silence = inputs.parse_silence(args.silence, classes)
    alignments = None
    if args.alignments:
        alignments = inputs.read_alignments(args.alignments, args.kaldi_model, args.kaldi_ids)
    if args.kaldi_model:
        columns = inputs.count_classes(args.kaldi_model, args.kaldi_ids)
        if form.class_map and len(form.class_map) != columns:
            raise InputError(f"{args.class_map}: {args.kaldi_model} needs {columns} lines in it")
        form = dataclasses.replace(form, columns=columns)
    accuracies = inputs.read_accuracies(table, bool(args.error_rate)) if table else None
    speakers, conditions = (p and inputs.read_names(p) for p in (args.utt2spk, args.utt2condition))
    with locked(args.monitor_dir):
        check_replaceable(args.monitor_dir)
        with _rereadable(args) as (posteriors, hidden, training, training_hidden):
            labels = alignments, accuracies, speakers, conditions
            cases = inputs.Archives(posteriors, hidden, *labels)
            reference = inputs.Archives(training, training_hidden) if training else None
            monitor = fit_monitor(cases, form, args.unit or "word", silence, reference)
        monitor.save(args.monitor_dir)
    _describe(monitor, args, classes, len(alignments or accuracies or ()))


@contextmanager
def _rereadable(args: argparse.Namespace) -> Iterator[list[Any]]:
    """The posteriors, hidden layer and reference, as files. Errors name what the user gave."""
    scratch = args.monitor_dir / ".piped"  # one name, so that a rerun clears up after a kill
    given = args.rspecifier, args.hidden, args.reference, args.reference_hidden
    names = {str(scratch / str(n)): own for n, own in enumerate(given)}
    try:
        files = [own and inputs.rereadable(own, Path(copy)) for copy, own in names.items()]
        try:
            yield files
        except InputError as error:
            text = str(error)
            for copy, own in names.items():
                text = text.replace(copy, split_rspecifier(own)[1] if own else copy)
            named = any(f"{split_rspecifier(own)[1]}:" in text for own in given if own)
            raise InputError(text if named else f"{args.rspecifier}: {text}") from None
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _check_fit(args: argparse.Namespace, table: Path | None) -> None:
    if args.kaldi_model and not args.alignments:
        raise UsageError("--kaldi-model needs --alignments")
    if args.unit and not table and (args.unit != "frame" or not args.alignments):
        raise UsageError("--unit is for --accuracy and --error-rate")
    if bool(args.reference and args.hidden) != bool(args.reference_hidden):
        raise UsageError("--reference-hidden goes with both --reference and --hidden")
    if args.utt2condition and not args.utt2spk:
        raise UsageError("--utt2condition needs --utt2spk")


def _describe(
    monitor: Monitor, args: argparse.Namespace, classes: Mapping[str, int], labels: int
) -> None:
    fitted, names = monitor.summary, {n: name for name, n in classes.items()}
    log.info("%s: fitted on %d utterances", args.monitor_dir, fitted["utterances"])
    if labels > fitted["utterances"]:
        log.warning("%d labelled utterances have no posteriors", labels - fitted["utterances"])
    silence = ", ".join(names.get(n, str(n)) for n in fitted["silence"]) or "none"
    log.info("classes taken as silence or blank: %s; --silence sets them", silence)
    if not monitor.predictor:
        log.info("without labels it gives drift and merit, but no accuracy")
        return
    log.info(
        "%s accuracy mostly lay from %.2f to %.2f; the held-out mean absolute error is %.3f",
        *(monitor.unit, *fitted["accuracy_range"], fitted["held_out_error"]),
    )
    if not args.utt2spk:
        log.warning("without --utt2spk, intervals may be too narrow for new speakers")


def _format(args: argparse.Namespace) -> tuple[Format, dict[str, int]]:
    class_map, classes = inputs.read_class_map(args.class_map) if args.class_map else (None, {})
    return Format(args.frame_shift, class_map, args.softmax, args.classes), classes
