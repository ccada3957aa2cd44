"""Audio files, whatever their names end in, to samples."""

import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soundfile
from numpy.typing import ArrayLike

from uncertain_age.errors import InputError

AUDIO_SUFFIXES: tuple[str, ...] = (
    ".wav",
    ".flac",
    ".mp3",
    ".ogg",
    ".opus",
    ".m4a",
    ".webm",
    ".sph",
)
AUDIO_SUFFIXES += (".aac", ".aif", ".aiff", ".amr", ".mp4", ".oga", ".wma")
# Plain containers only: FFmpeg would follow a playlist to other files and hosts.
_CONTAINERS = "mov,mp4,m4a,matroska,webm,ogg,flac,mp3,aac,amr,asf"
# Programs that stream WAV cannot know its size, and declare 0 or close to 2 or 4 GiB.
_STREAMED_SIZE = 0x7FFF0000
_MOST_FRAMES = 2**31  # 12 hours at 48 kHz; a header that claims more is streamed or damaged
_BLOCK = 2**20  # samples of each channel


@dataclass(frozen=True)
class Audio:
    samples: np.ndarray  # float32 (channels, time), full scale ±1
    rate: int  # Hz

    @property
    def seconds(self) -> float:
        return float(self.samples.shape[1] / self.rate)


def decode(data: bytes, name: str) -> Audio:
    """Decode the bytes of one audio file; `name` is for messages."""
    blocks = list(decode_blocks(io.BytesIO(data), name))
    if len(blocks) == 1:
        return blocks[0]
    return Audio(np.hstack([block.samples for block in blocks]), blocks[0].rate)


def from_array(samples: ArrayLike, rate: float) -> Audio:
    """Floats or integers: (time,), (channels, time) or (time, channels)."""
    array = np.asarray(samples)
    if array.ndim not in (1, 2) or array.dtype.kind not in "fiu" or not array.size:
        raise InputError(
            f"expected samples in one or two dimensions, not {array.dtype} {array.shape}"
        )
    array = np.atleast_2d(array)
    array = array.T if array.shape[0] > array.shape[1] else array
    if array.dtype.kind != "f":
        array = array * np.float32(0.5 ** (8 * min(array.itemsize, 4) - 1))
    return Audio(array.astype(np.float32, copy=False), round(rate))


def blocks_of(audio: Audio) -> Iterator[Audio]:
    for start in range(0, audio.samples.shape[1], _BLOCK):
        yield Audio(audio.samples[:, start : start + _BLOCK], audio.rate)


def audio_files(path: Path) -> list[Path]:
    """The file itself, or the audio in a folder and below it, but for hidden files."""
    if not path.is_dir():
        return [path]
    found = [
        file
        for file in sorted(path.rglob("*"))
        if file.suffix.lower() in AUDIO_SUFFIXES
        and not (file.is_dir() or any(part[0] == "." for part in file.relative_to(path).parts))
    ]
    if not found:
        raise InputError(f"{path}: holds no file that ends in {', '.join(AUDIO_SUFFIXES)}")
    return found


def open_seekable(path: Path) -> BinaryIO:
    """A FIFO or standard input is read into memory."""
    return path.open("rb") if path.is_file() else io.BytesIO(path.read_bytes())


def decode_blocks(file: BinaryIO, name: str) -> Iterator[Audio]:
    """A seekable file, in blocks of about a million samples. Only SPHERE is read whole."""
    file.seek(0)
    if not (magic := file.read(7)):
        raise InputError(f"{name}: empty, not audio")
    found = False
    try:
        if magic == b"NIST_1A":
            blocks = _decode_sphere(magic + file.read(), name)
        elif magic.startswith(b"RIFF"):
            blocks = _decode_sndfile(_checked_wav(file, name))
        else:
            blocks = _decode_compressed(file, name)
        for block in blocks:
            if not np.isfinite(block.samples).all():
                raise InputError(f"{name}: holds samples that are NaN or infinite")
            found = True
            yield block
    except soundfile.LibsndfileError as error:
        raise InputError(f"{name}: damaged audio: {error.error_string}") from None
    if not found:
        raise InputError(f"{name}: holds no samples")


def encode_wav(samples: np.ndarray, rate: int) -> bytes:
    """(time,) or (channels, time) as the 16-bit WAV that Kaldi reads, clipped at full scale."""
    pcm = np.clip(np.rint(samples * 32768), -32768, 32767).astype(np.int16)
    buffer = io.BytesIO()
    soundfile.write(buffer, pcm.T, rate, format="WAV")
    return buffer.getvalue()


def _decode_sndfile(file: BinaryIO) -> Iterator[Audio]:
    file.seek(0)
    with soundfile.SoundFile(file) as sound:
        whole = sound.subtype == "PCM_16"  # libsndfile would convert it in many small reads
        while len(samples := sound.read(_BLOCK, "int16" if whole else "float32", True)):
            yield Audio((samples * np.float32(1 / 32768) if whole else samples).T, sound.samplerate)


def _checked_wav(file: BinaryIO, name: str) -> BinaryIO:
    """libsndfile reads a cut-off WAV without complaint, and a streamed one of size 0 as empty."""
    position, end = 12, file.seek(0, io.SEEK_END)
    while position + 8 <= end:
        file.seek(position)
        kind, size = file.read(4), int.from_bytes(file.read(4), "little")
        if kind == b"data":
            present = end - position - 8
            if size == 0:
                file.seek(0)
                data = file.read()
                return io.BytesIO(data[: position + 4] + b"\xff" * 4 + data[position + 8 :])
            if present < size < _STREAMED_SIZE:
                raise InputError(f"{name}: truncated: {present} of {size} bytes of audio")
            break
        position += 8 + size + size % 2
    return file


def _decode_sphere(data: bytes, name: str) -> Iterator[Audio]:
    import desphere

    try:
        header = desphere.SphereHeader.parse(data)
        data = desphere.transcode_bytes(data) if "shorten" in header.sample_coding else data
    except desphere.DesphereError as error:
        raise InputError(f"{name}: damaged SPHERE file: {error}") from None
    count = 0
    for block in _decode_sndfile(io.BytesIO(data)):
        count += block.samples.shape[1]
        yield block
    if count < header.sample_count:
        raise InputError(f"{name}: truncated: {count} of {header.sample_count} samples")


def _decode_compressed(file: BinaryIO, name: str) -> Iterator[Audio]:
    """libsndfile is the quicker, but stops at a length that for MP3 is often a guess.

    It also lacks MP4 and WebM, and refuses some valid Opus, at times only midway.
    """
    given = 0
    with suppress(soundfile.LibsndfileError):
        file.seek(0)
        header = soundfile.info(file)
        if header.format != "MP3" and header.frames < _MOST_FRAMES:
            for block in _decode_sndfile(file):
                given += block.samples.shape[1]
                yield block
            return
    for block in _decode_ffmpeg(file, name, header.samplerate if given else None):
        if given < block.samples.shape[1]:
            yield Audio(block.samples[:, given:], block.rate)
        given = max(given - block.samples.shape[1], 0)


def _decode_ffmpeg(file: BinaryIO, name: str, rate: int | None) -> Iterator[Audio]:
    import av

    file.seek(0)
    try:
        with av.open(file, "r", options={"format_whitelist": _CONTAINERS}) as container:
            if not container.streams.audio:
                raise InputError(f"{name}: has no audio track")
            to_float = av.AudioResampler("fltp", rate=rate, frame_size=_BLOCK)
            # Tags amid MP3 frames are common, and hold no sound.
            harmless = [av.InvalidDataError] if container.format.name == "mp3" else []
            for packet in container.demux(container.streams.audio[0]):
                with suppress(*harmless):
                    for frame in (part for f in packet.decode() for part in to_float.resample(f)):
                        yield Audio(frame.to_ndarray(), frame.sample_rate)
            for frame in to_float.resample(None):
                yield Audio(frame.to_ndarray(), frame.sample_rate)
    except (av.FFmpegError, ValueError):
        raise InputError(f"{name}: damaged, or not audio in a known format") from None
