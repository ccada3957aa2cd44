"""Data directories to and from lhotse manifests.

lhotse's own converters lose ages, trust a stated sample rate, and write directories that Kaldi
rejects. A supervision's `custom` holds `age`, `age_min` and `age_max` for a range, and slices.
"""

import dataclasses
import gzip
import json
import shlex
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import lhotse
import soundfile
from lhotse.serialization import deserialize_item, load_jsonl

from uncertain_age.audio.signal import live_channel
from uncertain_age.errors import InputError
from uncertain_age.kaldi.datadir import Utterance, slice_name
from uncertain_age.kaldi.ids import as_key, id_separator, sort_alike
from uncertain_age.kaldi.labels import Age, parse_sex
from uncertain_age.kaldi.sources import Segment, Source
from uncertain_age.storage.files import write_bytes

_AGE_KEYS = ("age", "age_min", "age_max")
_DECODER = ("-m", "uncertain_age", "wav", "--all-channels", "true")


def write_manifests(utterances: Sequence[Utterance], folder: Path) -> None:
    """Write recordings.jsonl.gz and supervisions.jsonl.gz. Audio is decoded to measure it."""
    recordings, supervisions = {}, []
    for u in utterances:
        if u.source is None:
            raise InputError(f"{u.id}: has no audio in wav.scp")
        key = u.segment.recording if u.segment else u.id
        if key not in recordings:
            recordings[key] = _recording(key, u.source)
        supervisions.append(_supervision(u, recordings[key]))
    for name, items in (("recordings", recordings.values()), ("supervisions", supervisions)):
        lines = "".join(json.dumps(item.to_dict(), ensure_ascii=False) + "\n" for item in items)
        write_bytes(folder / f"{name}.jsonl.gz", gzip.compress(lines.encode(), mtime=0))


def _recording(key: str, source: Source) -> Any:
    audio, (file, _) = source.load(), source.locate()
    channels, length = audio.samples.shape
    if file is None:
        kind, place = "command", source.entry[:-1].strip()
    elif _lhotse_reads(file, length):
        kind, place = "file", str(Path(file).absolute())
    else:
        kind = "command"
        place = shlex.join([sys.executable, *_DECODER, str(Path(file).absolute())])
    sources = [lhotse.AudioSource(kind, list(range(channels)), place)]
    return lhotse.Recording(key, sources, audio.rate, length, audio.seconds)


def _lhotse_reads(file: str, length: int) -> bool:
    """Whether lhotse decodes it to the same length, and without further programs."""
    try:
        plain = Path(file).suffix.lower() in (".wav", ".flac", ".ogg", ".mp3", ".opus")
        return plain and soundfile.info(file).frames == length
    except soundfile.LibsndfileError:
        return False


def _supervision(u: Utterance, recording: Any) -> Any:
    assert u.source is not None
    segment = u.segment or Segment(recording.id, 0, -1)
    end = recording.duration if segment.end == -1 else min(segment.end, recording.duration)
    if segment.start >= end:
        raise InputError(f"{u.id}: starts after the end of {recording.id}")
    channel = u.source.channel(u.segment)
    if channel is None:  # lhotse would take all of them
        channel = 0 if recording.num_channels == 1 else live_channel(u.source.load(), u.id)
    custom: dict[str, Any] = {name: value for name, value in u.slices.items() if name != "sex"}
    if u.age:
        custom["age"] = u.age.midpoint
        if u.age.low < u.age.high:
            custom |= {"age_min": u.age.low, "age_max": u.age.high}
    return lhotse.SupervisionSegment(
        u.id,
        recording.id,
        segment.start,
        round(end - segment.start, 9),
        channel,
        text=u.text,
        speaker=u.speaker,
        gender=u.slices.get("sex"),
        custom=custom or None,
    )


def read_manifests(paths: Sequence[Path]) -> list[Utterance]:
    """From a cut set, or from recordings and supervisions; a folder stands for its manifests."""
    recordings, supervisions = {}, []
    for where, item in _items(paths):
        if isinstance(item, lhotse.Recording):
            recordings[item.id] = item
        elif isinstance(item, lhotse.SupervisionSegment):
            supervisions.append((where, item))
        elif isinstance(item, (lhotse.MonoCut, lhotse.MultiCut)) and item.has_recording:
            recordings[item.recording.id] = item.recording
            supervisions += [(where, own.with_offset(item.start)) for own in item.supervisions]
        else:
            raise InputError(f"{where}: a {type(item).__name__} is not a piece of an audio file")
    utterances: dict[str, Utterance] = {}
    for where, supervision in supervisions:
        try:
            if supervision.recording_id not in recordings:
                raise ValueError(f"no manifest has the recording {supervision.recording_id}")
            u = _utterance(supervision, recordings[supervision.recording_id])
            if utterances.setdefault(u.id, u) != u:
                raise ValueError("another supervision has the same id")
        except ValueError as error:
            raise InputError(f"{where}: {supervision.id}: {error}") from None
    if not utterances:
        raise InputError(f"{paths[0]}: no supervisions, which give the speakers and ages")
    found = list(utterances.values())
    if sort_alike({u.id: u.speaker for u in found}):
        return found
    separator = id_separator(u.speaker for u in found)
    return [dataclasses.replace(u, id=f"{u.speaker}{separator}{u.id}") for u in found]


def _items(paths: Sequence[Path]) -> Iterator[tuple[str, Any]]:
    for given in paths:
        for path in sorted(given.glob("*.jsonl*")) if given.is_dir() else [given]:
            number = 1
            try:
                # lhotse would run a relative name that begins with `pipe:`.
                for item in load_jsonl(path.absolute()):
                    yield f"{path}:{number}", deserialize_item(item)
                    number += 1
            except (ValueError, TypeError, KeyError, AssertionError, EOFError) as error:
                raise InputError(f"{path}:{number}: not a lhotse JSONL manifest: {error}") from None


def _utterance(supervision: Any, recording: Any) -> Utterance:
    if recording.transforms:
        raise ValueError("its recording has transforms; save the audio with lhotse first")
    channels = (
        supervision.channel if isinstance(supervision.channel, list) else [supervision.channel]
    )
    holder = next((s for s in recording.sources if channels[0] in s.channels), None)
    if holder is None:
        raise ValueError(f"its recording has no channel {channels[0]}")
    # With several channels named, decoding checks that they hold one voice.
    named = len(holder.channels) > 1 and len(channels) == 1
    source = _source(holder, holder.channels.index(channels[0]) if named else None)
    key = as_key(recording.id) + (f"_{channels[0] + 1}" if recording.num_channels > 1 else "")
    custom = supervision.custom or {}
    slices = {
        slice_name(name): " ".join(str(value).split())
        for name, value in custom.items()
        if name not in _AGE_KEYS and isinstance(value, str | int | float) and str(value).strip()
    }
    if sex := parse_sex(supervision.gender or ""):
        slices["sex"] = sex
    return Utterance(
        as_key(supervision.id),
        as_key(str(supervision.speaker or supervision.id)),
        source,
        Segment.parse(f"{key} {supervision.start} {supervision.end}"),
        _age(custom),
        slices,
        " ".join(supervision.text.split()) if supervision.text else None,
    )


def _source(holder: Any, channel: int | None) -> Source:
    if holder.type == "file":
        return Source.of_file(Path(holder.source), channel)
    if holder.type != "command" or "\n" in holder.source:
        raise ValueError(f"audio of type '{holder.type}' cannot go into wav.scp; save it to a file")
    words = shlex.split(holder.source)
    if tuple(words[1:-1]) == _DECODER:
        return Source.of_file(Path(words[-1]), channel)
    pick = "" if channel is None else f" uncertain-age wav --channel {channel + 1} /dev/stdin |"
    return Source(f"{holder.source} |{pick}")


def _age(custom: dict[str, Any]) -> Age | None:
    if custom.get("age_min") is not None:
        return Age.parse(f"{custom['age_min']} {custom.get('age_max')}")
    return None if custom.get("age") in (None, "") else Age.parse(str(custom["age"]))
