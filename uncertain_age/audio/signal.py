"""Choosing a channel, resampling and mixing in noise."""

import numpy as np
import soxr

from uncertain_age.audio.decode import Audio
from uncertain_age.errors import InputError

_DEAD_POWER = 1e-3  # a channel 30 dB below the loudest carries no speaker
_SAME_ENVELOPE = 0.5  # two microphones on one voice rise and fall together; two talkers do not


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
    if not _same_source(audio.samples[live], audio.rate):
        raise InputError(
            f"{name}: its channels hold different sounds, so say whose age is meant: add a "
            "`channel` column to the table, or select the channel in wav.scp"
        )
    return int(live[0])


def _same_source(channels: np.ndarray, rate: int) -> bool:
    block = rate // 20
    blocks = channels.shape[1] // block
    if blocks < 2 or (channels == channels[0]).all():
        return True
    envelopes = channels[:, : blocks * block].reshape(len(channels), blocks, block).std(axis=2)
    with np.errstate(invalid="ignore", divide="ignore"):
        return not (np.corrcoef(envelopes) < _SAME_ENVELOPE).any()


def resample(samples: np.ndarray, rate: float, new_rate: float) -> np.ndarray:
    return samples if rate == new_rate else soxr.resample(samples, rate, new_rate)


def add_noise(speech: np.ndarray, noise: np.ndarray, snr_db: float) -> np.ndarray:
    """Mix two signals of one length; the SNR is the ratio of their whole powers."""
    gain = np.sqrt(np.mean(speech**2) / np.mean(noise**2) / 10 ** (snr_db / 10))
    return np.asarray(speech + gain * noise)
