"""Which library reads which kind of audio file, and the faults that those overlook."""

import io
import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import BinaryIO

import numpy as np
import soundfile

from uncertain_age.errors import InputError

log = logging.getLogger(__name__)

Block = tuple[np.ndarray, int]  # float32 (channels, time), and the rate
BLOCK = 2**20  # samples of each channel
# Plain containers only: FFmpeg would follow a playlist to other files and hosts.
_CONTAINERS = "mov,mp4,m4a,matroska,webm,ogg,flac,mp3,aac,amr,asf"
# Programs that stream audio cannot know its size, and declare 0 or close to 2 or 4 GiB.
_STREAMED_SIZE = 0x7F000000
_MOST_FRAMES = 2**31  # 12 hours at 48 kHz; a header that claims more is streamed or damaged
_MOST_CHUNKS = 1000  # before a WAV file's audio
_CUT_OFF = re.compile(r"(?:SSND|Riff size|riff|Data Size) *: (\d+) \(should be (\d+)\)")


def read_blocks(file: BinaryIO, name: str) -> Iterator[Block]:
    file.seek(0)
    if not (magic := file.read(7)):
        raise InputError(f"{name}: empty, not audio")
    try:
        if magic == b"NIST_1A":
            yield from _sphere(magic + file.read(), name)
        elif magic.startswith(b"RIFF"):
            yield from _sndfile(_checked_wav(file, name))
        elif magic.startswith((b"ID3", b"\xff")):  # libsndfile stops at a guess of an MP3's length
            yield from _ffmpeg(file, name, None)
        else:
            yield from _either(file, name)
    except soundfile.LibsndfileError as error:
        raise InputError(f"{name}: damaged audio: {error.error_string}") from None


class _Guarded:
    """libsndfile seeks wherever a damaged header says; its callback would print the traceback."""

    def __init__(self, file: BinaryIO) -> None:
        file.seek(0)
        self._file, self.read, self.tell = file, file.read, file.tell

    def seek(self, offset: int, whence: int = 0) -> None:
        with suppress(ValueError, OverflowError, OSError):
            self._file.seek(offset, whence)


def _sndfile(file: BinaryIO) -> Iterator[Block]:
    with soundfile.SoundFile(_Guarded(file)) as sound:
        whole = sound.subtype == "PCM_16"  # libsndfile would convert it in many small reads
        size = BLOCK // max(sound.channels // 2, 1)
        while len(samples := sound.read(size, "int16" if whole else "float32", True)):
            yield (samples * np.float32(1 / 32768) if whole else samples).T, sound.samplerate


def _checked_wav(file: BinaryIO, name: str) -> BinaryIO:
    """libsndfile reads a cut-off WAV without complaint, and a streamed one of size 0 as empty."""
    position, end = 12, file.seek(0, io.SEEK_END)
    for _ in range(_MOST_CHUNKS):
        file.seek(position)
        kind, size = file.read(4), int.from_bytes(file.read(4), "little")
        if kind == b"data":
            if size == 0:
                file.seek(0)
                data = file.read()
                return io.BytesIO(data[: position + 4] + b"\xff" * 4 + data[position + 8 :])
            _check_size(max(end - position - 8, 0), size, name)
        if kind in (b"data", b""):
            break
        position += 8 + size + size % 2
    return file


def _check_size(present: int, stated: int, name: str) -> None:
    if present < stated < _STREAMED_SIZE:
        raise InputError(f"{name}: truncated: {present} of {stated} bytes of audio")


def _sphere(data: bytes, name: str) -> Iterator[Block]:
    import desphere

    try:
        header = desphere.SphereHeader.parse(data)
        data = desphere.transcode_bytes(data) if "shorten" in header.sample_coding else data
    except desphere.DesphereError as error:
        raise InputError(f"{name}: damaged SPHERE file: {error}") from None
    count = 0
    for samples, rate in _sndfile(io.BytesIO(data)):
        count += samples.shape[1]
        yield samples, rate
    if count < header.sample_count:
        raise InputError(f"{name}: truncated: {count} of {header.sample_count} samples")


def _either(file: BinaryIO, name: str) -> Iterator[Block]:
    """libsndfile is the quicker, but lacks MP4 and WebM, and refuses some valid Opus midway."""
    given = 0
    with suppress(soundfile.LibsndfileError):
        header = soundfile.info(_Guarded(file))
        if sizes := _CUT_OFF.search(header.extra_info):
            _check_size(int(sizes[2]), int(sizes[1]), name)
        if "lacks an end-of-stream" in header.extra_info:
            _warn_cut_off(name, "its stream has no end")
        if header.frames < _MOST_FRAMES:
            for samples, rate in _sndfile(file):
                given += samples.shape[1]
                yield samples, rate
            return
    for samples, rate in _ffmpeg(file, name, header.samplerate if given else None):
        if given < samples.shape[1]:
            yield samples[:, given:], rate
        given = max(given - samples.shape[1], 0)


def _ffmpeg(file: BinaryIO, name: str, rate: int | None) -> Iterator[Block]:
    import av

    file.seek(0)
    options, seconds = {"format_whitelist": _CONTAINERS}, 0.0
    try:
        with av.open(file, "r", options=options, metadata_errors="ignore") as container:
            if not container.streams.audio:
                raise InputError(f"{name}: has no audio track")
            to_float = av.AudioResampler("fltp", rate=rate, frame_size=BLOCK)
            # Tags amid MP3 frames are common, and hold no sound.
            harmless = [av.InvalidDataError] if container.format.name == "mp3" else []
            for packet in container.demux(container.streams.audio[0]):
                with suppress(*harmless):
                    for frame in packet.decode():
                        seconds += frame.samples / frame.sample_rate
                        yield from ((f.to_ndarray(), f.rate) for f in to_float.resample(frame))
            yield from ((f.to_ndarray(), f.rate) for f in to_float.resample(None))
            # A video may outlast its sound, and the length of bare AAC is a guess.
            stated = len(container.streams) == 1 and container.format.name != "aac"
            length = (container.duration or 0) / av.time_base
    except (av.FFmpegError, ValueError):
        raise InputError(f"{name}: damaged, or not audio in a known format") from None
    if stated and 0 < seconds < 0.98 * length - 0.5:
        _warn_cut_off(name, f"it holds {seconds:.1f} of {length:.1f} s")


@lru_cache(1)  # a file of several channels is read twice
def _warn_cut_off(name: str, sign: str) -> None:
    """These formats are made to be cut, so what is there is sound."""
    log.warning("%s: seems truncated: %s. What is there is used", name, sign)
