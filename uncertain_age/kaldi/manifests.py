"""Data directories to and from lhotse manifests.

lhotse's own converters lose ages, trust a stated sample rate, and write directories that Kaldi
rejects. A supervision's `custom` holds `age`, `age_min` and `age_max` for a range, and slices.
"""

import dataclasses
import gzip
import itertools
import json
import re
import shlex
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, cast

import lhotse
import soundfile
from lhotse.serialization import deserialize_item

from uncertain_age.audio.decode import Audio
from uncertain_age.audio.signal import live_channel, one_channel
from uncertain_age.errors import InputError
from uncertain_age.kaldi.datadir import Utterance, slice_name
from uncertain_age.kaldi.ids import as_key, id_separator, sort_alike
from uncertain_age.kaldi.labels import age_and_range, parse_sex
from uncertain_age.kaldi.sources import Segment, Source
from uncertain_age.kaldi.streams import blaming, read_line
from uncertain_age.storage.files import atomic_write, locked

_AGE_KEYS = ("age", "age_min", "age_max")
_DECODER = ("-m", "uncertain_age", "wav", "--all-channels", "true")


def write_manifests(utterances: Sequence[Utterance], folder: Path) -> None:
    """Write recordings.jsonl.gz and supervisions.jsonl.gz. Audio is decoded to measure it."""
    by_recording = defaultdict(list)
    for u in utterances:
        by_recording[u.recording].append(u)
    recordings, supervisions = [], {}
    for key, own in by_recording.items():
        if (source := own[0].source) is None:
            raise InputError(f"{own[0].id}: has no audio in wav.scp")
        audio = source.load()
        recordings.append(_recording(key, source, audio))
        channels = [source.channel(u.segment) for u in own]
        # Told no channel, lhotse would take all of them.
        live = live_channel(audio, source.name) if None in channels else 0
        for u, channel in zip(own, channels, strict=True):
            supervisions[u.id] = _supervision(u, audio, live if channel is None else channel)
    path = folder / "supervisions.jsonl.gz"
    # The supervisions go first and come last, so that they never lie beside other recordings.
    with (
        locked(folder),
        atomic_write(path) as last,
        atomic_write(folder / "recordings.jsonl.gz") as first,
    ):
        for stream, items in (first, recordings), (last, [supervisions[u.id] for u in utterances]):
            lines = "".join(json.dumps(item, ensure_ascii=False) + "\n" for item in items)
            stream.write(gzip.compress(lines.encode(), mtime=0))
            stream.flush()
        path.resolve().unlink(missing_ok=True)


def _recording(key: str, source: Source, audio: Audio) -> Any:
    file, _ = source.locate()
    channels, length = audio.samples.shape
    if file is None:
        kind, place = "command", source.entry[:-1].strip()
    elif _lhotse_reads(file, length):
        kind, place = "file", str(Path(file).absolute())
    else:
        kind = "command"
        place = shlex.join([sys.executable, *_DECODER, str(Path(file).absolute())])
    sources = [lhotse.AudioSource(kind, list(range(channels)), place)]
    return lhotse.Recording(key, sources, audio.rate, length, audio.seconds).to_dict()


def _lhotse_reads(file: str, length: int) -> bool:
    """Whether lhotse decodes it to the same length, and without further programs."""
    try:
        plain = Path(file).suffix.lower() in (".wav", ".flac", ".ogg", ".mp3", ".opus")
        return plain and soundfile.info(file).frames == length
    except soundfile.LibsndfileError:
        return False


def _supervision(u: Utterance, audio: Audio, channel: int) -> Any:
    segment = u.segment or Segment(u.id, 0, -1)
    end = segment.end_in(audio.seconds, u.recording)
    one_channel(audio, channel, u.recording)  # it must have that one
    custom: dict[str, Any] = {name: value for name, value in u.slices.items() if name != "sex"}
    if u.age:
        custom["age"] = u.age.midpoint
        if u.age.low < u.age.high:
            custom |= {"age_min": u.age.low, "age_max": u.age.high}
    return lhotse.SupervisionSegment(
        u.id,
        u.recording,
        segment.start,
        round(end - segment.start, 9),
        channel,
        text=u.text,
        speaker=u.speaker,
        gender=u.slices.get("sex"),
        custom=custom or None,
    ).to_dict()


def read_manifests(paths: Sequence[Path], commands: bool = False) -> list[Utterance]:
    """From a cut set, or from recordings and supervisions; a folder stands for its manifests.

    A manifest is no Kaldi table, so audio behind a command is refused without `commands`.
    """
    recordings: dict[str, Any] = {}
    supervisions = []
    for where, item in _items(paths):
        with _understanding(where):
            if isinstance(item, lhotse.SupervisionSegment):
                supervisions.append((where, item))
                continue
            if isinstance(item, (lhotse.MonoCut, lhotse.MultiCut)) and item.has_recording:
                supervisions += [(where, own.with_offset(item.start)) for own in item.supervisions]
                item = item.recording
            elif not isinstance(item, lhotse.Recording):
                raise ValueError(f"a {type(item).__name__} is not a piece of an audio file")
            first = recordings.setdefault(item.id, item)
            if (first.sources, first.transforms) != (item.sources, item.transforms):
                raise ValueError(f"another recording has the id {item.id!r}")
    utterances: dict[str, Utterance] = {}
    for where, supervision in supervisions:
        with _understanding(f"{where}: {as_key(str(supervision.id))}"):
            if supervision.recording_id not in recordings:
                raise ValueError(f"no manifest has the recording {supervision.recording_id!r}")
            u = _utterance(supervision, recordings[supervision.recording_id])
            if not commands and u.source and u.source.locate()[0] is None:
                raise ValueError(
                    "its audio comes from a command; convert the manifest with from-lhotse, and "
                    "read the wav.scp before you use it"
                )
            if utterances.setdefault(u.id, u) != u:
                raise ValueError("another supervision has the same id")
    if not utterances:
        raise InputError(f"{paths[0]}: no supervisions, which give the speakers and ages")
    found = list(utterances.values())
    if sort_alike({u.id: u.speaker for u in found}):
        return found
    separator = id_separator(u.speaker for u in found)
    return [dataclasses.replace(u, id=f"{u.speaker}{separator}{u.id}") for u in found]


@contextmanager
def _understanding(where: str) -> Iterator[None]:
    """lhotse checks no field's type, so a wrong one shows only where it is used."""
    with blaming(where):
        try:
            yield
        except (TypeError, LookupError, AttributeError, AssertionError, RecursionError) as error:
            raise ValueError(f"not a lhotse manifest: {error!r}") from None


def _items(paths: Sequence[Path]) -> Iterator[tuple[str, Any]]:
    """lhotse's own reader would take some names for a command or an address."""
    for given in paths:
        files = sorted(given.glob("[!.]*.jsonl*")) if given.is_dir() else [given]
        for path in files:
            with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
                for number in itertools.count(1):
                    with _understanding(where := f"{path}:{number}"):
                        if not (line := read_line(cast(IO[bytes], stream))):
                            break
                        if line.strip():
                            yield where, deserialize_item(_parse_json(line))


def _parse_json(line: bytes) -> Any:
    try:
        return json.loads(line.decode("utf-8-sig"))
    except json.JSONDecodeError as error:
        raise ValueError(f"truncated, or not a JSONL manifest: {error.msg}") from None


def _utterance(supervision: Any, recording: Any) -> Utterance:
    if recording.transforms:
        raise ValueError("its recording has transforms; save the audio with lhotse first")
    if not (supervision.id and recording.id):
        raise ValueError("it or its recording has no id")
    channels = (
        supervision.channel if isinstance(supervision.channel, list) else [supervision.channel]
    )
    holder = next((s for s in recording.sources if channels[0] in s.channels), None)
    if holder is None:
        raise ValueError(f"its recording has no channel {channels[0]!r}")
    # With several channels of one file named, decoding checks that they hold one voice.
    several = len(holder.channels) > 1
    source = _source(
        holder, holder.channels.index(channels[0]) if several and len(channels) == 1 else None
    )
    key = as_key(recording.id)
    if recording.num_channels > 1:
        key += "".join(f"_{n + 1}" for n in (channels if several else channels[:1]))
    custom = supervision.custom or {}
    slices = {
        slice_name(name): " ".join(str(value).split())
        for name, value in custom.items()
        if name not in _AGE_KEYS and isinstance(value, str | int | float) and str(value).strip()
    }
    if sex := parse_sex(supervision.gender or ""):
        slices["sex"] = sex
    exact, bounds = age_and_range(
        *("" if custom.get(name) is None else str(custom[name]) for name in _AGE_KEYS)
    )
    speaker = supervision.id if supervision.speaker in (None, "") else str(supervision.speaker)
    if supervision.duration <= 0:  # an end of -1 would mean the recording's
        raise ValueError(f"it cannot last {supervision.duration} s")
    return Utterance(
        as_key(supervision.id),
        as_key(speaker),
        source,
        Segment.parse(f"{key} {supervision.start} {supervision.end}"),
        bounds or exact,  # with a range, `age` is its midpoint
        slices,
        " ".join(supervision.text.split()) if supervision.text else None,
    )


def _source(holder: Any, channel: int | None) -> Source:
    if holder.type not in ("file", "command"):
        raise ValueError(f"audio of type {holder.type!r} cannot go into wav.scp; save it to a file")
    if re.search("[\r\n\0]", holder.source):
        raise ValueError("wav.scp cannot hold the line break or NUL in its source")
    if holder.type == "file":
        return Source.of_file(Path(holder.source), channel)
    words = shlex.split(holder.source)
    if tuple(words[1:-1]) == _DECODER:
        return Source.of_file(Path(words[-1]), channel)
    pick = "" if channel is None else f" uncertain-age wav --channel {channel + 1} /dev/stdin |"
    return Source(f"{holder.source} |{pick}".strip())
