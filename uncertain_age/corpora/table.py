"""Any CSV or TSV of paths, speakers and ages."""

import logging
import os
import re
import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path

from uncertain_age.corpora.clips import Clip
from uncertain_age.corpora.delimited import code, read_rows
from uncertain_age.errors import InputError
from uncertain_age.kaldi.datadir import slice_name
from uncertain_age.kaldi.labels import Age, age_and_range, parse_sex

log = logging.getLogger(__name__)

_AGE_COLUMNS = ("age", "age_min", "age_max")
_AGE_IN_YEARS = ("age_years", "age_in_years", "age_yrs", "age_y")  # as from `Age (years)`
_OWN_COLUMNS = {"path", "speaker", "channel", *_AGE_COLUMNS}
_BLANK = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none", "?"}
_FAILED_FORMULA = re.compile(r"#(N/A|NAME\?|(REF|VALUE|DIV/0|NUM|NULL)!)")
_ROUNDED_NUMBER = re.compile(r"\d[.,]\d+E\+\d+", re.IGNORECASE)
_CHANNELS = {"a": 0, "b": 1, "left": 0, "right": 1} | {str(n + 1): n for n in range(32)}
_MOST_REPORTED = 10
# Clinics record people again after some years. Undated, a longer gap is likelier a slip.
_LONGEST_GAP, _DATE_COLUMNS = 7, {"year", "date"}


def read(table: Path) -> Iterator[Clip]:
    """Bad rows are reported together, so that one round of edits can mend them."""
    problems, doubts = [], dict[str, str]()
    firsts: dict[str, Clip] = {}
    for where, row in read_rows(table, ("path", "speaker")):
        try:
            clip = _clip(_with_age_column(row, table), table.parent, where)
        except ValueError as error:
            problems.append(f"{where}: {error}")
            continue
        first = firsts.setdefault(clip.speaker, clip)
        if (gap := _years_apart(first.age, clip.age)) > 1 and _DATE_COLUMNS.isdisjoint(row):
            doubt = f"{where}: {clip.speaker} is {clip.age} here, but {first.age} at {first.origin}"
            if gap > _LONGEST_GAP:
                problems.append(f"{doubt}; if both are right, add a `year` column")
            doubts.setdefault(clip.speaker, f"{doubt}; each recording keeps its own age")
        yield clip
    if problems:
        raise InputError("\n".join(_first_few(problems)))
    for doubt in _first_few(list(doubts.values())):
        log.warning("%s", doubt)


def _first_few(lines: list[str]) -> list[str]:
    more = len(lines) - _MOST_REPORTED
    return [*lines[:_MOST_REPORTED], f"... and {more} more rows"] if more > 0 else lines


def _years_apart(a: Age | None, b: Age | None) -> float:
    return max(a.low - b.high, b.low - a.high) if a and b else 0


def _with_age_column(row: dict[str, str], table: Path) -> dict[str, str]:
    if not row.keys().isdisjoint(_AGE_COLUMNS):
        return row
    lookalikes = [name for name in row if {"age", "ages"} & set(name.split("_"))]
    if in_years := [name for name in lookalikes if name in _AGE_IN_YEARS]:
        row["age"] = row.pop(in_years[0])
    elif lookalikes:
        raise InputError(f"{table}: if '{lookalikes[0]}' holds the ages, name that column `age`")
    return row


def _clip(row: Mapping[str, str], folder: Path, where: str) -> Clip:
    path, channel = locate(row, folder)
    return Clip(path, require_speaker(row), _age(row), where, _slices(row), channel)


def speaker_of(row: Mapping[str, str]) -> str | None:
    """Spellings that look alike on the screen give the same name."""
    name = " ".join(unicodedata.normalize("NFC", row.get("speaker", "")).split())
    return None if name in ("", "-", "?") or _FAILED_FORMULA.fullmatch(name) else name


def require_speaker(row: Mapping[str, str]) -> str:
    if not (speaker := speaker_of(row)):
        raise ValueError("no speaker")
    if _ROUNDED_NUMBER.fullmatch(speaker):  # several people may now share it
        raise ValueError(f"a spreadsheet has rounded the speaker to {speaker}; format ids as text")
    return speaker


def locate(row: Mapping[str, str], folder: Path) -> tuple[Path, int | None]:
    """The row's file, and its channel from 0; or ValueError."""
    if not (name := row["path"]):
        raise ValueError("no path")
    if not (path := next(filter(os.path.isfile, _spellings(folder, name)), None)):
        raise ValueError(f"no such audio file: {folder / name}")
    channel = code(row.get("channel", ""))
    if channel and channel not in _CHANNELS:
        raise ValueError(f"channel '{channel}' is not A, B or a number counted from 1")
    return path, _CHANNELS.get(channel)


def _spellings(folder: Path, name: str) -> Iterator[Path]:
    """Windows writes backslashes, and macOS stores an accent apart from its letter."""
    yield folder / name
    yield folder / (name := name.replace("\\", "/"))
    yield folder / unicodedata.normalize("NFC", name)
    yield folder / unicodedata.normalize("NFD", name)


def _age(row: Mapping[str, str]) -> Age | None:
    """None only for a table with no age column at all, which is then unlabelled."""
    if row.keys().isdisjoint(_AGE_COLUMNS):
        return None
    cells = (row.get(name, "") for name in _AGE_COLUMNS)
    exact, bounds = age_and_range(*("" if cell.lower() in _BLANK else cell for cell in cells))
    if not (exact or bounds):
        raise ValueError("no age")
    return exact or bounds


def _slices(row: Mapping[str, str]) -> dict[str, str]:
    slices = {
        slice_name(name): value
        for name, value in row.items()
        if name not in _OWN_COLUMNS and value not in ("", "-")
    }
    if "gender" in slices and "sex" not in row:
        slices["sex"] = slices.pop("gender")
    if "sex" in slices:
        slices["sex"] = parse_sex(slices["sex"]) or slices["sex"].lower()
    for name in {"split", "corpus"} & slices.keys():  # these decide what is trained on, and how
        slices[name] = slices[name].lower()
    return slices
