"""How far a voice's estimated age moves when it is saved in another way."""

import argparse
import io
import tempfile
from collections.abc import Callable
from pathlib import Path

import av
import numpy as np
import soundfile
from speech import load_clips

import uncertain_age
from uncertain_age.audio.signal import resample

RATE = 16000


def with_sndfile(samples: np.ndarray, kind: str, subtype: str, rate: int = RATE) -> bytes:
    buffer = io.BytesIO()
    soundfile.write(buffer, samples, rate, subtype, format=kind)
    return buffer.getvalue()


def with_ffmpeg(samples: np.ndarray, container: str, codec: str, bit_rate: int) -> bytes:
    buffer = io.BytesIO()
    with av.open(buffer, "w", format=container) as file:
        stream = file.add_stream(codec, rate=48000, layout="mono", bit_rate=bit_rate)
        assert isinstance(stream, av.AudioStream)
        frame = av.AudioFrame.from_ndarray(resample(samples, RATE, 48000)[None], "flt", "mono")
        frame.sample_rate = 48000
        file.mux([*stream.encode(frame), *stream.encode(None)])
    return buffer.getvalue()


def stereo(samples: np.ndarray) -> bytes:
    fast = resample(samples, RATE, 44100)
    return with_sndfile(np.column_stack([fast, 0.8 * fast]), "WAV", "PCM_16", 44100)


FORMS: dict[str, Callable[[np.ndarray], bytes]] = {
    "24-bit WAV": lambda x: with_sndfile(x, "WAV", "PCM_24"),
    "Float WAV": lambda x: with_sndfile(x, "WAV", "FLOAT"),
    "FLAC": lambda x: with_sndfile(x, "FLAC", "PCM_16"),
    "MP3, 64 kbit/s": lambda x: with_ffmpeg(x, "mp3", "libmp3lame", 64_000),
    "M4A, 64 kbit/s": lambda x: with_ffmpeg(x, "ipod", "aac", 64_000),
    "WebM, 32 kbit/s": lambda x: with_ffmpeg(x, "webm", "libopus", 32_000),
    "44.1 kHz stereo": stereo,
    "24 dB quieter, 16-bit": lambda x: with_sndfile(x / 16, "WAV", "PCM_16"),
    "Padded with silence": lambda x: with_sndfile(np.pad(x, (77_777, 50_000)), "WAV", "PCM_16"),
}


def shifts(clips: list[np.ndarray]) -> dict[str, np.ndarray]:
    """Years from each clip's age as 16-bit WAV; infinite where only that one has an age."""
    model, found = uncertain_age.load_model(), []
    with tempfile.NamedTemporaryFile() as file:

        def age(data: bytes) -> float:
            Path(file.name).write_bytes(data)
            return model.predict(file.name).age or np.inf

        for clip in clips:
            clip = clip / max(1, 1.1 * np.abs(clip).max())
            if (plain := age(with_sndfile(clip, "WAV", "PCM_16"))) < np.inf:
                found.append([abs(age(form(clip)) - plain) for form in FORMS.values()])
    return dict(zip(FORMS, np.array(found).T, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="of real speech")
    parser.add_argument("--hours", type=float, default=0.3)
    args = parser.parse_args()
    print("| Saved as | Clips | Declined | Mean shift | Largest | Within two years |")
    print("|---|---|---|---|---|---|")
    for name, own in shifts(load_clips(args.table, args.hours, RATE)).items():
        kept = own[own < np.inf]
        figures = f"{kept.mean():.2f} | {kept.max():.1f} | {np.mean(kept <= 2):.1%}"
        print(f"| {name} | {len(own)} | {len(own) - len(kept)} | {figures} |")


if __name__ == "__main__":
    main()
