"""Commands that train, score and report."""

import argparse
import dataclasses
import logging
import sys

from uncertain_age import __version__
from uncertain_age.age.compatibility import check_features
from uncertain_age.age.runs import NETWORKS, Run
from uncertain_age.age.scoring import FIGURE, METRICS, PREDICTIONS, REPORT, Scoring
from uncertain_age.age.system import System
from uncertain_age.cli.jobs import run_jobs
from uncertain_age.corpora.folds import (
    COUNT_FILE,
    count_folds,
    fold_dirs,
    has_own_split,
    write_count,
)
from uncertain_age.errors import InputError
from uncertain_age.features.store import recorded_options
from uncertain_age.storage.files import locked, read_json, read_jsonl, write_text
from uncertain_age.storage.stamps import Stamp, content_digest, digest

log = logging.getLogger(__name__)


def train(args: argparse.Namespace) -> None:
    system = System.load(args.system, *args.conf_dir or ())
    given = {
        name: value for name in ("epochs", "seed") if (value := getattr(args, name)) is not None
    }
    system = dataclasses.replace(system, training=dataclasses.replace(system.training, **given))
    folds = count_folds(args.data_dir)
    runs = [
        Run(data, args.model_dir / str(k) if folds else args.model_dir, system, args.precision)
        for k, data in enumerate(fold_dirs(args.data_dir, "train"), 1)
    ]
    jobs = [(run, network) for run in runs for network in NETWORKS]
    if args.job:
        run, network = jobs[args.job - 1]
        if not run.is_done(network):
            from uncertain_age.age.train import train_network
            from uncertain_age.training.device import Device, tune_process

            tune_process()
            train_network(run, network, Device.choose(args.device, args.precision))
        return
    with locked(args.model_dir):
        stale = [run for run in runs if not run.stamp.is_current()]
        for run in stale:  # fail now, rather than in every job or after them
            run.split()
            recorded_options(run.utterances)
            if not folds and has_own_split(run.utterances):
                log.warning("%s holds its test split too; see --split of prepare", run.data_dir)
        if stale or not folds:
            (args.model_dir / COUNT_FILE).unlink(missing_ok=True)
        pending = [n for n, (run, network) in enumerate(jobs, 1) if not run.is_done(network)]
        run_jobs(args, "train", args.model_dir / "log", pending, args.nj)
        for run in stale:
            run.assemble()
        if folds:
            write_count(args.model_dir, folds)
    log.info("%s: %s", args.model_dir, "trained" if stale else "up to date")


def score(args: argparse.Namespace) -> int:
    scoring = Scoring(args.model_dir, args.data_dir, args.out_dir, args.level)
    parts = scoring.parts(args.nj)
    if args.job:
        if not (part := parts[args.job - 1]).is_done():
            from uncertain_age.training.device import Device, tune_process

            tune_process()
            part.compute(Device.choose(args.device).torch_device)
        return 0
    for test in scoring.tests:
        check_features(test.description, test.utterances, test.data_dir, args.trust_features)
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
