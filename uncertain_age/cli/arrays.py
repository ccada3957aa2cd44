"""Kaldi's launcher convention: `[--name value]... [JOB=1:N] LOG COMMAND...`."""

import re
import sys
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from uncertain_age.errors import InputError, UsageError

SELF = (sys.executable, "-P", "-m", "uncertain_age")
_RANGE = re.compile(r"([A-Za-z_]\w*)=(\d+)(?::(\d+))?")
_COUNTS = ("--max-jobs-run", "--num-threads", "--gpu")
# How run.pl, and queue.pl or slurm.pl, end the log of a job that went well.
_SUCCESS = re.compile(r"# (Ended \(code 0\)|Finished at .* with status 0$)")


@dataclass(frozen=True)
class JobArray:
    max_jobs: int  # 0 for no limit
    threads: int
    gpus: int
    options: dict[str, str]  # any others
    variable: str | None  # None for a single job
    numbers: range
    log: str
    words: tuple[str, ...]

    @classmethod
    def parse(cls, arguments: Sequence[str]) -> "JobArray":
        words, options, array = deque(arguments), {}, None
        while len(words) > 1:
            if words[0].startswith("--"):
                name, equals, value = words.popleft().partition("=")
                options[name] = value if equals else words.popleft()
            elif not array and (array := _RANGE.fullmatch(words[0])):
                words.popleft()
            else:
                break
        if len(words) < 2 or words[0].startswith("-"):
            raise UsageError("expected [--name value]... [JOB=1:N] LOG COMMAND...")
        counts = [options.pop(name, "0") for name in _COUNTS]
        if not all(map(str.isdecimal, counts)):
            raise UsageError(f"{', '.join(_COUNTS)} take whole numbers")
        log = words.popleft()
        first, last = (int(array[2]), int(array[3] or array[2])) if array else (1, 1)
        if array and not 1 <= first <= last:
            raise UsageError(f"{array[0]} is not a range that starts at 1 or above")
        if array and first < last and array[1] not in log:
            raise UsageError(f"the log name {log} must contain {array[1]}")
        limit, threads, gpus = map(int, counts)
        variable, numbers = array[1] if array else None, range(first, last + 1)
        return cls(limit, max(threads, 1), gpus, options, variable, numbers, log, tuple(words))

    def fill(self, text: str, number: int | str) -> str:
        return text.replace(self.variable, str(number)) if self.variable else text

    def log_of(self, number: int) -> Path:
        return Path(self.fill(self.log, number))

    def command_of(self, number: int) -> str:
        return self.fill(" ".join(map(_as_run_pl_quotes, self.words)), number)

    def failed(self) -> list[Path]:
        return [log for log in map(self.log_of, self.numbers) if not succeeded(log)]

    def raise_if_failed(self) -> None:
        if failed := self.failed():
            raise InputError(f"{len(failed)} of {len(self.numbers)} jobs failed; see {failed[0]}")


def _as_run_pl_quotes(word: str) -> str:
    """Only words with white space are quoted, so that `|` and `>` act as operators."""
    if re.fullmatch(r"\S+", word):
        return word
    return f"'{word}'" if '"' in word else f'"{word}"'


def log_lines(log: Path) -> list[str]:
    """The finished lines of a log that may not have begun."""
    return log.read_text(errors="replace").split("\n")[:-1] if log.is_file() else []


def succeeded(log: Path) -> bool:
    closing = [line for line in log_lines(log) if line.startswith("# ")][-1:]
    return any(map(_SUCCESS.match, closing))
