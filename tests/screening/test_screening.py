import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import speech

from uncertain_age.audio.signal import resample, telephone
from uncertain_age.features import degrade
from uncertain_age.features.filterbank import Filterbank
from uncertain_age.screening import windows
from uncertain_age.screening.bundled import BUNDLED
from uncertain_age.screening.detector import Detector
from uncertain_age.screening.voices import least_alike
from uncertain_age.storage.bundle import read_weights

DETECTOR, BANK = Detector(read_weights(BUNDLED / "detector")), Filterbank()
TALK = np.concatenate([np.pad(speech(2 + n % 5, n), (0, 9000 * (n % 3))) for n in range(8)])


def cut(samples, ends=()):
    segmenter, blocks = windows.Segmenter(DETECTOR, 16000), np.split(samples, sorted(ends))
    return [
        w for n, block in enumerate(blocks) for w in segmenter.push(block, n == len(blocks) - 1)
    ]


def test_the_filterbank_is_a_weighted_spectrogram():
    x = np.random.default_rng(0).normal(size=4000).astype(np.float32)
    frames = torch.tensor(x).unfold(0, 400, 160)
    power = (
        torch.fft.rfft(
            (frames - frames.mean(1, True)) * torch.hann_window(402, False)[1:-1], 512
        ).abs()
        ** 2
    )
    mels = 1127 * np.log1p(np.array([40, 7600]) / 700)
    edges, heard = np.linspace(*mels, 82), 1127 * np.log1p(np.fft.rfftfreq(512, 1 / 16000) / 700)
    triangles = np.array([np.interp(heard, edges[n : n + 3], [0, 1, 0]) for n in range(80)])
    assert BANK(x) == pytest.approx(power.numpy() @ triangles.T, rel=1e-3)


@settings(max_examples=6)
@given(st.lists(st.integers(0, len(TALK)), max_size=5), st.sampled_from([400, 1000]))
def test_windows_depend_neither_on_blocks_nor_on_chunks(monkeypatch, ends, chunk):
    monkeypatch.undo()
    whole = cut(TALK)
    monkeypatch.setattr(windows, "_CHUNK", chunk)
    streamed = cut(TALK, ends)
    assert [w.times.tolist() for w in streamed] == [w.times.tolist() for w in whole]
    assert all(120 <= len(w) <= 520 for w in whole)
    for w in streamed:
        assert w.inputs[:, 0] == pytest.approx(TALK[120 + 160 * w.times])


def test_speech_is_found_where_it_is():
    hiss = np.random.default_rng(0).normal(0, 0.003, 16000 * 9).astype(np.float32)
    talk = speech(3)
    hiss[48000 : 48000 + len(talk)] += talk
    times = np.concatenate([w.times for w in cut(hiss)])
    assert (times.min(), times.max()) == pytest.approx((315, 285 + len(talk) / 160), abs=20)


def test_the_imitated_telephone_is_close_to_a_real_one():
    x = speech(3)
    real = BANK(resample(telephone(x, 16000), 8000, 16000)).mean(axis=0)
    imitated = degrade.low_pass(BANK(x), 3850).mean(axis=0)
    ratio = 10 * np.log10(real / real.sum() / (imitated / imitated.sum() + 1e-30))
    assert np.abs(ratio[BANK.centres < 3400]).max() < 3
    assert max(real[-15:].max() / real.sum(), imitated[-15:].max() / imitated.sum()) < 1e-6


@given(st.integers(0, 10**6))
def test_degraded_powers_stay_powers(seed):
    random, powers = np.random.default_rng(seed), BANK(TALK[:8000])
    (noise,) = degrade.synthetic_sounds(1, random) if seed % 10 == 0 else [np.zeros((3, 80), "f4")]
    result = degrade.degrade(powers, degrade.crop(noise, len(powers), random), 3, random)
    assert (result.shape, result.dtype) == (powers.shape, np.float32)
    assert ((result >= 0) & (result < np.inf)).all()


def test_two_groups_are_found_and_a_stray_window_is_not():
    random = np.random.default_rng(0)
    vectors = np.eye(20)[[0] * 14 + [1] * 6] + random.normal(0, 0.05, (20, 20))
    likeness, fewer = least_alike([(vector, 200) for vector in vectors])
    assert (likeness, fewer) == (pytest.approx(0, abs=0.05), 6)
    assert least_alike([(vector, 200) for vector in vectors[:15]])[0] > 0.7
