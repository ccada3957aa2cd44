"""TIMIT, with each speaker's age on the day of recording."""

import datetime
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from uncertain_age.corpora.clips import Clip, Dropped, undisputed
from uncertain_age.corpora.discs import Discs
from uncertain_age.errors import InputError
from uncertain_age.kaldi.ctm import Phone, label_lines
from uncertain_age.kaldi.datadir import Utterance
from uncertain_age.kaldi.labels import Age
from uncertain_age.kaldi.tables import split_lines
from uncertain_age.storage.files import read_text

_RATE = 16000  # Hz


def read(folder: Path) -> Iterator[Clip | Dropped]:
    discs = Discs(folder)
    table = discs.require("SPKRINFO.TXT", "the speakers' dates")
    listed = []
    for number, line in enumerate(split_lines(read_text(table).lower()), 1):
        if (fields := line.split()) and not fields[0].startswith(";"):
            if len(fields) < 6:
                raise InputError(f"{table}:{number}: expected at least 6 fields")
            # Folders begin with the sex, which the table's ids leave out.
            listed.append((fields[1] + fields[0], _age(fields[5], fields[4])))
    ages = undisputed(listed)
    for path, speaker, split in sentences(discs):
        if (age := ages.get(speaker)) is None:
            yield Dropped("no date of birth")
        else:
            slices = {"corpus": "timit", "sex": speaker[0], "split": split}
            yield Clip(path, f"timit_{speaker}", age, str(table), slices)


def sentences(discs: Discs) -> Iterator[tuple[Path, str, str]]:
    """Each audio file, its speaker and its folder: train or test."""
    for path in discs.find("s[aix]*.wav"):
        if re.fullmatch(r"s[aix]\d+", path.stem.lower()):  # not a converted copy, SA1.WAV.wav
            yield path, path.parent.name.lower(), path.absolute().parent.parent.parent.name.lower()


def phones(folder: Path, utterances: Sequence[Utterance]) -> dict[str, list[Phone]]:
    """From the .PHN files, but for the SA sentences, which every speaker says."""
    found = {}
    for u in utterances:
        audio = Path((u.source and u.source.locate()[0]) or "")
        paths = [path for end in (".PHN", ".phn") if (path := audio.with_suffix(end)).is_file()]
        if paths and not audio.stem.lower().startswith("sa"):
            found[u.id] = [
                Phone(fields[2], int(fields[0]) / _RATE, int(fields[1]) / _RATE)
                for fields in label_lines(
                    paths[0], r"\d{1,9} \d{1,9} \S+", "two samples and a phone"
                )
            ]
    return found


def _age(born: str, recorded: str) -> Age | None:
    """Dates are MM/DD/YY, and all in the 1900s."""
    try:
        first, last = (
            datetime.date(1900 + int(year), int(month), int(day))
            for month, day, year in (born.split("/"), recorded.split("/"))
        )
    except (ValueError, OverflowError):
        return None
    return Age.parse_if_known(f"{(last - first).days / 365.25:.1f}")
