"""Commands that train."""

import argparse
import itertools
import logging
from dataclasses import replace
from pathlib import Path

from uncertain_age.age.ensemble.run import EnsembleRun
from uncertain_age.age.paper.run import PaperRun
from uncertain_age.age.runs import Run
from uncertain_age.age.stored import StoredModel
from uncertain_age.age.system import EnsembleSystem, NetworkOptions, PaperSystem, load_system
from uncertain_age.audio.decode import audio_files
from uncertain_age.cli.jobs import own_part, run_jobs
from uncertain_age.cli.launcher import jobs_at_once
from uncertain_age.corpora.folds import (
    COUNT_FILE,
    count_folds,
    fold_dirs,
    has_own_split,
    write_count,
)
from uncertain_age.errors import InputError, UsageError
from uncertain_age.screening.bundled import BUNDLED
from uncertain_age.storage.files import locked

log = logging.getLogger(__name__)

_SIZES = ("folds", "members_a_fold", "units", "embedding")
_FINE_TUNING_RATE = 0.05  # of the system's


def train(args: argparse.Namespace) -> None:
    if not args.data_dir.is_dir():
        raise InputError(f"{args.data_dir}: no such folder")
    folds = count_folds(args.data_dir)
    runs = _runs(args, folds)
    jobs = _jobs(args, runs)
    if args.job:
        for run, network in own_part(args, jobs):
            if network in run.unfinished():
                from uncertain_age.training.device import Device, tune_process

                tune_process()
                run.train(network, Device.choose(args.device, args.precision))
        return

    def pending() -> list[int]:
        left = {run.model_dir: run.unfinished() for run in runs}
        return [
            n
            for n, job in enumerate(jobs, 1)
            if any(network in left[run.model_dir] for run, network in job)
        ]

    with locked(args.model_dir):
        stale = [run for run in runs if not run.stamp.is_current()]
        for run in stale:
            run.check()
            if not folds and has_own_split(run.utterances):
                log.warning("%s holds its test split too; see --split of prepare", run.data_dir)
        if stale or not folds:
            (args.model_dir / COUNT_FILE).unlink(missing_ok=True)
        run_jobs(args, "train", args.model_dir / "log", pending(), args.nj, pending)
        for run in stale:
            run.assemble()
        if folds:
            write_count(args.model_dir, folds)
    log.info("%s: %s", args.model_dir, "trained" if stale else "up to date")


def _jobs(args: argparse.Namespace, runs: list[Run]) -> list[list[tuple[Run, str]]]:
    """A queue gets a job for each network. Here they share jobs, which take seconds to start."""
    networks = [(run, network) for run in runs for network in run.networks]
    count = len(networks)
    if args.cmd.split() == ["uncertain-age", "launch"]:
        args.nj = args.nj or jobs_at_once(args.num_threads, gpu=args.device == "cuda")
        count = min(count, args.nj)
    bounds = [n * len(networks) // count for n in range(count + 1)]
    return [networks[start:stop] for start, stop in itertools.pairwise(bounds)]


def _runs(args: argparse.Namespace, folds: int | None) -> list[Run]:
    init = None
    if args.init:
        folder = BUNDLED / "compact" if args.init == "bundled" else Path(args.init)
        if folder.resolve().is_relative_to(args.model_dir.resolve()):
            raise UsageError(f"--init {folder} would be overwritten; name another MODEL_DIR")
        init = StoredModel.open(folder)
    system = load_system(args.system or (init.kind if init else "paper"), *args.conf_dir or ())
    if init:
        system = _for_fine_tuning(system, init)
    given = {n: value for n in ("epochs", "seed") if (value := getattr(args, n)) is not None}
    places = [
        (data, args.model_dir / str(k) if folds else args.model_dir, args.precision, init)
        for k, data in enumerate(fold_dirs(args.data_dir, "train"), 1)
    ]
    if args.noise_dir and system.kind != "compact":
        raise UsageError("--noise-dir is for the compact system")
    if isinstance(system, PaperSystem):
        system = replace(system, training=replace(system.training, **given))
        return [PaperRun(*place, system) for place in places]
    system = replace(system, training=replace(system.training, **given))
    noises = tuple(file for folder in args.noise_dir for file in audio_files(folder))
    return [EnsembleRun(*place, system, noises) for place in places]


def _for_fine_tuning(
    system: PaperSystem | EnsembleSystem, init: StoredModel
) -> PaperSystem | EnsembleSystem:
    """With the model's own sizes, and a gentler learning rate."""
    if system.kind != init.kind:
        raise UsageError(f"{init.folder} is a {init.kind} model, but the system is {system.name}")
    rate = system.training.learning_rate * _FINE_TUNING_RATE
    if isinstance(system, PaperSystem):
        network = NetworkOptions(**init.description["network"])
        return replace(
            system, network=network, training=replace(system.training, learning_rate=rate)
        )
    sizes = {name: init.description["ensemble"][name] for name in _SIZES}
    # The speaker loss would start from a random layer, and only disturb the rest.
    options = replace(system.training, learning_rate=rate, speaker_loss=0, **sizes)
    return replace(system, training=options)


def screening(args: argparse.Namespace) -> None:
    from uncertain_age.age.ensemble.screening import train_detector, train_voices
    from uncertain_age.training.device import Device, tune_process

    tune_process()
    system = load_system("compact", *args.conf_dir or ())
    assert isinstance(system, EnsembleSystem)
    noises = tuple(file for folder in args.noise_dir for file in audio_files(folder))
    (run := EnsembleRun(args.data_dir, args.out_dir, "auto", None, system, noises)).check()
    train_network, epochs = (
        (train_detector, 16) if args.network == "detector" else (train_voices, 28)
    )
    with locked(args.out_dir):
        train_network(
            run.utterances, noises, args.epochs or epochs, args.out_dir, Device.choose(args.device)
        )
