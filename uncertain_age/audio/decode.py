"""Audio files, whatever their names end in, to samples."""

import io
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import soundfile

from uncertain_age.errors import InputError

# Plain containers only: FFmpeg would follow a playlist to other files and hosts.
_CONTAINERS = "mov,mp4,m4a,matroska,webm,ogg,flac,mp3,aac,amr,asf"
# Programs that stream WAV cannot know its size, and declare 0 or close to 2 or 4 GiB.
_STREAMED_SIZE = 0x7FFF0000
_MOST_FRAMES = 2**31  # 12 hours at 48 kHz; a header that claims more is streamed or damaged


@dataclass(frozen=True)
class Audio:
    samples: np.ndarray  # float32 (channels, time), full scale ±1
    rate: int  # Hz

    @property
    def seconds(self) -> float:
        return float(self.samples.shape[1] / self.rate)


def decode(data: bytes, name: str) -> Audio:
    """Decode the bytes of one audio file; `name` is for messages."""
    if not data:
        raise InputError(f"{name}: empty, not audio")
    try:
        if data.startswith(b"NIST_1A"):
            audio = _decode_sphere(data, name)
        elif data.startswith(b"RIFF"):
            audio = _decode_sndfile(_checked_wav(data, name))
        else:
            audio = _decode_compressed(data, name)
    except soundfile.LibsndfileError as error:
        raise InputError(f"{name}: damaged audio: {error.error_string}") from None
    if not audio.samples.size:
        raise InputError(f"{name}: holds no samples")
    if not np.isfinite(audio.samples).all():
        raise InputError(f"{name}: holds samples that are NaN or infinite")
    return audio


def encode_wav(samples: np.ndarray, rate: int) -> bytes:
    """(time,) or (channels, time) as the 16-bit WAV that Kaldi reads, clipped at full scale."""
    pcm = np.clip(np.rint(samples * 32768), -32768, 32767).astype(np.int16)
    buffer = io.BytesIO()
    soundfile.write(buffer, pcm.T, rate, format="WAV")
    return buffer.getvalue()


def _decode_sndfile(data: bytes) -> Audio:
    with soundfile.SoundFile(io.BytesIO(data)) as file:
        if file.subtype == "PCM_16":  # libsndfile would convert it in many small reads
            samples = file.read(dtype="int16", always_2d=True) * np.float32(1 / 32768)
        else:
            samples = file.read(file.frames, dtype="float32", always_2d=True)
        return Audio(samples.T, file.samplerate)


def _checked_wav(data: bytes, name: str) -> bytes:
    """libsndfile reads a cut-off WAV without complaint, and a streamed one of size 0 as empty."""
    position = 12
    while position + 8 <= len(data):
        size = int.from_bytes(data[position + 4 : position + 8], "little")
        if data[position : position + 4] == b"data":
            present = len(data) - position - 8
            if size == 0:
                return data[: position + 4] + b"\xff\xff\xff\xff" + data[position + 8 :]
            if present < size < _STREAMED_SIZE:
                raise InputError(f"{name}: truncated: {present} of {size} bytes of audio")
            break
        position += 8 + size + size % 2
    return data


def _decode_sphere(data: bytes, name: str) -> Audio:
    import desphere

    try:
        header = desphere.SphereHeader.parse(data)
        shorten = "shorten" in header.sample_coding
        audio = _decode_sndfile(desphere.transcode_bytes(data) if shorten else data)
    except desphere.DesphereError as error:
        raise InputError(f"{name}: damaged SPHERE file: {error}") from None
    if audio.samples.shape[1] < header.sample_count:
        raise InputError(
            f"{name}: truncated: {audio.samples.shape[1]} of {header.sample_count} samples"
        )
    return audio


def _decode_compressed(data: bytes, name: str) -> Audio:
    """libsndfile is the quicker, but stops at a length that for MP3 is often a guess.

    It also lacks MP4 and WebM, and refuses some valid Opus.
    """
    with suppress(soundfile.LibsndfileError):
        header = soundfile.info(io.BytesIO(data))
        if header.format != "MP3" and header.frames < _MOST_FRAMES:
            return _decode_sndfile(data)
    return _decode_ffmpeg(data, name)


def _decode_ffmpeg(data: bytes, name: str) -> Audio:
    import av

    try:
        with av.open(io.BytesIO(data), "r", options={"format_whitelist": _CONTAINERS}) as container:
            if not container.streams.audio:
                raise InputError(f"{name}: has no audio track")
            to_float = av.AudioResampler(format="fltp")
            # Tags amid MP3 frames are common, and hold no sound.
            harmless = [av.InvalidDataError] if container.format.name == "mp3" else []
            frames = []
            for packet in container.demux(container.streams.audio[0]):
                with suppress(*harmless):
                    frames += [part for f in packet.decode() for part in to_float.resample(f)]
    except (av.FFmpegError, ValueError):
        raise InputError(f"{name}: damaged, or not audio in a known format") from None
    if not frames:
        raise InputError(f"{name}: holds no samples")
    return Audio(np.hstack([frame.to_ndarray() for frame in frames]), frames[0].sample_rate)
