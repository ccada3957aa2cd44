"""Commands that apply a model straight to audio."""

import argparse
import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from uncertain_age import load_model
from uncertain_age.age.batch import hear_all
from uncertain_age.age.hearing import Found, pooled
from uncertain_age.age.inputs import labelled_utterances, list_requests
from uncertain_age.age.predictor import Model
from uncertain_age.age.requests import Request, Settings, requests_of
from uncertain_age.age.result import Result
from uncertain_age.age.turns import with_turns
from uncertain_age.errors import InputError, UsageError
from uncertain_age.memory import keep_freed_memory
from uncertain_age.report.results import FORMATS, print_lines

log = logging.getLogger(__name__)

_PROGRESS_FROM = 50  # recordings


def predict(args: argparse.Namespace) -> int:
    model = _load(args)
    settings = Settings(args.level, args.max_sigma, args.prior, args.one_speaker, bool(args.plot))
    model.check(settings)
    if args.plot:
        from uncertain_age.report.timeline import check_name, draw

        check_name(args.plot)
    requests = _requests(args)
    pool = bool(args.speaker) or args.pool == "speaker"
    found = _hear(model, requests, settings, args.nj, one_each=pool)
    kept: list[Result] = []

    def results() -> Iterator[Result]:
        for own in _by_speaker(found, args.speaker) if pool else found:
            result = model.conclude(own, settings)
            if result.status == "error":
                log.error("%s", result.message)
            if args.plot or result.status == "error":
                kept.append(result)
            yield result

    rows = (result.to_dict(args.under or [18], args.over or [65]) for result in results())
    print_lines(FORMATS[args.format](rows))
    if args.plot:
        draw(kept, args.plot)
    return 1 if any(result.status == "error" for result in kept) else 0


def _load(args: argparse.Namespace) -> Model:
    keep_freed_memory()
    model = load_model(args.model, args.device)
    if model.stored.kind != "compact":
        import torch

        from uncertain_age.training.device import tune_process

        tune_process()
        torch.set_num_threads(args.nj)
    return model


def _requests(args: argparse.Namespace) -> list[Request]:
    requests = list(list_requests(args.inputs, pool_segments=args.pool != "none"))
    parts = [part for request in requests for part in request.parts]
    if args.rttm and (args.speaker or args.channel or any(part.spans for part in parts)):
        raise UsageError("--rttm says who speaks where: give no --speaker, --channel or segments")
    if args.speaker and len({part.speaker for part in parts} - {None}) > 1:
        raise UsageError("the inputs name several speakers, so give --pool speaker, not --speaker")
    if args.channel:
        requests = [
            replace(
                r,
                parts=tuple(
                    replace(p, channel=args.channel - 1) if p.channel is None else p
                    for p in r.parts
                ),
            )
            for r in requests
        ]
    return list(with_turns(requests, args.rttm)) if args.rttm else requests


def _hear(
    model: Model, requests: Sequence[Request], settings: Settings, jobs: int, one_each: bool
) -> Iterator[Found]:
    heard: Iterable[list[Found]] = hear_all(model, requests, settings, jobs, one_each)
    if len(requests) >= _PROGRESS_FROM and sys.stderr.isatty():
        from tqdm import tqdm

        tqdm.monitor_interval = 0  # a thread would not survive the workers' fork
        heard = tqdm(heard, total=len(requests), leave=False)
    return (found for own in heard for found in own)


def _by_speaker(found: Iterable[Found], everyone: str | None) -> Iterator[Found]:
    """A recording that failed keeps a row of its own."""
    speakers: dict[str, list[Found]] = {}
    for result, heard in found:
        speaker = everyone or result.speaker
        if speaker is None or result.status == "error":
            yield result, heard
        else:
            speakers.setdefault(speaker, []).append((replace(result, speaker=speaker), heard))
    yield from (pooled(speaker, own) for speaker, own in speakers.items())


def calibrate(args: argparse.Namespace) -> int:
    from uncertain_age.age.recalibration import check_folder, check_speakers, recalibrate

    model = _load(args)
    check_folder(model.stored, args.out_dir)
    utterances = {u.id: u for u in labelled_utterances(args.data)}
    if unlabelled := [key for key, u in utterances.items() if not u.age]:
        raise InputError(
            f"{args.data}: {len(unlabelled)} recordings, such as {unlabelled[0]}, have no age"
        )
    check_speakers(model.stored, list(utterances.values()), args.level)
    settings, cases, failed = Settings(level=0.5), [], False
    for found in _hear(model, requests_of(utterances.values()), settings, args.nj, one_each=True):
        result = model.conclude(found, settings)
        if result.forecast:
            cases.append((utterances[result.id], result.forecast))
        else:
            failed |= result.status == "error"
            log.warning("left out %s: %s", result.path or result.id, result.message)
    recalibrate(model.stored, cases, args.level, args.out_dir)
    return int(failed)
