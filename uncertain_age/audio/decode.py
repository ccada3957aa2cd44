"""Audio files, whatever their names end in, to samples."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soundfile
from numpy.typing import ArrayLike

from uncertain_age.audio.containers import BLOCK, read_blocks
from uncertain_age.errors import InputError

AUDIO_SUFFIXES = (
    *(".wav", ".flac", ".mp3", ".ogg", ".opus", ".m4a", ".webm", ".sph"),
    *(".aac", ".aif", ".aiff", ".amr", ".mp4", ".oga", ".wma"),
)
_LOWEST_RATE, _HIGHEST_RATE = 1000, 768_000  # Hz
_MOST_CHANNELS = 64
_MOST_SAMPLES = 2**31  # of all channels, held at once: 8 GiB, or 37 hours at 16 kHz
_LOUDEST = 1e9  # times full scale; beyond it, powers overflow float32


@dataclass(frozen=True)
class Audio:
    samples: np.ndarray  # float32 (channels, time), full scale ±1
    rate: int  # Hz

    @property
    def seconds(self) -> float:
        return float(self.samples.shape[1] / self.rate)


def decode(data: bytes | BinaryIO, name: str) -> Audio:
    """The whole of one audio file; `name` is for messages."""
    blocks, end = [], 0
    for block in decode_blocks(io.BytesIO(data) if isinstance(data, bytes) else data, name):
        blocks.append(block.samples)
        if (end := end + block.samples.shape[1]) * len(block.samples) > _MOST_SAMPLES:
            raise InputError(f"{name}: has more than {_MOST_SAMPLES:,} samples; split it")
    if len(blocks) == 1:
        return block
    whole = np.empty((len(block.samples), end), np.float32)
    while blocks:  # each is freed once it is copied
        end -= blocks[-1].shape[1]
        whole[:, end : end + blocks[-1].shape[1]] = blocks[-1]
        blocks.pop()
    return Audio(whole, block.rate)


def from_array(samples: ArrayLike, rate: float) -> Audio:
    """Floats or integers: (time,), (channels, time) or (time, channels)."""
    try:
        array, rate = np.asarray(samples), round(rate)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"expected an array of samples, and their rate: {error}") from None
    if array.ndim not in (1, 2) or array.dtype.kind not in "fiu" or not array.size:
        raise InputError(
            f"expected samples in one or two dimensions, not {array.dtype} {array.shape}"
        )
    array = np.atleast_2d(array)
    array = array.T if array.shape[0] > array.shape[1] else array
    if array.dtype.kind != "f":
        array = array * np.float32(0.5 ** (8 * min(array.itemsize, 4) - 1))
    return _checked(array, rate, "samples")


def _checked(samples: np.ndarray, rate: int, name: str) -> Audio:
    if not _LOWEST_RATE <= rate <= _HIGHEST_RATE:
        raise InputError(
            f"{name}: its rate of {rate} Hz is outside {_LOWEST_RATE} to {_HIGHEST_RATE} Hz"
        )
    if len(samples) > _MOST_CHANNELS:
        raise InputError(f"{name}: has {len(samples)} channels; the limit is {_MOST_CHANNELS}")
    if not -_LOUDEST <= float(samples.min()) <= float(samples.max()) <= _LOUDEST:
        raise InputError(f"{name}: holds samples that are NaN, infinite or far above full scale")
    return Audio(samples.astype(np.float32, copy=False), rate)


def blocks_of(audio: Audio) -> Iterator[Audio]:
    for start in range(0, audio.samples.shape[1], BLOCK):
        yield Audio(audio.samples[:, start : start + BLOCK], audio.rate)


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
    found = False
    for samples, rate in read_blocks(file, name):
        found = True
        yield _checked(samples, rate, name)
    if not found:
        raise InputError(f"{name}: holds no samples")


def encode_wav(samples: np.ndarray, rate: int) -> bytes:
    """(time,) or (channels, time) as the 16-bit WAV that Kaldi reads, clipped at full scale."""
    channels, buffer = np.atleast_2d(samples), io.BytesIO()
    with soundfile.SoundFile(buffer, "w", rate, len(channels), format="WAV") as file:
        for block in blocks_of(Audio(channels, rate)):
            file.write(np.clip(np.rint(block.samples.T * 32768), -32768, 32767).astype(np.int16))
    return buffer.getvalue()
