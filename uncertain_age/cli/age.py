"""Commands that score and report."""

import argparse
import logging
from pathlib import Path

from uncertain_age import __version__
from uncertain_age.age.paper.compatibility import check_features
from uncertain_age.age.scoring import FIGURE, METRICS, PREDICTIONS, REPORT, Scoring
from uncertain_age.cli.jobs import job_lock, own_part, run_jobs
from uncertain_age.errors import InputError
from uncertain_age.report.results import print_lines
from uncertain_age.storage.files import locked, read_json, write_text
from uncertain_age.storage.stamps import Stamp, content_digest, digest

log = logging.getLogger(__name__)

_AGAIN = "run steps/score_age.sh"


def score(args: argparse.Namespace) -> int:
    scoring = Scoring(args.model_dir, args.data_dir, args.out_dir, args.level)
    parts = scoring.parts(args.nj)
    if args.job:
        with job_lock(args, args.out_dir / "work"):
            if not (part := own_part(args, parts)).is_done():
                part.compute(args.device)
        return 0
    for test in scoring.tests:
        if test.model.kind == "paper":
            check_features(
                test.model.description, test.utterances, test.data_dir, args.trust_features
            )
    if seen := scoring.seen_speakers():
        log.warning("seen in training, so their results flatter the model: %s", ", ".join(seen))
    if excused := scoring.excused():
        log.warning(
            "%d utterances had bad audio in the features stage; see utt2error", len(excused)
        )

    def pending() -> list[int]:
        return [n for n, part in enumerate(parts, 1) if not part.is_done()]

    with locked(args.out_dir):
        errors = {}
        if scoring.stamp.is_current():
            log.info("%s: scores are up to date", args.out_dir)
        else:
            scoring.withdraw()
            run_jobs(args, "score", args.out_dir / "log", pending(), unfinished=pending)
            errors = scoring.collect(parts)
        if args.report:
            _report(args.out_dir)
    for key, message in errors.items():
        log.error("%s: %s", key, message)
    return 1 if errors else 0


def report(args: argparse.Namespace) -> None:
    if not args.out_dir.is_dir():
        raise InputError(f"{args.out_dir}: no such folder; {_AGAIN} first")
    with locked(args.out_dir):
        _report(args.out_dir)


def _report(folder: Path) -> None:
    from uncertain_age.report.text import summary

    if not (folder / PREDICTIONS).is_file():
        raise InputError(f"{folder}: not a finished scoring: it has no {PREDICTIONS}; {_AGAIN}")
    if not (folder / METRICS).is_file():
        log.info(
            "no estimate has a label to compare with, so there is only %s", folder / PREDICTIONS
        )
        return
    metrics = read_json(folder / METRICS)
    stamp = Stamp(folder, "report", digest(content_digest(folder / METRICS), __version__))
    try:
        table, files = summary(metrics), {}
        if not stamp.is_current():
            from uncertain_age.report.page import render

            files[REPORT], files[FIGURE] = render(metrics)
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{folder / METRICS}: damaged: {cause}; {_AGAIN} again") from None
    if files:
        stamp.clear()
        for name, text in reversed(files.items()):
            write_text(folder / name, text)
        stamp.write([folder / name for name in files], sealed=True)
    print_lines([table])
    log.info("the report is %s", folder / REPORT)
