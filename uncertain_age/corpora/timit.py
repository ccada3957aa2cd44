"""TIMIT, with each speaker's age on the day of recording."""

import datetime
import re
from collections.abc import Iterator
from pathlib import Path

from uncertain_age.corpora.clips import Clip, Dropped
from uncertain_age.corpora.discs import Discs
from uncertain_age.errors import InputError
from uncertain_age.kaldi.labels import Age
from uncertain_age.storage.files import read_text


def read(folder: Path) -> Iterator[Clip | Dropped]:
    discs = Discs(folder)
    table = discs.require("SPKRINFO.TXT", "the speakers' dates")
    speakers = {}
    for number, line in enumerate(read_text(table).lower().split("\n"), 1):
        if (fields := line.split()) and not fields[0].startswith(";"):
            if len(fields) < 6:
                raise InputError(f"{table}:{number}: expected at least 6 fields")
            # Folders begin with the sex, which the table's ids leave out.
            speakers[fields[1] + fields[0]] = f"{table}:{number}", _age(fields[5], fields[4])
    for path in discs.find("s[aix]*.wav"):
        speaker, split = path.parent.name.lower(), path.absolute().parents[2].name.lower()
        if not re.fullmatch(r"s[aix]\d+", path.stem.lower()):  # a converted copy, SA1.WAV.wav
            continue
        where, age = speakers.get(speaker, ("", None))
        if age is None:
            yield Dropped("no date of birth")
        else:
            slices = {"corpus": "timit", "sex": speaker[0], "split": split}
            yield Clip(path, f"timit_{speaker}", age, where, slices)


def _age(born: str, recorded: str) -> Age | None:
    """Dates are MM/DD/YY, and all in the 1900s."""
    try:
        first, last = (
            datetime.date(1900 + int(year), int(month), int(day))
            for month, day, year in (born.split("/"), recorded.split("/"))
        )
    except ValueError:
        return None
    return Age.parse_if_known(f"{(last - first).days / 365.25:.1f}")
