"""The `uncertain-age` command."""

import argparse
import importlib
import logging
import os
import signal
import sys
from collections.abc import Sequence

from uncertain_age.cli.launcher import THREAD_VARIABLES, launch
from uncertain_age.cli.parser import build_parser
from uncertain_age.errors import InputError, UsageError

log = logging.getLogger("uncertain_age")


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        level = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        return f"uncertain-age: {level}{record.getMessage()}"


def main(argv: Sequence[str] | None = None) -> int:
    """Return 0 if all went well, 1 if any input failed, and 2 for wrong usage."""
    words = list(sys.argv[1:] if argv is None else argv)
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    log.handlers, log.level = [handler], logging.INFO
    # So that a kill, like Ctrl-C, stops the jobs and removes partial files.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if words[:1] == ["launch"] and words[1:] not in (["--help"], ["-h"]):
            launch(words[1:])
            return 0
        return _dispatch(build_parser().parse_args(map(_hyphenate, words)), words)
    except InputError as error:
        log.error("%s", error)
        return 2 if isinstance(error, UsageError) else 1
    except OSError as error:
        log.error("%s", f"{error.filename}: {error.strerror}" if error.filename else error)
        return 1
    except KeyboardInterrupt:
        return 130


def _hyphenate(word: str) -> str:
    """Kaldi takes --mfcc_config for --mfcc-config."""
    name, equals, value = word.partition("=")
    return name.replace("_", "-") + equals + value if word.startswith("--") else word


def _dispatch(args: argparse.Namespace, words: list[str]) -> int:
    args.argv = words
    # Set before NumPy loads: idle BLAS threads spin, and jobs must keep to what they asked for.
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(getattr(args, "num_threads", None) or 1)))
    module, function = args.handler.split(":")
    return int(getattr(importlib.import_module(f"uncertain_age.cli.{module}"), function)(args) or 0)
