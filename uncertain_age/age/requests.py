"""What is to be estimated: recordings, the parts of them that belong to one speaker, and how."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from uncertain_age.audio.decode import Audio
from uncertain_age.kaldi.sources import Source

if TYPE_CHECKING:
    from uncertain_age.kaldi.datadir import Utterance

Span = tuple[float, float]  # seconds; infinity is the recording's end


@dataclass(frozen=True)
class Part:
    id: str
    speaker: str | None = None
    channel: int | None = None  # from 0; None for each that has a voice of its own
    spans: tuple[Span, ...] | None = None  # sorted and apart; None for the whole recording


@dataclass(frozen=True)
class Request:
    audio: Source | Audio
    path: str | None  # as the user gave it
    parts: tuple[Part, ...]
    error: str | None = None  # why it cannot be read, if that is known already


@dataclass(frozen=True)
class Settings:
    level: float = 0.9  # of the interval
    max_sigma: float | None = None  # years; above it, the result is `too_uncertain`
    prior: str | None = None  # such as "13-17:1,18-60:3", instead of the training ages
    one_speaker: bool = False  # skip the check for a second voice
    timeline: bool = False  # also estimate each stretch of about eight seconds


def merged(spans: Iterable[Span]) -> tuple[Span, ...]:
    result: list[Span] = []
    for start, stop in sorted(spans):
        if result and start <= result[-1][1]:
            result[-1] = result[-1][0], max(stop, result[-1][1])
        else:
            result.append((start, stop))
    return tuple(result)


def requests_of(utterances: "Iterable[Utterance]", pool: bool = False) -> list[Request]:
    """With `pool`, a speaker's segments of one recording make one part."""
    groups: dict[Source | None, dict[object, list[Utterance]]] = defaultdict(dict)
    for u in utterances:
        key = (u.speaker, u.segment.channel) if pool and u.segment else u.id
        groups[u.source].setdefault(key, []).append(u)
    requests = []
    for source, own in groups.items():
        parts = tuple(map(_part, own.values()))
        if source:
            requests.append(Request(source, source.locate()[0], parts))
        else:
            requests.append(Request(Source(""), None, parts, "has no audio in wav.scp"))
    return requests


def _part(utterances: "list[Utterance]") -> Part:
    first = utterances[0]
    channel = first.source.channel(first.segment) if first.source else None
    if not first.segment:
        return Part(first.id, first.speaker, channel)
    segments = [u.segment for u in utterances if u.segment]
    spans = merged((s.start, math.inf if s.end == -1 else s.end) for s in segments)
    name = first.id if len(utterances) == 1 else f"{first.segment.recording}-{first.speaker}"
    return Part(name, first.speaker, channel, spans)
