"""Any CSV or TSV of paths, speakers and ages."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from uncertain_age.corpora.clips import Clip
from uncertain_age.corpora.delimited import read_rows
from uncertain_age.errors import InputError
from uncertain_age.kaldi.datadir import slice_name
from uncertain_age.kaldi.labels import Age, parse_sex

_OWN_COLUMNS = {"path", "speaker", "age", "age_min", "age_max", "channel"}
_BLANK = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none", "?"}
_CHANNELS = {"a": 0, "b": 1, "left": 0, "right": 1} | {str(n + 1): n for n in range(32)}
_MOST_REPORTED = 10


def read(table: Path) -> Iterator[Clip]:
    """Bad rows are reported together, so that one round of edits can mend them."""
    problems = []
    for where, row in read_rows(table, ("path", "speaker")):
        try:
            yield _clip(row, table.parent, where)
        except ValueError as error:
            problems.append(f"{where}: {error}")
    if len(problems) > _MOST_REPORTED:
        problems[_MOST_REPORTED:] = [f"... and {len(problems) - _MOST_REPORTED} more rows"]
    if problems:
        raise InputError("\n".join(problems))


def _clip(row: Mapping[str, str], folder: Path, where: str) -> Clip:
    path, channel = locate(row, folder)
    if not (speaker := speaker_of(row)):
        raise ValueError("no speaker")
    return Clip(path, speaker, _age(row), where, _slices(row), channel)


def speaker_of(row: Mapping[str, str]) -> str | None:
    return None if row.get("speaker", "") in ("", "-", "?") else row["speaker"]


def locate(row: Mapping[str, str], folder: Path) -> tuple[Path, int | None]:
    """The row's file, and its channel from 0; or ValueError."""
    if not row["path"]:
        raise ValueError("no path")
    path = folder / row["path"]
    if not path.is_file() and not (path := folder / row["path"].replace("\\", "/")).is_file():
        raise ValueError(f"no such audio file: {path}")
    channel = row.get("channel", "").lower()
    if channel and channel not in _CHANNELS:
        raise ValueError(f"channel '{channel}' is not A, B or a number counted from 1")
    return path, _CHANNELS.get(channel)


def _age(row: Mapping[str, str]) -> Age | None:
    """None only for a table with no age column at all, which is then unlabelled."""
    if not {"age", "age_min", "age_max"} & row.keys():
        if lookalikes := [name for name in row if "age" in name.split("_")]:
            raise ValueError(f"if '{lookalikes[0]}' holds the ages, name that column `age`")
        return None
    exact, low, high = (
        None if row.get(name, "").lower() in _BLANK else Age.parse(row[name])
        for name in ("age", "age_min", "age_max")
    )
    if bool(low) != bool(high):
        raise ValueError("a range needs both age_min and age_max")
    bounds = Age(low.low, high.high) if low and high else None
    if exact and bounds and not bounds.low <= exact.midpoint <= bounds.high:
        raise ValueError(f"age {exact} conflicts with the range {bounds}")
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
