"""Who speaks when, from an RTTM file."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from uncertain_age.age.requests import Part, Request, Span, merged
from uncertain_age.errors import InputError
from uncertain_age.storage.files import read_text

_LONGEST = 1e9  # seconds
Turns = dict[tuple[int, str], list[Span]]  # by channel, counted from 1, and speaker


def read_rttm(path: Path) -> dict[str, Turns]:
    """By recording."""
    recordings: dict[str, Turns] = defaultdict(lambda: defaultdict(list))
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not (fields := line.split()) or fields[0].upper() != "SPEAKER":
            continue
        try:
            start, length = (float(field.replace(",", ".")) for field in fields[3:5])
            channel = 1 if fields[2] == "<NA>" else int({"A": 1, "B": 2}.get(fields[2], fields[2]))
            if not (0 <= start <= start + length < _LONGEST and 0 <= channel < 1000):
                raise ValueError
            for number_or_none in fields[8:]:  # else a name would be cut at its space
                float(number_or_none.upper().replace("<NA>", "0").replace(",", "."))
            recordings[fields[1]][channel, fields[7]].append((start, start + length))
        except (ValueError, IndexError):
            raise InputError(
                f"{path}:{number}: expected SPEAKER, recording, channel, start, duration, <NA>, "
                "<NA> and the speaker, with no space in a name"
            ) from None
    if not recordings:
        raise InputError(f"{path}: has no SPEAKER line")
    return dict(recordings)


def with_turns(requests: Sequence[Request], rttm: Path) -> Iterator[Request]:
    """A part for each speaker, without the time in which another speaks too."""
    recordings = read_rttm(rttm)
    owners: dict[str, Request] = {}
    for request in requests:
        path = Path(request.path or "")
        names = (request.parts[0].id, path.name, path.stem, "_".join(path.stem.split()))
        name = next((name for name in names if name in recordings), None)
        if request.error:
            yield request
        elif name is None:
            yield replace(request, error=f"{rttm}: has no recording called {path.stem or names[0]}")
        elif (first := owners.setdefault(name, request)).path != request.path:
            raise InputError(f"{rttm}: {name} could be {first.path} or {request.path}")
        else:
            yield replace(request, parts=tuple(_parts(name, recordings[name], request.parts[0])))


def _parts(name: str, turns: Turns, whole: Part) -> Iterator[Part]:
    # Diarisers write channel 1, or 0, whatever they heard. Only other numbers mean a channel.
    channels = {channel for channel, _ in turns}
    named = len(channels) > 1 or max(channels) > 1
    for (channel, speaker), spans in sorted(turns.items()):
        others = (
            s for (c, who), own in turns.items() if c == channel and who != speaker for s in own
        )
        index = channel - (0 not in channels) if named else whole.channel
        # The same label in another recording is most often another person.
        label = f"{name}-{speaker}" + (
            f"-{channel}" if sum(who == speaker for _, who in turns) > 1 else ""
        )
        yield Part(label, label, index, tuple(_without(merged(spans), merged(others))))


def _without(spans: Sequence[Span], others: Sequence[Span]) -> Iterator[Span]:
    first = 0
    for start, stop in spans:
        while first < len(others) and others[first][1] <= start:
            first += 1
        for n in range(first, len(others)):
            if others[n][0] >= stop:
                break
            if others[n][0] > start:
                yield start, others[n][0]
            start = others[n][1]
        if start < stop:
            yield start, stop
