"""Commands that measure posteriors, and fit and apply monitors."""

import argparse
import dataclasses
import logging
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from uncertain_age.errors import InputError, UsageError
from uncertain_age.memory import keep_freed_memory
from uncertain_age.monitor import inputs
from uncertain_age.monitor.fitting import fit_monitor
from uncertain_age.monitor.model import Monitor
from uncertain_age.monitor.posteriors import Format
from uncertain_age.monitor.scoring import Row, Scorer, measure_archive
from uncertain_age.report.rows import as_lines
from uncertain_age.storage.bundle import DESCRIPTION
from uncertain_age.storage.files import locked, read_json

log = logging.getLogger(__name__)

_MOST_ERRORS = 10


class Tally:
    """Watches rows go by, to log their errors and give the exit status."""

    def __init__(self, source: str) -> None:
        self._source, self._counts = source, Counter[str]()

    def watch(self, rows: Iterable[Row]) -> Iterator[Row]:
        for row in rows:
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
    _print(tally.watch(measure_archive(args.rspecifier, _format(args)[0])), args.format)
    return tally.status()


def score(args: argparse.Namespace) -> int:
    scorer, tally = make_scorer(args), Tally(args.rspecifier)
    speakers = inputs.read_names(args.utt2spk) if args.utt2spk else None
    found = scorer.utterances(args.rspecifier, args.hidden)
    rows = tally.watch(row for own in found for row in own)
    _print(rows if speakers is None else scorer.speakers(rows, speakers), args.format)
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
    if (
        args.window
        and monitor.predictor
        and monitor.reference.same is None
        and not vars(args).get("job")
    ):
        log.warning("fitted on whole utterances: keep windows about as long as those were")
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
    with locked(args.monitor_dir), tempfile.TemporaryDirectory(dir=args.monitor_dir) as scratch:
        posteriors, hidden, training, training_hidden = (
            given and inputs.rereadable(given, Path(scratch, name))
            for name in ("rspecifier", "hidden", "reference", "reference_hidden")
            for given in [getattr(args, name)]
        )
        cases = inputs.Archives(posteriors, hidden, alignments, accuracies, speakers, conditions)
        reference = inputs.Archives(training, training_hidden) if training else None
        try:
            monitor = fit_monitor(cases, form, args.unit or "word", silence, reference)
        except InputError as error:
            text = str(error).replace(f"{scratch}/rspecifier", args.rspecifier)
            named = args.rspecifier.partition(":")[2] in text
            raise InputError(text if named else f"{args.rspecifier}: {text}") from None
        monitor.save(args.monitor_dir)
    _describe(monitor, args)


def _check_fit(args: argparse.Namespace, table: Path | None) -> None:
    if args.kaldi_model and not args.alignments:
        raise UsageError("--kaldi-model needs --alignments")
    if args.unit and not table and (args.unit != "frame" or not args.alignments):
        raise UsageError("--unit is for --accuracy and --error-rate")
    if bool(args.reference and args.hidden) != bool(args.reference_hidden):
        raise UsageError("--reference-hidden goes with both --reference and --hidden")
    if (path := args.monitor_dir / DESCRIPTION).exists() and "measures" not in read_json(path):
        raise InputError(f"{args.monitor_dir}: holds a model that is no monitor; use a new folder")


def _describe(monitor: Monitor, args: argparse.Namespace) -> None:
    fitted = monitor.summary
    log.info("%s: fitted on %d utterances", args.monitor_dir, fitted["utterances"])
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


def _print(rows: Iterable[Row], form: str) -> None:
    for line in as_lines(rows, form):
        sys.stdout.buffer.write(f"{line}\n".encode())  # whatever the locale
        sys.stdout.buffer.flush()
