"""The multi-stream experiment: three steps of array jobs, and then the results."""

import argparse
import dataclasses
import logging
import os
import sys
from pathlib import Path

from uncertain_age.audio.decode import AUDIO_SUFFIXES
from uncertain_age.audio.noise import CLEAN, find_recordings
from uncertain_age.cli.jobs import run_jobs
from uncertain_age.corpora.folds import select
from uncertain_age.errors import InputError, UsageError
from uncertain_age.kaldi import ctm
from uncertain_age.kaldi.datadir import read_data_dir
from uncertain_age.kaldi.tables import write_table
from uncertain_age.multistream.corpus import Corpus
from uncertain_age.multistream.experiment import NETWORKS, NOISY, USUAL_NOISES, Experiment
from uncertain_age.multistream.options import Options
from uncertain_age.storage.files import locked, read_text, write_json, write_text
from uncertain_age.storage.stamps import Stamp, digest

log = logging.getLogger(__name__)

_TABLES = {CLEAN: "results.tsv", NOISY: "results_noisy_training.tsv"}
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
        for step, jobs in steps.items():
            done = [all(stamp.is_current() for stamp, _ in works) for works in jobs]
            own = argparse.Namespace(**vars(args) | {"argv": [*args.argv, "--step", step]})
            pending = [n for n, finished in enumerate(done, 1) if not finished]
            if pending:
                for name in (*_TABLES.values(), "metrics.json", "report.html"):
                    (args.out_dir / name).unlink(missing_ok=True)
            run_jobs(own, f"phones_{step}", args.out_dir / "log", pending)
        inputs = digest(sorted(stamp.inputs for works in steps["test"] for stamp, _ in works))
        if not (stamp := Stamp(args.out_dir, "results", inputs)).is_current():
            stamp.write(_write_results(experiment))
    sys.stdout.buffer.write(read_text(args.out_dir / _TABLES[CLEAN]).encode())
    sys.stdout.flush()
    log.info("phone errors are in percent; the report is %s", args.out_dir / "report.html")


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
    for stamp, arguments in _steps(experiment, args.nj)[args.step][args.job - 1]:
        # A job that outlived its killed launcher may still be at work here.
        with locked(stamp.directory):
            if not stamp.is_current():
                work(experiment, *arguments, device)  # type: ignore[operator]


def _write_results(experiment: Experiment) -> list[Path]:
    from uncertain_age.multistream.results import as_tsv, results
    from uncertain_age.report.streams import render

    metrics, folder = results(experiment), experiment.folder
    (folder / _TABLES[NOISY]).unlink(missing_ok=True)
    write_table(folder / "classes.txt", {name: n for n, name in enumerate(metrics["phones"])})
    write_json(folder / "metrics.json", metrics)
    write_text(folder / "report.html", render(metrics))
    for training, own in reversed(metrics["trainings"].items()):
        write_text(folder / _TABLES[training], as_tsv(own["rows"]))
    names = "classes.txt", "metrics.json", "report.html", *map(_TABLES.get, metrics["trainings"])
    return [folder / str(name) for name in names]
