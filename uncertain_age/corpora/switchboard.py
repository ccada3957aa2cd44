"""Switchboard-2 Phases II and III, and Switchboard Cellular 1 and 2, whichever are present."""

import re
from collections.abc import Iterator
from pathlib import Path

from uncertain_age.corpora.clips import Clip, Dropped, undisputed
from uncertain_age.corpora.discs import Discs, channel_of, read_fields, stem_of
from uncertain_age.errors import InputError
from uncertain_age.kaldi.labels import Age, parse_sex

PAPER_COUNTS = 1962, 20905  # speakers and utterances
_TABLES = {"callinfo.tbl": "spkrinfo.tbl", "swb_callstats.tbl": "swb_callsubjects.tbl"}
_BAD_CALLS = {"40019", "40022", "45024"}  # as Kaldi's recipes list them
_FIRST_CALLS = {45000: "cellular2", 40000: "cellular1", 30000: "phase3", 20000: "phase2"}


def read(folder: Path) -> Iterator[Clip | Dropped]:
    discs = Discs(folder)
    tables = [path for name in _TABLES for path in discs.find(name)]
    if not tables:
        raise InputError(f"{folder}: found no {' or '.join(_TABLES)} in any folder below")
    seen = set()  # each CD may repeat the tables
    for calls in tables:
        # Ages come from the same release as the call, since a person may be in several.
        people = Discs(calls.parent).require(_TABLES[calls.name.lower()], "the speakers' ages")
        speakers = undisputed(
            (fields[0], (Age.parse_if_known(fields[2]), parse_sex(fields[1])))
            for _, fields in read_fields(people, 3)
        )
        for where, call, channel, pin in _sides(calls):
            if (call, channel) in seen:
                continue
            seen.add((call, channel))
            age, sex = speakers.get(pin, (None, None))
            if call in _BAD_CALLS:
                yield Dropped("a call that is known to be bad")
            elif age is None:
                yield Dropped("no age")
            elif not (paths := discs.audio(f"sw_{call}")):
                yield Dropped(f"no audio file under {folder}")
            else:
                release = next(name for first, name in _FIRST_CALLS.items() if int(call) >= first)
                slices = {"corpus": "switchboard", "release": release} | (
                    {"sex": sex} if sex else {}
                )
                # If two releases give one PIN to two people, they merely share a fold.
                yield Clip(paths[0], f"swb{pin}", age, where, slices, channel)


def _sides(calls: Path) -> Iterator[tuple[str, str, int, str]]:
    """Each side's line, call number, channel and PIN. The caller is on the first channel."""
    for where, fields in read_fields(calls, 4):
        call = stem_of(fields[0]).removeprefix("sw_")
        if not call.isdecimal():
            raise InputError(f"{where}: {fields[0]!r} is not a call number")
        if not re.fullmatch(r"[2-4]\d{4}", call):  # another release, such as Phase I
            continue
        if calls.name.lower() == "callinfo.tbl":
            yield where, call, channel_of(fields[3], where), fields[2]
        else:
            yield from ((where, call, channel, fields[1 + channel]) for channel in (0, 1))
