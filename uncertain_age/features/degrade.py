"""Rooms, noise, microphones, telephones and codecs, imitated on filterbank powers.

That costs far less than degrading audio, so every training crop gets a fresh condition. Pitch and
tempo are left alone, because they carry age.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from uncertain_age.audio.decode import decode_blocks, open_seekable
from uncertain_age.audio.signal import resample
from uncertain_age.audio.sounds import KINDS, RATE, random_sound
from uncertain_age.features.filterbank import Filterbank

Random = np.random.Generator
_CENTRES = Filterbank().centres
_SOUND_SECONDS = 4
_MOST_RECORDINGS = 1000


def synthetic_sounds(count: int, random: Random, kinds: int = len(KINDS)) -> list[np.ndarray]:
    """Powers of sounds of the first `kinds` kinds in turn."""
    bank, size = Filterbank(), _SOUND_SECONDS * RATE
    return [bank(random_sound(n % kinds, size, random)) for n in range(count)]


def recorded_sounds(files: Sequence[Path]) -> list[np.ndarray]:
    """Powers of the beginning of each; of a great many files, some evenly spaced."""
    sounds = []
    for path in files[:: len(files) // _MOST_RECORDINGS + 1]:
        with open_seekable(path) as file:
            audio = next(decode_blocks(file, str(path)))
        if len(powers := Filterbank()(resample(audio.samples[0], audio.rate, RATE)[: 60 * RATE])):
            sounds.append(powers)
    return sounds


def pick(items: Sequence[np.ndarray], random: Random) -> np.ndarray:
    return items[int(random.integers(len(items)))]


def crop(powers: np.ndarray, frames: int, random: Random) -> np.ndarray:
    """A random stretch; what is too short is repeated."""
    start = random.integers(len(powers) - frames + 1 if len(powers) >= frames else len(powers))
    return powers.take(np.arange(start, start + frames), 0, mode="wrap")


def warp(
    powers: np.ndarray, frames: int, tempo: float, octaves: float, random: Random
) -> np.ndarray:
    """A stretch that is played faster by `tempo`, and higher by `octaves`. Not for age."""
    rows = (np.arange(frames) * tempo).astype(int)
    columns = np.interp(_CENTRES / 2**octaves, _CENTRES, np.arange(len(_CENTRES)))
    stretched = crop(powers, rows[-1] + 1, random).take(rows, 0)
    return np.asarray(stretched.take(columns.round().astype(int), 1))


def mix(signal: np.ndarray, noise: np.ndarray, snr_db: float) -> np.ndarray:
    gain = signal.mean() / (noise.mean() + 1e-20) * 10 ** (-snr_db / 10)
    return np.asarray(signal + np.float32(gain) * noise)


def babble(talkers: Sequence[np.ndarray], frames: int, random: Random) -> np.ndarray:
    crops = [crop(talker, frames, random) for talker in talkers]
    return reverberate(np.sum([own / (own.mean() + 1e-20) for own in crops], axis=0), random)


def equalise(powers: np.ndarray, decibels: float, random: Random) -> np.ndarray:
    """A smooth response with this spread."""
    knots = random.normal(0, decibels, random.integers(2, 8))
    curve = np.interp(np.linspace(0, len(knots) - 1, len(_CENTRES)), range(len(knots)), knots)
    return np.asarray(powers * (10 ** (curve / 10)).astype(np.float32))


def reverberate(powers: np.ndarray, random: Random) -> np.ndarray:
    kept = 10 ** (-6 / (100 * random.uniform(0.15, 0.8)))  # per frame, for this RT60
    tail = np.zeros_like(powers)
    tail[1:] = (1 - kept) * powers[:-1]
    for step in 2 ** np.arange(len(powers).bit_length()):  # scipy.signal takes a second to load
        tail[step:] += kept ** int(step) * tail[:-step]
    return np.asarray(powers + 10 ** random.uniform(-1.2, 0.3) * tail * _speckle(powers, random))


def _speckle(powers: np.ndarray, random: Random) -> np.ndarray:
    """The chance variation of a noise's power, about 1."""
    return np.asarray(2 * random.random(powers.shape, np.float32))


def telephone(powers: np.ndarray, random: Random) -> np.ndarray:
    """Sampling at 8 kHz, often with the line's band and the noise of companding."""
    if random.random() < 0.7:
        widths = np.gradient(_CENTRES).astype(np.float32)
        hiss = powers.sum(axis=1, keepdims=True) * widths * _speckle(powers, random)
        powers = mix(powers, hiss, random.uniform(30, 42))
    if random.random() < 0.5:
        low = (random.uniform(100, 350) / _CENTRES) ** random.choice([4, 8, 12])
        high = (_CENTRES / random.uniform(3300, 3800)) ** random.choice([8, 16, 40])
        powers = powers / (1 + low + high).astype(np.float32)
    return low_pass(powers, random.uniform(3750, 3950))


def low_pass(powers: np.ndarray, hertz: float) -> np.ndarray:
    return np.asarray(
        powers * (10 ** (-(((_CENTRES - hertz).clip(0, 400) / 130) ** 2))).astype("f4")
    )


def codec(powers: np.ndarray, random: Random) -> np.ndarray:
    """A lossy codec's rough levels and lost top."""
    rough = np.exp(random.uniform(0.1, 0.5) * (_speckle(powers, random) - 1))
    return low_pass(powers * rough, random.uniform(5000, 8000))


def degrade(
    powers: np.ndarray, noise: np.ndarray | None, strength: float, random: Random
) -> np.ndarray:
    """A random condition; `strength` scales the chance of each harm. `noise` has the same shape."""
    room, noisy, coloured, line, lossy = random.random(5) < strength * np.array(
        [0.15, 0.35, 0.5, 0.25, 0.15]
    )
    if room:
        powers = reverberate(powers, random)
    if noisy and noise is not None:
        powers = mix(powers, equalise(noise, 5, random), random.uniform(0, 30))
    if coloured:
        powers = equalise(powers, 4, random)
    if lossy:
        powers = codec(powers, random)
    return telephone(powers, random) if line else powers
