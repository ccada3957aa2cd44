"""Where an utterance's audio is: a wav.scp entry, and perhaps a segment of it."""

import io
import math
import os
import re
import shlex
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soundfile

from uncertain_age.audio.decode import Audio, decode, open_seekable
from uncertain_age.audio.signal import one_channel
from uncertain_age.errors import InputError
from uncertain_age.kaldi.streams import blaming, read_exactly, read_input
from uncertain_age.storage.stamps import file_state

# Kaldi's tools run this command; we recognise it, and decode the file without a shell.
_OWN_PIPE = re.compile(r"uncertain-age wav(?: --channel ([1-9]\d{0,8}))? (.+) \|", re.DOTALL)
_IN_ARCHIVE = re.compile(r"(.+):(\d{1,18})")
_MAX_OVERSHOOT = 0.5  # seconds, as in Kaldi's extract-segments
_LATEST = 10**7  # seconds: 115 days


@dataclass(frozen=True)
class Source:
    """The value of a wav.scp line."""

    entry: str

    @classmethod
    def of_file(cls, path: Path, channel: int | None = None) -> "Source":
        """An entry that Kaldi can read too. Whatever the name holds, it stays a file name."""
        name = str(path.absolute())
        if channel is None and name.isprintable() and "|" not in name and _kaldi_reads(path):
            return cls(name)
        return cls.literal(path, channel)

    @classmethod
    def literal(cls, path: Path, channel: int | None = None) -> "Source":
        """An entry for our own command, which never takes a name for a pipe."""
        name = str(path.absolute())
        option = "" if channel is None else f" --channel {channel + 1}"
        return cls(f"uncertain-age wav{option} {shlex.quote(name)} |")

    def locate(self) -> tuple[str | None, int | None]:
        """The file (None behind a user's pipe), and the channel from 0 if the entry names one."""
        if own := _OWN_PIPE.fullmatch(self.entry):
            words = _words(own[2])
            if len(words) == 1 and shlex.quote(words[0]) == own[2]:
                return words[0], int(own[1]) - 1 if own[1] else None
        return (None if self.entry.endswith("|") else self.entry), None

    def channel(self, segment: "Segment | None") -> int | None:
        """The channel, from 0, that this entry or else the segment names."""
        own = self.locate()[1]
        return segment.channel if own is None and segment else own

    def state(self) -> list[tuple[int, int] | None]:
        """Changes when a file that the entry mentions does."""
        file, _ = self.locate()
        if file and (archived := _IN_ARCHIVE.fullmatch(file)):
            return [file_state(file), file_state(archived[1])]
        return [file_state(word) for word in ([file] if file else _words(self.entry[:-1]))]

    @property
    def name(self) -> str:
        return self.locate()[0] or self.entry

    def open(self) -> BinaryIO:
        """The audio file. What a pipe or an archive gives is held in memory."""
        file, _ = self.locate()
        try:
            return _open_file(file) if file else io.BytesIO(read_input(self.entry))
        except OSError as error:
            raise InputError(f"{self.name}: {error.strerror}") from None

    def load(self) -> Audio:
        """Every channel of the recording."""
        with self.open() as file:
            return decode(file, self.name)


def _words(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError:  # bash reports an open quote when the command runs
        return []


def _kaldi_reads(path: Path) -> bool:
    if path.suffix.lower() != ".wav" or not os.path.isfile(path):
        return False
    try:
        with soundfile.SoundFile(path) as file:
            return (file.format, file.subtype, file.channels) == ("WAV", "PCM_16", 1)
    except soundfile.LibsndfileError:  # decoding will say what is wrong
        return False


def _open_file(name: str) -> BinaryIO:
    archived = _IN_ARCHIVE.fullmatch(name)
    if not archived or Path(name).exists():
        return open_seekable(Path(name))
    with open(archived[1], "rb") as stream, blaming(name):
        stream.seek(int(archived[2]))
        if not (head := stream.read(8)).startswith(b"RIFF"):
            raise ValueError("no WAV data starts at this offset")
        return io.BytesIO(head + read_exactly(stream, int.from_bytes(head[4:], "little")))


def overshoots(start: float, end: float, seconds: float) -> bool:
    """Whether a span passes a recording's end. An end of -1 or infinity is that end."""
    return start >= seconds or seconds + _MAX_OVERSHOOT < end < math.inf


def parse_seconds(text: str) -> float:
    with suppress(ValueError):
        if abs(seconds := float(text)) <= _LATEST:
            return seconds
    raise ValueError(f"'{text}' is not a time in seconds, such as 1.25, of at most {_LATEST:,}")


@dataclass(frozen=True)
class Segment:
    """The value of a line of `segments`. An end of -1 means the end of the recording."""

    recording: str
    start: float  # seconds
    end: float
    channel: int | None = None  # from 0

    @classmethod
    def parse(cls, text: str) -> "Segment":
        fields = text.split()
        if len(fields) not in (3, 4):
            raise ValueError("expected a recording, a start and an end")
        start, end = parse_seconds(fields[1]), parse_seconds(fields[2])
        if start < 0 or not (start < end or end == -1):
            raise ValueError(f"cannot start at {fields[1]} and end at {fields[2]}")
        if len(fields) == 4 and not fields[3].isdecimal():
            raise ValueError(f"the channel '{fields[3]}' is not a number counted from 0")
        return cls(fields[0], start, end, int(fields[3]) if len(fields) == 4 else None)

    def end_in(self, seconds: float, name: str) -> float:
        """Its end in the recording `name`, which lasts that long."""
        if overshoots(self.start, self.end, seconds):
            raise InputError(f"{name}: lasts {seconds:.2f} s, less than '{self}'")
        return seconds if self.end == -1 else min(self.end, seconds)

    def __str__(self) -> str:
        channel = "" if self.channel is None else f" {self.channel}"
        return f"{self.recording} {self.start} {self.end}{channel}"


class AudioLoader:
    """Loads utterances, and keeps the last recording for its further segments."""

    def __init__(self, default_channel: int | None = None) -> None:
        self._default_channel = default_channel
        self._last: tuple[Source, Audio] | None = None

    def load(self, source: Source, segment: Segment | None = None) -> tuple[np.ndarray, int]:
        """One channel of float32 samples, and their rate."""
        if self._last is None or self._last[0] != source:
            self._last = source, source.load()
        audio = self._last[1]
        name, channel = source.name, source.channel(segment)
        if segment:
            end = int(segment.end_in(audio.seconds, name) * audio.rate + 0.5)
            audio = Audio(audio.samples[:, int(segment.start * audio.rate + 0.5) : end], audio.rate)
        channel = self._default_channel if channel is None else channel
        return one_channel(audio, channel, name), audio.rate
