"""A `$cmd` for users without Kaldi: it submits one Slurm array, and waits for it."""

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Sequence

from uncertain_age.cli.arrays import SELF, JobArray, exit_status, shell_word
from uncertain_age.cli.interrupts import parent_watch
from uncertain_age.errors import InputError, UsageError

_LONGEST_POLL = 15.0  # seconds; a shared controller should not be asked more often for long
_LOG_DELAY = 30  # seconds that a shared file system may take to show a log's end


def launch(arguments: Sequence[str]) -> None:
    """Options other than Kaldi's go to sbatch as they are, such as `--partition short`."""
    array, check_parent = JobArray.parse(arguments), parent_watch()
    if not shutil.which("sbatch"):
        raise UsageError("Slurm's sbatch is not on the PATH")
    logs = list(map(array.log_of, array.numbers))
    for log in logs:
        log.parent.mkdir(parents=True, exist_ok=True)
        log.unlink(missing_ok=True)
    job = None
    try:
        # An interrupt must wait until there is an id to cancel.
        held = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
        try:
            job = _submit(array)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, held)
        _wait(job, check_parent)
        job = None
    finally:
        if job:
            subprocess.run(["scancel", job], check=False, start_new_session=True)
    for _ in range(_LOG_DELAY):
        if all(map(exit_status, logs)):
            break
        time.sleep(1)
    array.raise_if_any([log for log in logs if exit_status(log) != "0"])


def sbatch_command(array: JobArray) -> list[str]:
    limit = f"%{array.max_jobs}" if array.max_jobs else ""
    output = "%a".join(part.replace("%", "%%") for part in array.fill(array.log, "\0").split("\0"))
    if "\\" in os.path.abspath(output):  # Slurm would drop the backslash, and not fill in %a
        output = os.devnull
    return [
        "sbatch",
        "--parsable",
        "--requeue",  # a preempted job starts again, and training then resumes
        f"--job-name={array.log.rpartition('/')[2].partition('.')[0]}",
        f"--array={array.numbers[0]}-{array.numbers[-1]}{limit}",
        f"--cpus-per-task={array.threads}",
        # Slurm's own remarks, such as a time limit, go to the job's log too.
        "--open-mode=append",
        f"--output={output}",
        *([f"--gres=gpu:{array.gpus}"] if array.gpus else []),
        *(name if value is None else f"{name}={value}" for name, value in array.options.items()),
    ]


def _submit(array: JobArray) -> str:
    # On its node, each task is a local array of one.
    start = " ".join(map(shell_word, [*SELF, "launch", "--num-threads", str(array.threads)]))
    task = f"{array.variable}=$SLURM_ARRAY_TASK_ID" if array.variable else ""
    words = " ".join(map(shell_word, [array.log, *array.words]))
    script = f"#!/bin/bash\nexec {start} {task} {words}\n"
    done = subprocess.run(sbatch_command(array), input=script, capture_output=True, text=True)
    if done.returncode:
        raise InputError(" ".join(done.stderr.split()))
    return done.stdout.split()[-1].partition(";")[0]


def _wait(job: str, check_parent: Callable[[], None]) -> None:
    pause = 0.5
    while True:
        time.sleep(pause)
        check_parent()
        pause = min(pause * 1.1, _LONGEST_POLL)
        asked = subprocess.run(["squeue", "-h", "-o", "%i", "-j", job], capture_output=True)
        # Any other failure is a controller that is busy or restarting.
        if b"Invalid job id" in asked.stderr or not (asked.returncode or asked.stdout.strip()):
            return
