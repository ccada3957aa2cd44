"""Choosing a channel, trimming, resampling and mixing in noise."""

from collections.abc import Iterator

import numpy as np
import soxr

from uncertain_age.audio.containers import BLOCK
from uncertain_age.audio.decode import Audio
from uncertain_age.errors import InputError

_DEAD_POWER = 1e-3  # a channel 30 dB below the loudest carries no speaker
# Two microphones on one voice rise and fall together. Two people who say the same come close.
_SAME_ENVELOPE = 0.95


def one_channel(audio: Audio, channel: int | None, name: str) -> np.ndarray:
    """The channel asked for, counted from 0, or else the first live one. Never a mix."""
    if channel is None:
        channel = live_channel(audio, name)
    if not 0 <= channel < len(audio.samples):
        raise InputError(
            f"{name}: channel {channel + 1} is wanted, but it has {len(audio.samples)}"
        )
    return np.asarray(audio.samples[channel])


def live_channel(audio: Audio, name: str) -> int:
    """The first channel with sound in it, provided that all such channels have the same sound."""
    if len(audio.samples) == 1:
        return 0
    power = audio.samples.var(axis=1)
    live = np.flatnonzero(power >= _DEAD_POWER * power.max())
    if len(distinct_channels(envelopes(audio)[live])) > 1:
        raise InputError(
            f"{name}: its channels hold different sounds, so say whose age is meant: add a "
            "`channel` column to the table, or select the channel in wav.scp"
        )
    return int(live[0])


def envelopes(audio: Audio) -> np.ndarray:
    """Each channel's level, 50 times a second."""
    size = max(audio.rate // 50, 1)
    count = audio.samples.shape[1] // size
    frames = audio.samples[:, : count * size].reshape(len(audio.samples), count, size)
    return np.asarray(frames.std(axis=2))


def distinct_channels(levels: np.ndarray) -> list[int]:
    """From `envelopes`, the loudest channel of each sound."""
    if levels.shape[1] < 2:
        return [0]
    with np.errstate(invalid="ignore", divide="ignore"):
        alike = np.atleast_2d(np.corrcoef(levels)) >= _SAME_ENVELOPE
    kept: list[int] = []
    for channel in np.argsort(-levels.sum(axis=1), kind="stable").tolist():
        if not any(alike[channel, k] or (levels[channel] == levels[k]).all() for k in kept):
            kept.append(channel)
    return sorted(kept)


class SilenceTrimmer:
    """Passes on a stream of samples, but for the zeros at its two ends."""

    def __init__(self) -> None:
        self.skipped = 0  # at the start
        self._held: int | None = None  # zeros that may prove to be the end

    def push(self, samples: np.ndarray) -> Iterator[np.ndarray]:
        live = samples != 0
        start = int(live.argmax()) if live.any() else len(samples)
        if self._held is None:
            self.skipped += start
        else:
            self._held += start
        if start < len(samples):
            for left in range(self._held or 0, 0, -BLOCK):
                yield np.zeros(min(left, BLOCK), np.float32)
            self._held = int(live[::-1].argmax())
            yield samples[start : len(samples) - self._held]


def resample(samples: np.ndarray, rate: float, new_rate: float) -> np.ndarray:
    return samples if rate == new_rate else soxr.resample(samples, rate, new_rate)


def telephone(samples: np.ndarray, rate: float) -> np.ndarray:
    """At 8 kHz, through 8-bit mu-law companding, with a peak of half of full scale."""
    narrow = resample(samples, rate, 8000)
    narrow = narrow / (2 * np.abs(narrow).max() + 1e-20)
    steps = np.rint(127 * np.log1p(255 * np.abs(narrow)) / np.log(256))
    return np.asarray(np.sign(narrow) * (256 ** (steps / 127) - 1) / 255, np.float32)


def add_noise(speech: np.ndarray, noise: np.ndarray, snr_db: float) -> np.ndarray:
    """Mix two signals of one length; the SNR is the ratio of their whole powers."""
    gain = np.sqrt(np.mean(speech**2) / np.mean(noise**2) / 10 ** (snr_db / 10))
    return np.asarray(speech + gain * noise)
