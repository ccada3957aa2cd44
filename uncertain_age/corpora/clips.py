"""The record that every corpus reader yields, and its way into a Kaldi data directory."""

import itertools
import logging
import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from uncertain_age.audio.decode import AUDIO_SUFFIXES
from uncertain_age.errors import InputError
from uncertain_age.kaldi.datadir import Utterance
from uncertain_age.kaldi.ids import as_key, id_separator
from uncertain_age.kaldi.labels import Age
from uncertain_age.kaldi.sources import Source

log = logging.getLogger(__name__)
K = TypeVar("K")
V = TypeVar("V")

# The slice of clips whose year of recording is not certain.
APPROXIMATE = {"precision": "approximate age"}


@dataclass(frozen=True)
class Clip:
    path: Path
    speaker: str
    age: Age | None
    origin: str  # where the corpus lists it, for messages
    slices: Mapping[str, str] = field(default_factory=dict)
    channel: int | None = None  # from 0
    text: str | None = None


@dataclass(frozen=True)
class Dropped:
    """A recording that the corpus lists, but that is of no use."""

    reason: str


def undisputed(pairs: Iterable[tuple[K, V]]) -> dict[K, V]:
    """For publishers' tables, which the user cannot mend: a key with two values has none."""
    values = defaultdict(set)
    for key, value in pairs:
        values[key].add(value)
    return {key: own.pop() for key, own in values.items() if len(own) == 1}


def find_audio(path: Path) -> Path | None:
    """The file, or a re-encoded copy of it that has another ending."""
    endings = (path.suffix, *AUDIO_SUFFIXES, *map(str.upper, AUDIO_SUFFIXES))
    copies = (path.parent / f"{path.stem}{end}" for end in endings)
    return next(filter(os.path.isfile, copies), None)


def to_utterances(records: Iterable[Clip | Dropped]) -> list[Utterance]:
    """Give clips ids that sort as Kaldi requires, and log what was dropped."""
    distinct: dict[tuple[str, int | None], Clip] = {}
    dropped = Counter[str]()
    for record in records:
        if isinstance(record, Dropped):
            dropped[record.reason] += 1
            continue
        first = distinct.setdefault((os.path.abspath(record.path), record.channel), record)
        if first is record:
            continue
        if replace(record, origin=first.origin, path=first.path) != first:
            raise InputError(
                f"{record.origin}: {record.path} is also listed at {first.origin}, with another "
                "speaker, age or label"
            )
        dropped["listed twice"] += 1
    for reason, count in dropped.most_common():
        log.warning("dropped %d recordings: %s", count, reason)
    clips = list(distinct.values())
    _check_spellings(clips)
    speakers = [as_key(clip.speaker) for clip in clips]
    separator = id_separator(speakers)
    utterances: dict[str, Utterance] = {}
    repeats: dict[str, Iterator[int]] = defaultdict(lambda: itertools.count(2))
    for clip, speaker in sorted(zip(clips, speakers, strict=True), key=lambda p: str(p[0].path)):
        side = "" if clip.channel is None else f"_{clip.channel + 1}"
        key = base = f"{speaker}{separator}{as_key(clip.path.stem)}{side}"
        while key in utterances:  # the same file name in another folder
            key = f"{base}_{next(repeats[base])}"
        source = Source.of_file(clip.path, clip.channel)
        utterances[key] = Utterance(
            key, speaker, source, age=clip.age, slices=clip.slices, text=clip.text
        )
    return list(utterances.values())


def _check_spellings(clips: Sequence[Clip]) -> None:
    """As two speakers, one person could be in both the training and the test set."""
    speakers: dict[str, Clip] = {}
    for clip in clips:
        plain = as_key(unicodedata.normalize("NFKC", clip.speaker).replace("\ufeff", ""))
        first = speakers.setdefault("".join(filter(str.isprintable, plain)).casefold(), clip)
        if first.speaker != clip.speaker:
            raise InputError(
                f"{clip.origin}: is speaker {clip.speaker!r} the {first.speaker!r} of "
                f"{first.origin}? Spell them alike, or more differently"
            )
