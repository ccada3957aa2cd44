"""The default `$cmd`: array jobs on this machine, as Kaldi's run.pl does them."""

import os
import subprocess
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from io import FileIO
from pathlib import Path

from uncertain_age.cli.arrays import JobArray
from uncertain_age.cli.interrupts import parent_watch
from uncertain_age.errors import UsageError

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_IGNORED = {"--mem", "--config"}  # requests that only a queue can honour


def cpu_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def jobs_at_once(threads: int, gpu: bool) -> int:
    """No device is assigned, so GPU jobs take turns."""
    return 1 if gpu else max(cpu_count() // threads, 1)


@dataclass(frozen=True)
class _Job:
    process: subprocess.Popen[bytes]
    log: Path
    stream: FileIO  # kept open: by the time the job ends, a rerun's log may have this name
    threads: int
    started: float

    @classmethod
    def start(cls, array: JobArray, number: int) -> "_Job":
        log, command = array.log_of(number), array.command_of(number)
        log.parent.mkdir(parents=True, exist_ok=True)
        log.write_bytes(b"")
        stream = FileIO(log, "a")
        _remark(stream, f"# {command}\n# Started at {time.ctime()}\n#\n")
        process = subprocess.Popen(
            ["bash", "-o", "pipefail", "-c", "--", command],
            stdin=subprocess.DEVNULL,
            stdout=stream,
            stderr=stream,
            env=os.environ | dict.fromkeys(THREAD_VARIABLES, str(array.threads)),
        )
        return cls(process, log, stream, array.threads, time.monotonic())

    def close_log(self) -> None:
        status, seconds = self.process.wait(), round(time.monotonic() - self.started)
        with self.stream:
            _remark(
                self.stream,
                f"# Accounting: time={seconds} threads={self.threads}\n"
                f"# Ended (code {status}) at {time.ctime()}, elapsed time {seconds} seconds\n",
            )


def _remark(log: FileIO, text: str) -> None:
    data = os.fsencode(text)
    try:
        while data:  # a full disk takes a part first, and only then says why
            data = data[log.write(data) :]
    except OSError as error:
        error.filename = log.name
        raise


def launch(arguments: Sequence[str]) -> None:
    """Run every job to its end, and raise InputError if any failed."""
    array, check_parent = JobArray.parse(arguments), parent_watch()
    if unknown := sorted(array.options.keys() - _IGNORED):
        raise UsageError(f"unknown launcher option {unknown[0]}")
    limit = array.max_jobs or jobs_at_once(array.threads, gpu=array.gpus > 0)
    waiting, running, failed = deque(array.numbers), list[_Job](), []
    try:
        while waiting or running:
            check_parent()
            while waiting and len(running) < limit:
                running.append(_Job.start(array, waiting.popleft()))
            time.sleep(0.02)
            for job in [job for job in running if job.process.poll() is not None]:
                running.remove(job)
                job.close_log()
                if job.process.returncode:
                    failed.append(job.log)
    finally:
        _stop(running)
    array.raise_if_any(sorted(failed))


def _stop(jobs: Sequence[_Job]) -> None:
    for job in jobs:
        job.process.terminate()
    for job in jobs:
        with suppress(subprocess.TimeoutExpired):
            job.process.wait(5)
        job.process.kill()
        with suppress(OSError):  # a full disk must not keep the other jobs alive
            job.close_log()
