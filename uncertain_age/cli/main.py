"""The `uncertain-age` command."""

import argparse
import importlib
import logging
import os
import signal
import sys
from collections.abc import Sequence

from uncertain_age.cli import interrupts, launcher, slurm
from uncertain_age.cli.parser import build_parser
from uncertain_age.errors import InputError, UsageError
from uncertain_age.report.results import printable

log = logging.getLogger("uncertain_age")
_LAUNCHERS = {"launch": launcher.launch, "slurm": slurm.launch}


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        level = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        lines = map(printable, record.getMessage().split("\n"))  # names may hold terminal codes
        return f"uncertain-age: {level}" + "\n".join(lines)


def main(argv: Sequence[str] | None = None) -> int:
    """Return 0 if all went well, 1 if any input failed, and 2 for wrong usage."""
    words = list(sys.argv[1:] if argv is None else argv)
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    log.handlers, log.level = [handler], logging.INFO
    # So that a kill, like Ctrl-C, stops the jobs and removes partial files.
    interrupts.stop_once()
    try:
        # A launcher's arguments end in another command, which argparse must not see.
        if words and words[0] in _LAUNCHERS and words[1:] not in (["--help"], ["-h"]):
            _LAUNCHERS[words[0]](words[1:])
            return 0
        return _dispatch(build_parser().parse_args(words), words)
    except InputError as error:
        log.error("%s", error)
        return 2 if isinstance(error, UsageError) else 1
    except BrokenPipeError:  # as after `| head`; Python would else complain again as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except MemoryError:
        log.error("out of memory")
        return 1
    except OSError as error:
        log.error("%s", f"{error.filename}: {error.strerror}" if error.filename else error)
        return 1
    except KeyboardInterrupt:
        return 130


def _dispatch(args: argparse.Namespace, words: list[str]) -> int:
    args.argv = words
    if getattr(args, "pending", None):
        args.job = int(args.pending.split(",")[args.job - 1])
    # Set before NumPy loads: idle BLAS threads spin, and jobs must keep to what they asked for.
    os.environ.update(
        dict.fromkeys(launcher.THREAD_VARIABLES, str(getattr(args, "num_threads", None) or 1))
    )
    module, function = args.handler.split(":")
    return int(getattr(importlib.import_module(f"uncertain_age.cli.{module}"), function)(args) or 0)
