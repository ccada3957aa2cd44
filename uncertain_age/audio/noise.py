"""Named noises, made or recorded, and degraded speech that is the same on every run."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from uncertain_age.audio.decode import decode
from uncertain_age.audio.signal import add_noise, resample
from uncertain_age.errors import InputError, UsageError

CLEAN = "clean"
_TALKERS = 6  # in babble
_SETTLING = 2000  # samples, for a filter to forget its start
_MOST_RECORDINGS = 30  # each is a condition of its own

# Applied to white noise: Butterworth order, cut-off in Hz, and kind.
_FILTERS: dict[str, tuple[int, float | tuple[float, float], str] | None] = {
    "white": None,
    "car": (2, 200, "lowpass"),
    "narrowband": (4, (900, 1100), "bandpass"),
    "hiss": (2, 3000, "highpass"),
}
MADE = (*_FILTERS, "babble")


@dataclass(frozen=True)
class Condition:
    noise: str = CLEAN
    snr_db: float | None = None

    def __str__(self) -> str:
        return self.noise if self.snr_db is None else f"{self.noise}_{self.snr_db:g}dB"


def find_recordings(folder: Path | None, endings: Sequence[str]) -> dict[str, Path]:
    """The audio files in a folder, by the name of their noise."""
    if folder is None:
        return {}
    paths = [p for p in sorted(folder.iterdir()) if p.suffix.lower() in endings]
    found = {"_".join(p.stem.lower().split()): p for p in paths if not p.name.startswith(".")}
    if not 0 < len(found) <= _MOST_RECORDINGS or CLEAN in found:
        raise InputError(
            f"{folder}: has {len(found)} audio files; it needs 1 to {_MOST_RECORDINGS}, "
            f"one for each noise, and none named '{CLEAN}'"
        )
    return found


class Noises:
    """A recording takes the place of a made noise of the same name."""

    def __init__(
        self,
        recordings: Mapping[str, Path],
        talker: Callable[[np.random.Generator, int], np.ndarray] | None = None,
        parts: Mapping[str, tuple[float, float]] | None = None,
    ) -> None:
        """`talker` draws speech at a rate, for babble; `parts` limit recordings to a share."""
        self._recordings, self._talker, self._parts = recordings, talker, parts or {}
        self._loaded: dict[tuple[str, int], np.ndarray] = {}

    def check(self, names: Sequence[str]) -> None:
        if unknown := [name for name in names if name not in (*MADE, *self._recordings)]:
            known = ", ".join(sorted({*MADE, *self._recordings}))
            raise UsageError(f"no noise '{unknown[0]}'; there are {known}; see --noise-dir")

    def degrade(self, speech: np.ndarray, rate: int, condition: Condition, key: str) -> np.ndarray:
        """Which stretch of noise is added follows from `key`, such as an utterance's id."""
        if condition.snr_db is None:
            return speech
        random = seeded(f"{key} {condition}")
        noise = self._draw(condition.noise, len(speech), rate, random)
        if not noise.any():
            raise InputError(f"the noise '{condition.noise}' is silent where {key} would use it")
        return add_noise(speech, noise, condition.snr_db).astype(np.float32)

    def _draw(self, name: str, size: int, rate: int, random: np.random.Generator) -> np.ndarray:
        if name in self._recordings:
            return _stretch(self._recording(name, rate), size, random)
        if name == "babble":
            assert self._talker is not None
            voices = [self._talker(random, rate) for _ in range(_TALKERS)]
            return np.asarray(sum(_stretch(v / (v.std() or 1), size, random) for v in voices))
        noise = random.standard_normal(size + _SETTLING, np.float32)
        if design := _FILTERS[name]:
            from scipy import signal  # slow to load

            noise = signal.sosfilt(signal.butter(*design, fs=rate, output="sos"), noise)
        return noise[_SETTLING:]

    def _recording(self, name: str, rate: int) -> np.ndarray:
        if (name, rate) not in self._loaded:
            audio = decode(self._recordings[name].read_bytes(), str(self._recordings[name]))
            samples = resample(audio.samples[audio.samples.var(axis=1).argmax()], audio.rate, rate)
            first, last = (int(share * len(samples)) for share in self._parts.get(name, (0, 1)))
            self._loaded[name, rate] = samples[first : last + 1]
        return self._loaded[name, rate]


def seeded(key: str) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(key.encode()))


def _stretch(samples: np.ndarray, size: int, random: np.random.Generator) -> np.ndarray:
    return samples.take(np.arange(size) + random.integers(len(samples)), mode="wrap")
