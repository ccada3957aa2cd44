"""Running a command's parts as array jobs through Kaldi's `$cmd`.

Each job repeats the command's own arguments with `--job N`, and does only that part.
"""

import argparse
import logging
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from uncertain_age.errors import InputError, UsageError

log = logging.getLogger(__name__)

SELF = (sys.executable, "-P", "-m", "uncertain_age")
PROGRESS = re.compile(r"uncertain-age: (.*)")
_SAFE = re.compile(r"[\w@%+=:,./-]+", re.ASCII)
_MOST_ERRORS = 10


def run_jobs(
    args: argparse.Namespace,
    name: str,
    log_dir: Path,
    pending: Sequence[int],
    requests: Sequence[str] = (),
) -> None:
    """Launch the jobs from the first pending one to the last; finished ones return at once."""
    if not pending:
        return
    launcher = shlex.split(args.cmd)
    if not launcher:
        raise UsageError("--cmd is empty")
    if launcher[0] == "uncertain-age":
        launcher[:1] = SELF
    elif re.search(r"[^\w@%+=:,./-]", str(log_dir)):
        raise UsageError(f"Kaldi's launchers cannot log to '{log_dir}': use a plainer folder name")
    # The default of --nj depends on the machine, and jobs may run on another.
    words = [*SELF, *args.argv, *(("--nj", str(args.nj)) if args.nj else ())]
    variable = "JOB"
    while any(variable in word for word in (*words, str(log_dir))):  # every match is replaced
        variable += "X"
    logs = {n: log_dir / f"{name}.{n}.log" for n in range(min(pending), max(pending) + 1)}
    log_dir.mkdir(parents=True, exist_ok=True)
    for path in logs.values():
        path.unlink(missing_ok=True)
    command = [
        *launcher,
        *requests,
        f"{variable}={min(pending)}:{max(pending)}",
        str(log_dir / f"{name}.{variable}.log"),
        *map(shell_word, words),
        *("--job", variable),
    ]
    log.info("%s: %d job(s), with logs in %s", name, len(pending), log_dir)
    if _follow(command, logs):
        raise InputError(f"{name} failed; rerun to repeat what is unfinished{_failures(logs)}")


def shell_word(word: str) -> str:
    """Launchers requote words with white space, and bash then parses them: so leave none."""
    if _SAFE.fullmatch(word):
        return word
    escaped = (
        chr(byte) if _SAFE.fullmatch(chr(byte)) else f"\\x{byte:02x}" for byte in os.fsencode(word)
    )
    return f"$'{''.join(escaped)}'"


def _follow(command: Sequence[str], logs: dict[int, Path]) -> int:
    """Wait for the launcher, and meanwhile pass on what the jobs say."""
    try:
        process = subprocess.Popen(command)
    except FileNotFoundError:
        raise UsageError(f"--cmd: '{command[0]}' is not on the PATH") from None
    seen = dict.fromkeys(logs, 0)
    try:
        while True:
            try:
                status = process.wait(1)
            except subprocess.TimeoutExpired:
                status = None
            for number, path in logs.items():
                lines = _lines(path)
                for line in lines[seen[number] :]:
                    if (said := PROGRESS.fullmatch(line)) and not said[1].startswith("error:"):
                        log.info("job %d: %s", number, said[1])
                seen[number] = len(lines)
            if status is not None:
                return status
    finally:
        process.terminate()
        process.wait()


def _lines(path: Path) -> list[str]:
    """The finished lines of a log that may not have begun."""
    return path.read_text(errors="replace").split("\n")[:-1] if path.is_file() else []


def _failures(logs: dict[int, Path]) -> str:
    found = []
    for path in logs.values():
        lines = _lines(path)
        if not (lines and re.search(r"\(code 0\)|with status 0", lines[-1])):
            said = [line for line in lines if line and not line.startswith("#")]
            errors = [line.partition("error: ")[2] for line in said if ": error: " in line]
            found += [f"\n  {path}: {line}" for line in errors or said[-1:] or ["no output"]]
    return "".join(found[:_MOST_ERRORS])
