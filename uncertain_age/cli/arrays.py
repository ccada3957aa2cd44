"""Kaldi's launcher convention: `[--name value]... [JOB=1:N] LOG COMMAND...`."""

import os
import re
import sys
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from uncertain_age.errors import InputError, UsageError

SELF = (sys.executable, "-P", "-m", "uncertain_age")
_RANGE = re.compile(r"([A-Za-z_]\w*)=(\d+)(?::(\d+))?", re.ASCII)
_MOST = 1_000_000  # of jobs, threads or GPUs
_SAFE = re.compile(r"[\w@%+=:,./-]+", re.ASCII)
_COUNTS = ("--max-jobs-run", "--num-threads", "--gpu")
# How run.pl, and queue.pl or slurm.pl, end a job's log.
_ENDING = re.compile(r"# (?:Ended \(code ([^)]+)\)|Finished at .* with status (\d+)$)")


@dataclass(frozen=True)
class JobArray:
    max_jobs: int  # 0 for no limit
    threads: int
    gpus: int
    options: dict[str, str | None]  # any others; None for a flag
    variable: str | None  # None for a single job
    numbers: range
    log: str
    words: tuple[str, ...]

    @classmethod
    def parse(cls, arguments: Sequence[str]) -> "JobArray":
        words, options, array = deque(arguments), dict[str, str | None](), None
        while len(words) > 1:
            if words[0].startswith("--"):
                name, equals, value = words.popleft().partition("=")
                flag = words[0].startswith("--") or _RANGE.fullmatch(words[0])
                options[name] = value if equals else None if flag else words.popleft()
            elif not array and (array := _RANGE.fullmatch(words[0])):
                words.popleft()
            else:
                break
        if len(words) < 2 or words[0].startswith("-"):
            raise UsageError("expected [--name value]... [JOB=1:N] LOG COMMAND...")
        limit, threads, gpus = (_count(name, options.pop(name, "0")) for name in _COUNTS)
        log = words.popleft()
        if not log or re.fullmatch(r"\w+=[-\w:]*", log):
            raise UsageError(f"'{log}' is neither the name of a log nor a range such as JOB=1:4")
        first, last = (
            (_count(array[1], n) for n in (array[2], array[3] or array[2])) if array else (1, 1)
        )
        if array and not 1 <= first <= last:
            raise UsageError(f"{array[0]} is not a range that starts at 1 or above")
        if array and first < last and array[1] not in log:
            raise UsageError(f"the log name {log} must contain {array[1]}")
        variable, numbers = array[1] if array else None, range(first, last + 1)
        return cls(limit, max(threads, 1), gpus, options, variable, numbers, log, tuple(words))

    def fill(self, text: str, number: int | str) -> str:
        return text.replace(self.variable, str(number)) if self.variable else text

    def log_of(self, number: int) -> Path:
        return Path(self.fill(self.log, number))

    def command_of(self, number: int) -> str:
        return self.fill(" ".join(map(_as_run_pl_quotes, self.words)), number)

    def raise_if_any(self, failed: Sequence[Path]) -> None:
        if failed:
            raise InputError(f"{len(failed)} of {len(self.numbers)} jobs failed; see {failed[0]}")


def _count(name: str, text: str | None) -> int:
    if not (text and re.fullmatch(r"[0-9]{1,7}", text) and int(text) <= _MOST):
        raise UsageError(f"{name} takes whole numbers up to {_MOST:,}")
    return int(text)


def shell_word(word: str) -> str:
    """Launchers requote words with white space, and bash then parses them: so leave none."""
    if _SAFE.fullmatch(word):
        return word
    escaped = (
        chr(byte) if _SAFE.fullmatch(chr(byte)) else f"\\x{byte:02x}" for byte in os.fsencode(word)
    )
    return f"$'{''.join(escaped)}'"


def _as_run_pl_quotes(word: str) -> str:
    """Only words with white space are quoted, so that `|` and `>` act as operators."""
    if re.fullmatch(r"\S+", word, re.ASCII):
        return word
    return f"'{word}'" if '"' in word else f'"{word}"'


def log_lines(log: Path) -> list[str]:
    """The finished lines of a log that may not have begun."""
    try:
        return log.read_text(errors="replace").split("\n")[:-1]
    except FileNotFoundError:
        return []


def exit_status(log: Path) -> str | None:
    """As the log's last remark gives it; None if the job has not ended."""
    remark = next((line for line in reversed(log_lines(log)) if line.startswith("# ")), "")
    ending = _ENDING.match(remark)
    return ending[1] or ending[2] if ending else None
