"""Many requests, shared out over this machine's cores."""

import multiprocessing
import signal
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

from uncertain_age.age.hearing import Found
from uncertain_age.age.predictor import Model
from uncertain_age.age.requests import Request, Settings
from uncertain_age.errors import InputError

_LARGEST_SHARE = 32  # requests that a worker takes at a time
_worker: tuple[Model, Settings, bool]


def hear_all(
    model: Model, requests: Sequence[Request], settings: Settings, jobs: int, one_each: bool = False
) -> Iterator[list[Found]]:
    """In order. Only the compact system is forked: torch has threads, or a GPU, of its own."""
    if min(jobs, len(requests)) < 2 or model.stored.kind != "compact":
        yield from (model.hear(request, settings, one_each, jobs) for request in requests)
    else:
        yield from _in_processes(model, requests, settings, min(jobs, len(requests)), one_each)


def _in_processes(
    model: Model, requests: Sequence[Request], settings: Settings, jobs: int, one_each: bool
) -> Iterator[list[Found]]:
    context = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(jobs, context, _start, (model, settings, one_each))
    try:
        share = min(len(requests) // (8 * jobs) + 1, _LARGEST_SHARE)
        yield from pool.map(_hear, requests, chunksize=share)
    except BrokenExecutor:
        raise InputError("a worker was killed, perhaps for lack of memory; lower --nj") from None
    finally:
        for process in context.active_children():
            process.kill()
        pool.shutdown(cancel_futures=True)


def _start(model: Model, settings: Settings, one_each: bool) -> None:
    global _worker
    _worker = model, settings, one_each
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends them


def _hear(request: Request) -> list[Found]:
    model, settings, one_each = _worker
    return model.hear(request, settings, one_each)
