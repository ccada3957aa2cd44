"""Commands that compute features."""

import argparse
import logging
import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from uncertain_age.cli.jobs import job_lock, own_part, run_jobs
from uncertain_age.errors import InputError, UsageError
from uncertain_age.features.options import PART_NAMES, FeatureOptions
from uncertain_age.features.store import FeatureStore, FrontEnd
from uncertain_age.kaldi.archives import open_writer
from uncertain_age.kaldi.datadir import Utterance, list_recordings, read_data_dir
from uncertain_age.kaldi.sources import Source
from uncertain_age.kaldi.streams import parse_specifier
from uncertain_age.kaldi.tables import read_scp
from uncertain_age.memory import keep_freed_memory
from uncertain_age.storage.files import locked

if TYPE_CHECKING:
    from uncertain_age.age.system import EnsembleSystem, PaperSystem

log = logging.getLogger(__name__)


def features(args: argparse.Namespace) -> int:
    keep_freed_memory()
    from uncertain_age.features.extractor import Extractor

    files = {part: path for part in PART_NAMES if (path := getattr(args, f"{part}_config"))}
    extractor = Extractor(FeatureOptions.read(files))
    utterances, failed = _listed_utterances(args), 0
    with ExitStack() as stack:
        write = stack.enter_context(open_writer(args.wspecifier))
        write_vad = stack.enter_context(open_writer(args.write_vad)) if args.write_vad else None
        for key, result in extractor.each(utterances):
            if isinstance(result, InputError):
                log.error("%s: %s", key, result)
                failed += 1
                continue
            write(key, result.matrix)
            if write_vad:
                write_vad(key, result.vad)
        if failed == len(utterances):  # raised here, so that an earlier archive stays
            raise InputError(f"{args.rspecifier}: no utterance gave features")
    log.info("features of %d utterances; %d failed", len(utterances) - failed, failed)
    return 1 if failed else 0


def _listed_utterances(args: argparse.Namespace) -> list[Utterance]:
    kinds, _, name = parse_specifier(args.rspecifier)
    if kinds != ["scp"]:
        raise UsageError(f"'{args.rspecifier}': audio is read from scp:wav.scp; see --segments")
    return list_recordings(read_scp(name, Source), args.segments)


def _front_end(
    system: "PaperSystem | EnsembleSystem", args: argparse.Namespace
) -> tuple[Mapping[str, Any], Callable[[], FrontEnd]]:
    """What decides the features, and how a job starts making them."""
    from uncertain_age.age.system import EnsembleSystem

    if args.encoder and not getattr(system, "encoder", None):
        raise UsageError("--encoder needs --system encoder")
    if isinstance(system, EnsembleSystem):
        from uncertain_age.age.ensemble.features import SpeechFeatures, feature_record

        if encoder := system.encoder:
            name = args.encoder or encoder.name
            encoder = replace(encoder, name=os.path.abspath(name) if os.path.isdir(name) else name)
        return feature_record(encoder), lambda: SpeechFeatures(encoder, args.device)

    def start() -> FrontEnd:
        from uncertain_age.features.extractor import Extractor

        (extractor := Extractor(system.features)).compile()
        return extractor

    return system.features.to_dict(), start


def make(args: argparse.Namespace) -> int:
    from uncertain_age.age.system import load_system

    system = load_system(args.system, *args.conf_dir or ())
    record, front_end = _front_end(system, args)
    if not args.data_dir.is_dir():
        raise InputError(f"{args.data_dir}: no such folder")
    if args.job:
        return _compute(
            args, FeatureStore(args.data_dir, read_data_dir(args.data_dir), record), front_end
        )
    if not getattr(system, "encoder", None):  # only it has a network to run here
        args.device, args.num_threads = "cpu", 1
    with locked(args.data_dir):
        store = FeatureStore(args.data_dir, read_data_dir(args.data_dir), record)
        if store.is_current(args.skip_bad):
            log.info("%s: features are up to date", args.data_dir)
            return 0
        shards = store.finished_shards(args.skip_bad) or store.shards(args.nj)

        def pending() -> list[int]:
            return [n for n, shard in enumerate(shards, 1) if not shard.is_done(args.skip_bad)]

        store.withdraw()
        try:
            run_jobs(args, "features", args.data_dir / "log", pending(), unfinished=pending)
        except InputError as error:
            if pending() and all(shard.is_done(skip_bad=True) for shard in shards):
                error.args = (f"{error}; to go on without bad audio, give --skip-bad true",)
            raise
        if failed := store.collect(shards):
            log.warning("%d utterances have no features: %s", failed, args.data_dir / "utt2error")
    return 0


def _compute(args: argparse.Namespace, store: FeatureStore, start: Callable[[], FrontEnd]) -> int:
    keep_freed_memory()
    shard = own_part(args, store.shards(args.nj))
    with job_lock(args, shard.index.parent):
        errors = {} if shard.is_done(args.skip_bad) else shard.compute(start())
    for key, message in errors.items():
        log.log(logging.WARNING if args.skip_bad else logging.ERROR, "%s: %s", key, message)
    return 1 if errors and not args.skip_bad else 0
