"""Running a command's parts as array jobs through Kaldi's `$cmd`.

Each job repeats the command's own arguments with `--job N`, and does only that part.
"""

import argparse
import errno
import logging
import os
import re
import shlex
import subprocess
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import TypeVar

from uncertain_age.cli.arrays import SELF, exit_status, log_lines, shell_word
from uncertain_age.cli.interrupts import PARENT
from uncertain_age.errors import InputError, UsageError
from uncertain_age.storage.files import locked
from uncertain_age.storage.stamps import file_state

log = logging.getLogger(__name__)
T = TypeVar("T")

_PROGRESS = re.compile(r"uncertain-age: (?!error:)(.*)")
_NO_ROOM = tuple(map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)))
_MOST_ERRORS = 10
_MEMORY = "4G"


def own_part(args: argparse.Namespace, parts: Sequence[T]) -> T:
    """In a job, the part that is its to do."""
    if args.job > len(parts):
        raise InputError(f"there is no job {args.job} of {len(parts)}: have the inputs changed?")
    return parts[int(args.job) - 1]


def job_lock(args: argparse.Namespace, folder: Path) -> AbstractContextManager[None]:
    """A queue may still be running this job for a step that was killed."""
    return locked(folder, f"job{args.job}.lock")


def run_jobs(
    args: argparse.Namespace,
    name: str,
    log_dir: Path,
    pending: Sequence[int],
    at_once: int | None = None,
    unfinished: Callable[[], Sequence[int]] = tuple,
) -> None:
    """Launch the pending jobs and no others, and raise InputError if any fails.

    `unfinished` is asked afterwards: a launcher's word does not show that the results are there.
    """
    if not pending:
        return
    log.info("%s: %d job(s), with logs in %s", name, len(pending), log_dir)
    # These may not be as typed: the default of --nj depends on the machine, and jobs run on others.
    settled = {"--nj": args.nj, "--num-threads": getattr(args, "num_threads", None)}
    options = [word for flag, value in settled.items() if value for word in (flag, str(value))]
    stem, numbers = name, range(pending[0], pending[-1] + 1)
    if len(numbers) > len(pending):  # a launcher takes only a range, so count through a list
        stem, numbers = f"{name}_rerun", range(1, len(pending) + 1)
        options += ["--pending", ",".join(map(str, pending))]
    log_dir, here = log_dir.absolute(), os.getcwd()
    variable = "JOB"
    while any(variable in word for word in (*SELF, *args.argv, str(log_dir), here)):
        variable += "X"  # every occurrence gets replaced
    end = [*args.argv, "--"].index("--")  # of the options
    words = [*SELF, *args.argv[:end], *options, "--job", variable, *args.argv[end:]]
    launcher, launch_dir = _launcher(args.cmd, log_dir)
    command = [
        *launcher,
        *_requests(args, launcher, at_once),
        f"{variable}={numbers[0]}:{numbers[-1]}",
        str(log_dir / f"{stem}.{variable}.log"),
        *(("cd", shell_word(here), "&&") if launch_dir else ()),
        *map(shell_word, words),
    ]
    logs = {job: log_dir / f"{stem}.{n}.log" for job, n in zip(pending, numbers, strict=True)}
    log_dir.mkdir(parents=True, exist_ok=True)
    for path in logs.values():
        path.unlink(missing_ok=True)
    status, complaint = _follow(command, launch_dir, logs)
    if status == 2 and complaint:
        raise UsageError(f"--cmd: {complaint}")
    if status:
        complaint = complaint or f"{launcher[0]} ended with status {status}"
        raise InputError(f"{name} failed: {_causes(logs.values(), complaint)}")
    if left := unfinished():
        raise InputError(
            f"{name}: job {left[0]} left no result. Either its inputs changed meanwhile, so run "
            f"this again, or --cmd '{args.cmd}' does not run jobs and wait for them"
        )


def _launcher(cmd: str, log_dir: Path) -> tuple[list[str], str | None]:
    """The launcher's words, and the directory to start it in, if not this one."""
    try:
        words = shlex.split(cmd)
    except ValueError as error:
        raise UsageError(f"--cmd: {str(error).lower()} in {cmd}") from None
    if not words:
        raise UsageError("--cmd is empty")
    if words[0] == "uncertain-age":
        if words[1:2] not in (["launch"], ["slurm"]):
            raise UsageError("--cmd: ours are 'uncertain-age launch' and 'uncertain-age slurm'")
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


def _follow(command: Sequence[str], folder: str | None, logs: dict[int, Path]) -> tuple[int, str]:
    """Pass on what the jobs say. Return the launcher's status and, if it is ours, its error."""
    ours = tuple(command[: len(SELF)]) == SELF
    try:
        process = subprocess.Popen(
            command,
            cwd=folder,
            stderr=subprocess.PIPE if ours else None,
            env=os.environ | {PARENT: str(os.getpid())} if ours else None,
        )
    except OSError as error:
        raise UsageError(f"--cmd: cannot run '{command[0]}': {error.strerror}") from None
    seen, states, complaint = dict.fromkeys(logs, 0), dict[int, object](), b""
    with process:
        try:
            while process.returncode is None:
                with suppress(subprocess.TimeoutExpired):
                    complaint = process.communicate(timeout=1)[1] or b""
                for number, path in logs.items():
                    if (state := file_state(path)) != states.get(number):
                        lines = log_lines(path)
                        for said in filter(None, map(_PROGRESS.fullmatch, lines[seen[number] :])):
                            log.info("job %d: %s", number, said[1])
                        seen[number], states[number] = len(lines), state
        finally:
            process.terminate()
            process.wait()
    return process.returncode, os.fsdecode(complaint).strip().split("error: ", 1)[-1]


def _causes(logs: Iterable[Path], complaint: str) -> str:
    """Each cause once, with the first log that gives it; or else the launcher's own."""
    causes: dict[str, Path] = {}
    for path in logs:
        if (status := exit_status(path)) != "0":
            said = [line for line in log_lines(path) if line and not line.startswith("#")]
            errors = [line.partition("error: ")[2] for line in said if ": error: " in line]
            if not errors and (status or said):
                ending = f"ended with status {status}" if status else "did not end"
                errors = [" after: ".join([f"the job {ending}", *said[-1:]])]
            for error in errors:
                causes.setdefault(error, path)
    for cause in (*causes, complaint):
        if cause.endswith(_NO_ROOM):  # whatever else went wrong follows from this
            return f"{cause}; make room, and run this again"
    lines = [f"{path}: {cause}" for cause, path in causes.items()] or [complaint]
    if len(lines) > _MOST_ERRORS:
        lines[_MOST_ERRORS:] = [f"and {len(lines) - _MOST_ERRORS} more"]
    return "\n  ".join(lines if len(lines) == 1 else [f"{len(causes)} errors", *lines])
