"""The default `$cmd`: Kaldi's run.pl convention, on this machine.

uncertain-age launch [--max-jobs-run N] [--num-threads N] [JOB=1:N] LOG COMMAND...
"""

import os
import re
import subprocess
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from uncertain_age.errors import InputError, UsageError

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_OPTIONS = {"--max-jobs-run": 0, "--num-threads": 1, "--gpu": 0}
_IGNORED = ("--mem", "--config")  # requests that only a queue can honour
_RANGE = re.compile(r"([A-Za-z_]\w*)=(\d+)(?::(\d+))?")


def cpu_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def launch(arguments: Sequence[str]) -> None:
    """Run every job to its end, and raise InputError if any failed."""
    options, jobs = _parse(deque(arguments))
    threads = max(options["--num-threads"], 1)
    # No device is assigned, so GPU jobs take turns.
    limit = options["--max-jobs-run"] or (1 if options["--gpu"] else max(cpu_count() // threads, 1))
    environment = os.environ | dict.fromkeys(THREAD_VARIABLES, str(threads))
    waiting, failed = deque(jobs), []
    running: dict[subprocess.Popen[bytes], tuple[Path, float]] = {}
    try:
        while waiting or running:
            while waiting and len(running) < limit:
                log, command = waiting.popleft()
                running[_start(log, command, environment)] = log, time.monotonic()
            time.sleep(0.02)
            for process in [p for p in running if p.poll() is not None]:
                log, started = running.pop(process)
                _close_log(log, process.returncode, round(time.monotonic() - started), threads)
                failed += [log] if process.returncode else []
    finally:
        _stop(list(running))
    if failed:
        raise InputError(f"{len(failed)} of {len(jobs)} jobs failed; see {min(failed)}")


def _parse(words: deque[str]) -> tuple[dict[str, int], list[tuple[Path, str]]]:
    options, array = dict(_OPTIONS), None
    while words and (words[0].startswith("-") or (not array and _RANGE.fullmatch(words[0]))):
        word = words.popleft()
        if not word.startswith("-"):
            array = _RANGE.fullmatch(word)
        elif word in _IGNORED and words:
            words.popleft()
        elif word in options and words and words[0].isdecimal():
            options[word] = int(words.popleft())
        else:
            raise UsageError(f"launch: unknown option {word}, or no number after it")
    if len(words) < 2:
        raise UsageError("usage: uncertain-age launch [options] [JOB=1:N] LOG COMMAND...")
    log, command = words.popleft(), " ".join(map(_as_run_pl_quotes, words))
    if not array:
        return options, [(Path(log), command)]
    variable, first, last = array[1], int(array[2]), int(array[3] or array[2])
    if not 1 <= first <= last:
        raise UsageError(f"launch: {array[0]} is not a range that starts at 1 or above")
    if first < last and variable not in log:
        raise UsageError(f"launch: the log name {log} must contain {variable}")
    numbers = map(str, range(first, last + 1))
    return options, [
        (Path(log.replace(variable, n)), command.replace(variable, n)) for n in numbers
    ]


def _as_run_pl_quotes(word: str) -> str:
    """Only words with white space are quoted, so that `|` and `>` act as operators."""
    if re.fullmatch(r"\S+", word):
        return word
    return f"'{word}'" if '"' in word else f'"{word}"'


def _start(log: Path, command: str, environment: dict[str, str]) -> subprocess.Popen[bytes]:
    log.parent.mkdir(parents=True, exist_ok=True)
    log.write_text(f"# {command}\n# Started at {time.ctime()}\n#\n")
    with log.open("ab") as stream:
        return subprocess.Popen(
            ["bash", "-o", "pipefail", "-c", command],
            stdin=subprocess.DEVNULL,
            stdout=stream,
            stderr=stream,
            env=environment,
        )


def _close_log(log: Path, status: int, seconds: int, threads: int) -> None:
    with log.open("a") as stream:
        stream.write(f"# Accounting: time={seconds} threads={threads}\n")
        stream.write(f"# Ended (code {status}) at {time.ctime()}, elapsed time {seconds} seconds\n")


def _stop(processes: Sequence[subprocess.Popen[bytes]]) -> None:
    for process in processes:
        process.terminate()
    for process in processes:
        with suppress(subprocess.TimeoutExpired):
            process.wait(5)
        process.kill()
