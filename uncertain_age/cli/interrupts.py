"""Stopping in good order: on Ctrl-C, on SIGTERM, or when the step that started us has died."""

import os
import signal
from collections.abc import Callable

PARENT = "UNCERTAIN_AGE_PARENT"  # a step gives its launcher its process id in this variable


def stop_once() -> None:
    """The first of these signals raises KeyboardInterrupt, and later ones do nothing.

    After Ctrl-C a process hears from the terminal and then from its parent, during its clean-up.
    """
    stopping = False

    def stop(*_: object) -> None:
        nonlocal stopping
        if not stopping:
            stopping = True
            raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, stop)
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # as it is in a script's background
        signal.signal(signal.SIGINT, stop)


def parent_watch() -> Callable[[], None]:
    """A check that interrupts a step's launcher once nobody is left to gather its jobs' work."""
    parent = os.environ.pop(PARENT, None)

    def check() -> None:
        if parent and parent != str(os.getppid()):
            signal.raise_signal(signal.SIGTERM)

    return check
