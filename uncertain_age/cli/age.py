"""Commands that score and report."""

import argparse
import logging
import sys

from uncertain_age import __version__
from uncertain_age.age.paper.compatibility import check_features
from uncertain_age.age.scoring import FIGURE, METRICS, PREDICTIONS, REPORT, Scoring
from uncertain_age.cli.jobs import run_jobs
from uncertain_age.errors import InputError
from uncertain_age.storage.files import locked, read_json, read_jsonl, write_text
from uncertain_age.storage.stamps import Stamp, content_digest, digest

log = logging.getLogger(__name__)


def score(args: argparse.Namespace) -> int:
    scoring = Scoring(args.model_dir, args.data_dir, args.out_dir, args.level)
    parts = scoring.parts(args.nj)
    if args.job:
        if not (part := parts[args.job - 1]).is_done():
            part.compute(args.device)
        return 0
    for test in scoring.tests:
        if test.model.kind == "paper":
            check_features(
                test.model.description, test.utterances, test.data_dir, args.trust_features
            )
    if seen := scoring.seen_speakers():
        log.warning("seen in training, so their results flatter the model: %s", ", ".join(seen))
    with locked(args.out_dir):
        if scoring.stamp.is_current():
            log.info("%s: scores are up to date", args.out_dir)
        else:
            pending = [n for n, part in enumerate(parts, 1) if not part.is_done()]
            run_jobs(args, "score", args.out_dir / "log", pending)
            scoring.collect(parts)
    if args.report:
        report(args)
    failed = [p for p in read_jsonl(args.out_dir / PREDICTIONS) if p["status"] == "error"]
    for prediction in failed:
        log.error("%s: %s", prediction["id"], prediction["message"])
    return 1 if {prediction["id"] for prediction in failed} - scoring.excused() else 0


def report(args: argparse.Namespace) -> None:
    from uncertain_age.report.text import summary

    folder = args.out_dir
    if not (folder / METRICS).is_file():
        if not (folder / PREDICTIONS).is_file():
            raise InputError(f"{folder}: has no {METRICS}; run steps/score_age.sh first")
        log.info(
            "no estimate has a label to compare with, so there is only %s", folder / PREDICTIONS
        )
        return
    metrics = read_json(folder / METRICS)
    stamp = Stamp(folder, "report", digest(content_digest(folder / METRICS), __version__))
    if not stamp.is_current():
        from uncertain_age.report.page import render
        from uncertain_age.report.plots import rejection_figure, to_svg

        write_text(folder / REPORT, render(metrics))
        write_text(folder / FIGURE, to_svg(rejection_figure(metrics)))
        stamp.write([folder / REPORT, folder / FIGURE])
    sys.stdout.buffer.write(f"{summary(metrics)}\n".encode())  # whatever the locale
    sys.stdout.flush()
    log.info("the report is %s", folder / REPORT)
