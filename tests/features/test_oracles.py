"""Against kaldi-native-fbank, and against plain statements of each formula."""

import dataclasses

import kaldi_native_fbank as knf
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import DATA, RATE, needs_data, speech

from uncertain_age.audio.decode import decode
from uncertain_age.audio.signal import resample
from uncertain_age.features import viterbi
from uncertain_age.features.frames import add_deltas, energy_vad, sliding_cmvn
from uncertain_age.features.mfcc import Mfcc
from uncertain_age.features.options import CmvnOptions, DeltaOptions, FeatureOptions, VadOptions
from uncertain_age.features.pitch import Pitch

PAPER = FeatureOptions()
ORACLE_NAMES = {
    "sample_frequency": "samp_freq",
    "frame_length": "frame_length_ms",
    "frame_shift": "frame_shift_ms",
    "preemphasis_coefficient": "preemph_coeff",
    "resample_frequency": "resample_freq",
    "num_mel_bins": "num_bins",
}


def configure(options, *targets):
    for name, value in dataclasses.asdict(options).items():
        if name != "channel":
            name = ORACLE_NAMES.get(name, name)
            setattr(next(t for t in targets if hasattr(t, name)), name, value)


def oracle_mfcc(samples, options):
    theirs = knf.MfccOptions()
    configure(options, theirs, theirs.frame_opts, theirs.mel_opts)
    mfcc = knf.OnlineMfcc(theirs)
    mfcc.accept_waveform(options.sample_frequency, samples)
    mfcc.input_finished()
    frames = [mfcc.get_frame(n) for n in range(mfcc.num_frames_ready)]
    return np.reshape(frames, (-1, options.num_ceps))


def oracle_pitch(samples, options):
    tracking, processing = knf.PitchExtractionOptions(), knf.ProcessPitchOptions()
    configure(options, tracking, processing)
    processing.delta_pitch_noise_stddev = 0
    return knf.compute_and_process_kaldi_pitch(tracking, processing, samples)


def pcm(samples, rate, new_rate):
    return np.rint(resample(samples, rate, new_rate) * 32768)


def agreement(ours, theirs):
    assert ours.shape == theirs.shape
    return (np.abs(ours - theirs).max(axis=1) <= 0.01).mean()


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"snip_edges": False},
        {"sample_frequency": 16000.0, "high_freq": -400.0, "num_mel_bins": 40, "num_ceps": 40},
        {"sample_frequency": 22050.0, "frame_length": 20.0, "frame_shift": 12.0},
        {"use_energy": False, "cepstral_lifter": 0.0},
        {"raw_energy": False, "energy_floor": 1e6},
        {"remove_dc_offset": False, "preemphasis_coefficient": 0.0},
        {"round_to_power_of_two": False},
        {"window_type": "blackman", "blackman_coeff": 0.4},
        *({"window_type": name} for name in ("hamming", "hanning", "rectangular", "sine")),
    ],
    ids=str,
)
def test_mfcc(change):
    options = dataclasses.replace(PAPER.mfcc, **change)
    samples = pcm(np.r_[speech(3) + 0.01, np.zeros(900, "f")], RATE, options.sample_frequency)
    assert agreement(Mfcc(options)(samples), oracle_mfcc(samples, options)) == 1


def test_dither_has_kaldis_strength_and_repeats():
    options, silence = dataclasses.replace(PAPER.mfcc, dither=2.0), np.zeros(80000, "f")
    ours = Mfcc(options)(silence)
    assert ours[:, 0].mean() == pytest.approx(np.log(199 * 2**2), abs=0.02)
    np.testing.assert_array_equal(ours, Mfcc(options)(silence))


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"snip_edges": False},
        {"sample_frequency": 16000.0},
        {"sample_frequency": 22050.0, "lowpass_filter_width": 2},
        {"min_f0": 70.0, "max_f0": 500.0, "delta_pitch": 0.01, "penalty_factor": 0.3},
        {"frame_length": 32.0, "frame_shift": 8.0, "nccf_ballast": 100.0, "soft_min_f0": 5.0},
        {"add_raw_log_pitch": True, "add_pov_feature": False, "delta_window": 3},
        {"normalization_left_context": 10, "pov_offset": 1.0, "pitch_scale": 1.0},
    ],
    ids=str,
)
def test_pitch(change):
    options = dataclasses.replace(PAPER.pitch, **change)
    samples = pcm(np.r_[speech(4), speech(3, 1, age=9)], RATE, options.sample_frequency)
    assert agreement(Pitch(options)(samples), oracle_pitch(samples, options)) >= 0.99


@given(st.integers(1, 1500), st.booleans())
def test_frame_counts_at_every_length(length, snip):
    length += 0 if snip else 400  # below that, the oracle aborts
    samples = pcm(speech(1), RATE, 8000)[2000 : 2000 + length]
    mfcc, pitch = (dataclasses.replace(o, snip_edges=snip) for o in (PAPER.mfcc, PAPER.pitch))
    assert len(Mfcc(mfcc)(samples)) == len(oracle_mfcc(samples, mfcc))
    assert len(Pitch(pitch)(samples)) == len(oracle_pitch(samples, pitch))


@needs_data
def test_real_speech():
    paths = sorted((DATA / "speech").rglob("*.opus"))[::250]
    clips = [pcm(a.samples[0], a.rate, 8000) for a in (decode(p.read_bytes(), "") for p in paths)]
    for ours, oracle, options, share in [
        (Mfcc(PAPER.mfcc), oracle_mfcc, PAPER.mfcc, 0.999),
        (Pitch(PAPER.pitch), oracle_pitch, PAPER.pitch, 0.99),
    ]:
        expected = np.concatenate([oracle(clip, options) for clip in clips])
        assert agreement(np.concatenate([ours(clip) for clip in clips]), expected) >= share


def test_pitch_finds_a_known_tone():
    tone = 8000 * np.sin(2 * np.pi * 173 * np.arange(8000) / 8000)
    assert np.median(Pitch(PAPER.pitch).track(tone.astype("f"))[1]) == pytest.approx(173, rel=0.01)


SEEDS = st.integers(0, 10**6)


@given(SEEDS, st.integers(1, 90), st.sampled_from([1e-6, 1e-3, 1.0]), st.sampled_from([0, 1e-4, 1]))
def test_the_viterbi_step_equals_a_full_search(seed, states, penalty, roughness):
    nccf = (roughness * np.random.default_rng(seed).uniform(-1, 1, (6, states))).astype("f")
    cost, back = np.zeros(states, "f"), np.empty((6, states), np.uint16)
    viterbi.advance(cost, nccf, np.zeros(states, "f"), np.float32(penalty), back)
    place, expected = np.arange(states), np.zeros(states)
    for t in range(6):
        options = expected + penalty * (place[:, None] - place) ** 2
        np.testing.assert_allclose(options[place, back[t]], options.min(axis=1), atol=1e-5)
        expected = options.min(axis=1) + 1 - nccf[t]
    np.testing.assert_allclose(cost, expected - expected.min(), atol=1e-5)


@given(SEEDS, st.integers(1, 150), st.integers(0, 3), st.integers(1, 3))
def test_deltas(seed, frames, order, window):
    x = np.random.default_rng(seed).normal(size=(frames, 3)).astype("f")
    blocks, reach = [np.pad(x, ((order * window,) * 2, (0, 0)), "edge")], range(-window, window + 1)
    for _ in range(order):
        total = sum(k * np.roll(blocks[-1], -k, axis=0) for k in reach)
        blocks.append(total / sum(k * k for k in reach))
    expected = np.hstack(blocks)[order * window :][:frames]
    np.testing.assert_allclose(add_deltas(x, DeltaOptions(order, window)), expected, atol=1e-5)


@given(SEEDS, st.integers(1, 60), st.integers(1, 40), st.booleans())
def test_centred_cmvn(seed, frames, window, norm_vars):
    x = np.random.default_rng(seed).normal(5, 3, (frames, 2)).astype("f")
    ours = sliding_cmvn(x, CmvnOptions(center=True, cmn_window=window, norm_vars=norm_vars))
    for t in range(frames):
        near = x[max(min(t - window // 2, frames - window), 0) :][:window].astype(float)
        spread = np.maximum(near.std(axis=0), 1e-5) if norm_vars else 1
        np.testing.assert_allclose(ours[t], (x[t] - near.mean(axis=0)) / spread, atol=1e-4)


@given(SEEDS, st.integers(1, 40), st.integers(0, 3))
def test_vad(seed, frames, context):
    energy = np.random.default_rng(seed).uniform(0, 20, frames).astype("f")
    loud = energy > 5 + energy.mean() / 2
    expected = [loud[max(t - context, 0) : t + context + 1].mean() >= 0.55 for t in range(frames)]
    assert energy_vad(energy, VadOptions(5, 0.5, context, 0.55)).tolist() == expected
