"""Real speech for the benchmarks, as WAV."""

import random
from pathlib import Path

import numpy as np

from uncertain_age.audio.decode import encode_wav
from uncertain_age.audio.signal import resample
from uncertain_age.corpora import table
from uncertain_age.kaldi.sources import Source

RATE = 8000


def load(path: Path, rate: int) -> np.ndarray:
    audio = Source.literal(path).load()
    return resample(audio.samples[0], audio.rate, rate)


def load_clips(manifest: Path, hours: float, rate: int = RATE) -> list[np.ndarray]:
    """Clips of a table in a fixed random order, until they last this long."""
    listed = list(table.read(manifest))
    random.Random(1).shuffle(listed)
    clips: list[np.ndarray] = []
    missing = hours * 3600 * rate
    for clip in listed:
        clips.append(load(clip.path, rate))
        if (missing := missing - len(clips[-1])) <= 0:
            return clips
    raise SystemExit(f"{manifest} has less than {hours} hours of audio")


def write_wav_scp(folder: Path, clips: list[np.ndarray], rate: int = RATE) -> Path:
    folder.mkdir()
    for n, clip in enumerate(clips):
        (folder / f"{n}.wav").write_bytes(encode_wav(clip, rate))
    lines = (f"u{n:06d} {folder}/{n}.wav\n" for n in range(len(clips)))
    (folder / "wav.scp").write_text("".join(lines))
    return folder
