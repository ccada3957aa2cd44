"""The multi-stream experiment: three steps of array jobs, and then the results."""

import argparse
import dataclasses
import logging
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from uncertain_age.audio.decode import AUDIO_SUFFIXES
from uncertain_age.audio.noise import CLEAN, find_recordings
from uncertain_age.cli.jobs import own_part, run_jobs
from uncertain_age.corpora.folds import select
from uncertain_age.errors import InputError, UsageError
from uncertain_age.kaldi import ctm
from uncertain_age.kaldi.datadir import read_data_dir
from uncertain_age.kaldi.tables import write_table
from uncertain_age.multistream.corpus import Corpus
from uncertain_age.multistream.experiment import (
    CHECKPOINT,
    NETWORKS,
    NOISY,
    USUAL_NOISES,
    Experiment,
)
from uncertain_age.multistream.options import Options
from uncertain_age.report.results import FORMATS, print_lines
from uncertain_age.storage.files import locked, read_text, write_json, write_text
from uncertain_age.storage.stamps import Stamp, digest

log = logging.getLogger(__name__)

_TABLES = {CLEAN: "results.tsv", NOISY: "results_noisy_training.tsv"}
_OTHER_RESULTS = "classes.txt", "metrics.json", "report.html"
_Work = tuple[Stamp, tuple[object, ...]]  # what says that it is done, and its arguments


def run(args: argparse.Namespace) -> None:
    if args.job:
        _do_job(args, _experiment(args))
        return
    with locked(args.out_dir):
        if args.ali_dir:  # converted once, for every job
            ctm.write_ctm(args.out_dir / ctm.FILE, ctm.read_ali_dir(args.ali_dir))
        experiment = _experiment(args)
        steps = _steps(experiment, args.nj)
        inputs = digest(sorted(stamp.inputs for works in steps["test"] for stamp, _ in works))
        stamp = Stamp(args.out_dir, "results", inputs)
        for step, jobs in steps.items():
            if pending := _unfinished(jobs):
                stamp.clear(*_TABLES.values(), *_OTHER_RESULTS)
            own = argparse.Namespace(**vars(args))
            own.argv = [args.argv[0], "--step", step, *args.argv[1:]]
            left = partial(_unfinished, jobs)
            run_jobs(own, f"phones_{step}", args.out_dir / "log", pending, unfinished=left)
        # Not in the job, which could be killed between its stamp and this, and never run again.
        for ((network, _),) in steps["train"]:
            (network.directory / CHECKPOINT).unlink(missing_ok=True)
        if not stamp.is_current():
            stamp.clear(*_TABLES.values(), *_OTHER_RESULTS)
            stamp.write(_write_results(experiment), sealed=True)
        print_lines(read_text(args.out_dir / _TABLES[CLEAN]).splitlines())
    log.info("phone errors are in percent; the report is %s", args.out_dir / "report.html")


def _unfinished(jobs: Sequence[Sequence[_Work]]) -> list[int]:
    return [n for n, works in enumerate(jobs, 1) if not all(own.is_current() for own, _ in works)]


def _experiment(args: argparse.Namespace) -> Experiment:
    if args.ctm and args.ali_dir:
        raise UsageError("give --ctm or --ali-dir, not both")
    given = {
        n: value for n in ("bands", "epochs", "seed") if (value := getattr(args, n)) is not None
    }
    try:
        options = dataclasses.replace(
            Options.read(args.config) if args.config else Options(), **given
        )
    except ValueError as error:
        raise UsageError(str(error)) from None
    utterances = read_data_dir(args.data_dir)
    if args.only:
        utterances = select(utterances, *args.only.partition("=")[::2])
    path = args.ctm or (args.out_dir if args.ali_dir else args.data_dir) / ctm.FILE
    if not path.is_file():
        raise InputError(f"{path}: no such file; give phone labels with --ctm or --ali-dir")
    phones = ctm.for_utterances(ctm.read_ctm(path), utterances)
    if phones and len(phones) < len(utterances) and not args.job:
        log.info("leaving out %d utterances without phone labels", len(utterances) - len(phones))
    recordings = find_recordings(args.noise_dir, AUDIO_SUFFIXES)
    noises = args.noises or list(dict.fromkeys([*USUAL_NOISES, *recordings]))
    corpus = Corpus.of(utterances, phones, args.fold, options)
    experiment = Experiment(corpus, options, noises, recordings, args.out_dir.resolve())
    experiment.check_noises()
    return experiment


def _steps(experiment: Experiment, count: int) -> dict[str, list[list[_Work]]]:
    """Each step's jobs, and each job's work."""
    trainings = experiment.trainings
    tests: list[_Work] = [
        (experiment.test_stamp(t, c), (t, c)) for t in trainings for c in experiment.conditions
    ]
    return {
        "train": [[(experiment.network_stamp(t, n), (t, n))] for t in trainings for n in NETWORKS],
        "develop": [[(experiment.development_stamp(t), (t,))] for t in trainings],
        "test": [tests[n::count] for n in range(min(count, len(tests)))],
    }


def _do_job(args: argparse.Namespace, experiment: Experiment) -> None:
    from uncertain_age.multistream.develop import develop
    from uncertain_age.multistream.evaluate import evaluate
    from uncertain_age.multistream.train import train_network
    from uncertain_age.training.device import Device, tune_process

    if args.step == "train":  # its batches repeat a few dozen shapes, which oneDNN should keep
        for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
            os.environ.setdefault(cache, "128")
    tune_process()
    device = Device.choose(args.device)
    work = {"train": train_network, "develop": develop, "test": evaluate}[args.step]
    for stamp, arguments in own_part(args, _steps(experiment, args.nj)[args.step]):
        # A job that outlived its killed launcher may still be at work here.
        with locked(stamp.directory):
            if not stamp.is_current():
                work(experiment, *arguments, device)  # type: ignore[operator]


def _write_results(experiment: Experiment) -> list[Path]:
    from uncertain_age.multistream.results import results, table
    from uncertain_age.report.streams import render

    metrics, folder = results(experiment), experiment.folder
    write_table(folder / "classes.txt", {name: n for n, name in enumerate(metrics["phones"])})
    write_json(folder / "metrics.json", metrics)
    write_text(folder / "report.html", render(metrics))
    for training, own in reversed(metrics["trainings"].items()):  # results.tsv comes last
        lines = FORMATS["tsv"](table(own["rows"]))
        write_text(folder / _TABLES[training], "".join(f"{line}\n" for line in lines))
    return [
        folder / name for name in (*_OTHER_RESULTS, *(_TABLES[t] for t in metrics["trainings"]))
    ]
