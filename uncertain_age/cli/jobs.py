"""Running a command's parts as array jobs through Kaldi's `$cmd`.

Each job repeats the command's own arguments with `--job N`, and does only that part.
"""

import argparse
import logging
import os
import re
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path

from uncertain_age.cli.arrays import SELF, log_lines, succeeded
from uncertain_age.errors import InputError, UsageError
from uncertain_age.storage.stamps import file_state

log = logging.getLogger(__name__)

_PROGRESS = re.compile(r"uncertain-age: (?!error:)(.*)")
_SAFE = re.compile(r"[\w@%+=:,./-]+", re.ASCII)
_MOST_ERRORS = 10
_MEMORY = "4G"


def run_jobs(
    args: argparse.Namespace,
    name: str,
    log_dir: Path,
    pending: Sequence[int],
    at_once: int | None = None,
) -> None:
    """Launch the pending jobs and no others, and raise InputError if any fails."""
    if not pending:
        return
    log.info("%s: %d job(s), with logs in %s", name, len(pending), log_dir)
    # The default of --nj depends on the machine, and jobs may run on another.
    words = [*SELF, *args.argv, *(("--nj", str(args.nj)) if args.nj else ())]
    numbers = range(pending[0], pending[-1] + 1)
    if len(numbers) > len(pending):  # a launcher takes only a range, so count through a list
        name, numbers = f"{name}_rerun", range(1, len(pending) + 1)
        words += ["--pending", ",".join(map(str, pending))]
    log_dir, here = log_dir.absolute(), os.getcwd()
    variable = "JOB"
    while any(variable in word for word in (*words, str(log_dir), here)):  # all get replaced
        variable += "X"
    launcher, launch_dir = _launcher(args.cmd, log_dir)
    command = [
        *launcher,
        *_requests(args, launcher, at_once),
        f"{variable}={numbers[0]}:{numbers[-1]}",
        str(log_dir / f"{name}.{variable}.log"),
        *(("cd", shell_word(here), "&&") if launch_dir else ()),
        *map(shell_word, words),
        *("--job", variable),
    ]
    logs = {job: log_dir / f"{name}.{n}.log" for job, n in zip(pending, numbers, strict=True)}
    log_dir.mkdir(parents=True, exist_ok=True)
    for path in logs.values():
        path.unlink(missing_ok=True)
    if _follow(command, launch_dir, logs):
        raise InputError(f"{name} failed; rerun to repeat what is unfinished{_failures(logs)}")


def _launcher(cmd: str, log_dir: Path) -> tuple[list[str], str | None]:
    """The launcher's words, and the directory to start it in, if not this one."""
    if not (words := shlex.split(cmd)):
        raise UsageError("--cmd is empty")
    if words[0] == "uncertain-age":
        return [*SELF, *words[1:]], None
    if re.search(r"[^\w@%+=:,./-]", str(log_dir)):
        raise UsageError(f"Kaldi's launchers cannot log to '{log_dir}': use a plainer folder name")
    if "/" in words[0] and os.path.exists(words[0]):
        words[0] = os.path.abspath(words[0])
    # Kaldi's launchers look for path.sh and conf/queue.conf in the current directory.
    return words, os.environ.get("UNCERTAIN_AGE_LAUNCH_DIR")


def _requests(args: argparse.Namespace, launcher: Sequence[str], at_once: int | None) -> list[str]:
    """Only options that run.pl, queue.pl and slurm.pl all know. Those in `$cmd` itself win."""
    wanted = {
        "--mem": _MEMORY,
        "--num-threads": getattr(args, "num_threads", 1),
        "--gpu": int(getattr(args, "device", None) == "cuda"),
        "--max-jobs-run": at_once,
    }
    requests = []
    for name, value in wanted.items():
        if value and not any(word.startswith(name) for word in launcher):  # as --mem-per-cpu does
            requests += [name, str(value)]
    return requests


def shell_word(word: str) -> str:
    """Launchers requote words with white space, and bash then parses them: so leave none."""
    if _SAFE.fullmatch(word):
        return word
    escaped = (
        chr(byte) if _SAFE.fullmatch(chr(byte)) else f"\\x{byte:02x}" for byte in os.fsencode(word)
    )
    return f"$'{''.join(escaped)}'"


def _follow(command: Sequence[str], folder: str | None, logs: dict[int, Path]) -> int:
    """Wait for the launcher, and meanwhile pass on what the jobs say."""
    try:
        process = subprocess.Popen(command, cwd=folder)
    except FileNotFoundError:
        raise UsageError(f"--cmd: '{command[0]}' is not on the PATH") from None
    seen, states = dict.fromkeys(logs, 0), dict[int, object]()
    try:
        while True:
            try:
                status = process.wait(1)
            except subprocess.TimeoutExpired:
                status = None
            for number, path in logs.items():
                if (state := file_state(path)) != states.get(number):
                    lines = log_lines(path)
                    for said in filter(None, map(_PROGRESS.fullmatch, lines[seen[number] :])):
                        log.info("job %d: %s", number, said[1])
                    seen[number], states[number] = len(lines), state
            if status is not None:
                return status
    finally:
        process.terminate()
        process.wait()


def _failures(logs: dict[int, Path]) -> str:
    found = []
    for path in (path for path in logs.values() if not succeeded(path)):
        said = [line for line in log_lines(path) if line and not line.startswith("#")]
        errors = [line.partition("error: ")[2] for line in said if ": error: " in line]
        found += [f"\n  {path}: {line}" for line in errors or said[-1:] or ["no output"]]
    return "".join(found[:_MOST_ERRORS])
