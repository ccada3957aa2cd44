"""Scoring posteriors as array jobs, into a folder."""

import argparse
import functools
import glob
import heapq
import itertools
import json
import logging
import os
import re
import uuid
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from uncertain_age import __version__
from uncertain_age.cli.jobs import job_lock, run_jobs
from uncertain_age.cli.launcher import cpu_count
from uncertain_age.cli.monitor import Tally, make_scorer
from uncertain_age.errors import InputError, UsageError
from uncertain_age.kaldi.readers import files_of, split_rspecifier
from uncertain_age.monitor.inputs import read_names
from uncertain_age.monitor.scoring import Row
from uncertain_age.report.rows import as_lines
from uncertain_age.storage.bundle import bundle_checksum
from uncertain_age.storage.files import locked, read_text, write_jsonl, write_text
from uncertain_age.storage.stamps import digest, file_state

log = logging.getLogger(__name__)

SCORES, SPEAKERS, WORST = "scores.jsonl", "speakers.jsonl", "worst.tsv"
_WORST_ROWS = 1000
_WORST_FIELDS = ("id", "start", "end", "status", "predicted_accuracy", "lower", "upper", "merit")


def score(args: argparse.Namespace) -> int:
    scorer, folder = make_scorer(args), args.out_dir
    if args.job:
        posteriors, hidden = _inputs(args, args.job)
        shared = posteriors == args.rspecifier  # then the jobs take its utterances in turn
        found = scorer.utterances(
            posteriors, hidden, lambda n, _: not shared or n % args.nj == args.job - 1
        )
        with job_lock(args, folder / "parts"):
            write_jsonl(_parts(args, [args.job])[0], found)
        return 0
    args.nj = _count_jobs(args)
    speakers = read_names(args.utt2spk) if args.utt2spk else None
    with locked(folder):
        # Nothing tells whether a command would write the same again, so its parts are not reused.
        write_text(folder / "parts/run", uuid.uuid4().hex)
        parts = _parts(args, jobs := range(1, args.nj + 1))
        for name in (SCORES, SPEAKERS, WORST):
            (folder / name).unlink(missing_ok=True)
        for stale in set((folder / "parts").glob("*.jsonl*")) - set(parts):
            stale.unlink(missing_ok=True)

        def unfinished() -> list[int]:
            # A part that is named otherwise by now was made while its input was being written.
            now = zip(jobs, parts, _parts(args, jobs), strict=True)
            return [job for job, part, named in now if part != named or not part.exists()]

        run_jobs(args, "monitor", folder / "log", unfinished(), unfinished=unfinished)
        tally, in_turn = Tally(args.rspecifier), not _has_job(args.rspecifier)
        worst = heapq.nsmallest(_WORST_ROWS, tally.watch(_merged(parts, in_turn)), _standing)
        brief = ({name: row[name] for name in _WORST_FIELDS if name in row} for row in worst)
        write_text(folder / WORST, "".join(f"{line}\n" for line in as_lines(brief, "tsv")))
        if speakers is not None:
            write_jsonl(folder / SPEAKERS, scorer.speakers(_merged(parts, in_turn), speakers))
        write_jsonl(folder / SCORES, _merged(parts, in_turn))
    log.info("the scores are in %s", folder / SCORES)
    return tally.status()


def _has_job(rspecifier: str) -> bool:
    """A file may really have JOB in its name."""
    return "JOB" in rspecifier and not os.path.exists(split_rspecifier(rspecifier)[1])


def _for_job(rspecifier: str, job: int) -> str:
    return rspecifier.replace("JOB", str(job)) if _has_job(rspecifier) else rspecifier


def _inputs(args: argparse.Namespace, job: int) -> tuple[str, str | None]:
    return _for_job(args.rspecifier, job), args.hidden and _for_job(args.hidden, job)


def _count_jobs(args: argparse.Namespace) -> int:
    names = [split_rspecifier(given)[1] for given in (args.rspecifier, args.hidden) if given]
    if "-" in names:
        raise UsageError("jobs cannot read standard input; use `uncertain-age monitor score`")
    if not _has_job(args.rspecifier):
        if args.hidden and _has_job(args.hidden):
            raise UsageError("--hidden can have JOB in it only if the posteriors have")
        if all(map(os.path.isfile, names)):
            return int(args.nj or cpu_count())
        for name in names:
            if not (name.endswith("|") or os.path.exists(name)):
                raise InputError(f"{name}: no such file")
        return 1  # a command or a named pipe cannot be shared out
    if names[0].endswith("|"):
        if not args.nj:
            raise UsageError("give --nj, to say how many jobs JOB stands for")
        return int(args.nj)
    numbers = _numbers(names[0])
    if not numbers or numbers != list(range(1, len(numbers) + 1)):
        found = ", ".join(map(str, numbers[:20])) or "none"
        raise InputError(f"{names[0]}: JOB must count from 1 without a gap, but found {found}")
    if (args.nj or len(numbers)) != len(numbers):
        raise UsageError(f"{names[0]}: found {len(numbers)} files; --nj must match, or be left out")
    return len(numbers)


def _numbers(name: str) -> list[int]:
    """Every value of JOB for which there is such a file."""
    first, *rest = map(re.escape, name.split("JOB"))
    pattern = re.compile(f"{first}(?P<job>0|[1-9][0-9]*){'(?P=job)'.join(rest)}")
    files = glob.glob(glob.escape(name).replace("JOB", "[0-9]*"))
    return sorted(int(found["job"]) for found in map(pattern.fullmatch, files) if found)


def _parts(args: argparse.Namespace, jobs: Iterable[int]) -> list[Path]:
    """Named after their inputs, so that they cannot be stale."""

    @functools.cache
    def state(name: str) -> str:
        if not (files := files_of(name)):
            return read_text(args.out_dir / "parts/run")
        return digest(name, [(os.path.abspath(file), file_state(file)) for file in sorted(files)])

    options = bundle_checksum(args.monitor_dir), args.level, args.window, args.hop, args.nj
    states = {job: [state(name) for name in _inputs(args, job) if name] for job in jobs}
    return [
        args.out_dir / f"parts/{job}-{digest(__version__, own, options)}.jsonl"
        for job, own in states.items()
    ]


def _merged(parts: Sequence[Path], in_turn: bool) -> Iterator[Row]:
    """In the order of the input."""

    def lines(part: Path) -> Iterator[bytes]:
        with part.open("rb") as stream:
            yield from stream

    sources = [lines(part) for part in parts]
    groups = itertools.zip_longest(*sources, fillvalue=b"[]") if in_turn else iter(sources)
    return (row for group in groups for line in group for row in json.loads(line))


def _standing(row: Row) -> tuple[float, float]:
    merit = -float("inf") if row["merit"] is None else row["merit"]
    return row["predicted_accuracy"] or 0, merit
