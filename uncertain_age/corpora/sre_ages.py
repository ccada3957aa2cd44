"""Ages for NIST SRE call sides, from tables that are mostly not on the discs."""

import logging
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from uncertain_age.corpora.clips import Dropped, undisputed
from uncertain_age.corpora.delimited import code, read_rows
from uncertain_age.corpora.discs import CHANNELS, Discs, channel_of, read_fields, stem_of
from uncertain_age.corpora.table import require_speaker
from uncertain_age.errors import InputError
from uncertain_age.kaldi.labels import Age, parse_sex
from uncertain_age.storage.files import read_text

log = logging.getLogger(__name__)
K = TypeVar("K")
V = TypeVar("V")

_KNOWN_FILES = ("I4U.key", "NIST_SRE08_speaker.csv", "NIST_SRE08_speaker.tbl", "mx6_subjs.csv")


@dataclass(frozen=True)
class Side:
    """One party of one call."""

    corpus: str
    stem: str
    channel: int
    speaker: str
    sex: str | None
    origin: str


class AgeTables:
    """A side's own age comes first; failing that, its speaker's year of birth."""

    def __init__(self, discs: Discs, given: Sequence[Path], years: Mapping[str, int]) -> None:
        self._years = years
        self._by_side: dict[tuple[str, str, int], Age] = {}  # corpus, stem and channel
        self._born: dict[str, int] = {}
        self._mixer: dict[str, tuple[int, str | None]] = {}  # subject -> year of birth, sex
        self._mixer_years: dict[str, set[int]] = defaultdict(set)
        # Tables that the user names overrule those found on the discs.
        paths = [path for name in _KNOWN_FILES for path in discs.find(name)[:1]] + list(given)
        if not paths:
            raise InputError(
                f"{discs.root}: found no ages. The discs mostly lack them: give --ages with one "
                f"of {', '.join(_KNOWN_FILES)}, or a table of your own (see docs/ldc.md)"
            )
        for path in paths:
            self._read(path)

    def age(self, side: Side) -> tuple[Age, bool] | Dropped:
        """The age, and whether it is only approximate."""
        if age := self._by_side.get((side.corpus, side.stem, side.channel)):
            return age, False
        born, years = self._born.get(side.speaker), set()
        if born is None and side.corpus == "sre10" and side.speaker in self._mixer:
            born, sex = self._mixer[side.speaker]
            if sex and side.sex and sex != side.sex:
                return Dropped("the Mixer 6 subject with this id is of the other sex")
            years = self._mixer_years[side.speaker]
        if born is None:
            return Dropped("no age or year of birth")
        if not years and side.corpus in self._years:
            years = {self._years[side.corpus]}
        if not years:
            return Dropped("a year of birth, but none of recording: give --recording-year")
        try:
            return Age(min(years) - born, max(years) - born), True
        except ValueError:
            return Dropped("the years of birth and recording give an impossible age")

    def log_mixer_join(self, sides: Sequence[Side]) -> None:
        """That SRE10's speaker ids are Mixer 6's is not documented, so show the evidence."""
        sexes = {side.speaker: side.sex for side in sides if side.corpus == "sre10"}
        if self._mixer and sexes:
            joined = sexes.keys() & self._mixer.keys()
            agree = sum(sexes[speaker] == self._mixer[speaker][1] for speaker in joined)
            said = f"Mixer 6 has {len(joined)} of {len(sexes)} SRE10 ids; sexes agree for {agree}"
            if agree < 0.9 * len(joined):
                raise InputError(f"{said}. So these are other people: use another age table")
            log.info("%s", said)

    def _read(self, path: Path) -> None:
        header = read_text(path).lower().partition("\n")[0]
        if path.name.lower() == "mx6_subjs.csv":
            self._read_mixer(path)
        elif header.startswith("database,speaker,session"):
            self._read_i4u(path)
        elif "subjid" in header:
            self._born |= undisputed(
                (code(row["subjid"]), born)
                for _, row in read_rows(path, ("subjid", "year_of_birth"))
                if (born := _year(row["year_of_birth"]))
            )
        else:
            self._read_own(path)

    def _read_i4u(self, path: Path) -> None:
        """By position: the names of its age columns are not documented."""
        listed = []
        for _, (database, _, session, channel, _, born, year, age, *_) in read_fields(path, 8, 1):
            if database in ("mix08", "mix10") and channel in CHANNELS:
                years = _year(born), _year(year)
                derived = str(years[1] - years[0]) if years[0] and years[1] else ""
                if known := Age.parse_if_known(age) or Age.parse_if_known(derived):
                    key = f"sre{database[3:]}", stem_of(session), CHANNELS[channel]
                    listed.append((key, known))
        self._by_side |= undisputed(listed)

    def _read_mixer(self, path: Path) -> None:
        self._mixer |= undisputed(
            (subject, (born, parse_sex(sex)))
            for _, (subject, sex, year, *_) in read_fields(path, 3, 1)
            if (born := _year(year))
        )
        for calls in (p for p in path.parent.iterdir() if p.name.lower() == "mx6_calls.csv"):
            for _, fields in read_fields(calls, 13, 1):
                if called := _year(fields[1][:4]):
                    self._mixer_years[fields[4]].add(called)
                    self._mixer_years[fields[12]].add(called)

    def _read_own(self, path: Path) -> None:
        by_side: dict[tuple[str, str, int], Age] = {}
        born: dict[str, int] = {}
        of_births = re.search(r"year.of.birth", read_text(path), re.IGNORECASE)
        columns = (
            ("speaker", "year_of_birth") if of_births else ("corpus", "session", "channel", "age")
        )
        for where, row in read_rows(path, columns):
            try:
                if not of_births:
                    side = {"1": "a", "2": "b"}.get(code(row["channel"]), code(row["channel"]))
                    if row["corpus"].lower() not in ("sre08", "sre10"):
                        raise ValueError(f"the corpus is '{row['corpus']}', not sre08 or sre10")
                    key = row["corpus"].lower(), stem_of(row["session"]), channel_of(side, where)
                    _add(by_side, key, Age.parse(row["age"]))
                elif year := _year(row["year_of_birth"]):
                    _add(born, code(require_speaker(row)), year)
                else:
                    raise ValueError(f"'{row['year_of_birth']}' is not a year of four digits")
            except ValueError as error:
                raise InputError(f"{where}: {error}") from None
        self._by_side |= by_side
        self._born |= born


def _add(table: dict[K, V], key: K, value: V) -> None:
    if table.setdefault(key, value) != value:
        raise ValueError(f"{value} conflicts with {table[key]} on an earlier line")


def _year(text: str) -> int | None:
    return int(year) if re.fullmatch(r"(19|20)\d\d", year := code(text)) else None
