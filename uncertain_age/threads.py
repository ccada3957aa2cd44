"""Keeping BLAS to one thread for the length of a call.

Our matrices are too small to gain from more, and BLAS threads wait by spinning: with one core busy
elsewhere, a prediction took 30 times as long.
"""

import functools
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

_lock, _limit, _callers = threading.Lock(), ExitStack(), 0


@functools.cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def allowed_threads() -> int:
    """As many as BLAS may use, and so as OMP_NUM_THREADS says."""
    return max((int(pool["num_threads"]) for pool in _blas().info()), default=1)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The setting is the process's, so the last caller to leave restores it."""
    global _callers
    with _lock:
        if not _callers:
            _limit.enter_context(_blas().limit(limits=1))
        _callers += 1
    try:
        yield
    finally:
        with _lock:
            _callers -= 1
            if not _callers:
                _limit.close()
