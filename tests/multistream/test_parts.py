import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal
from support import speech, write_audio

from uncertain_age.audio.noise import Condition, Noises
from uncertain_age.multistream.bands import BandFeatures, stream_masks
from uncertain_age.multistream.decoder import LEAST_FRAMES, Decoder, Weights
from uncertain_age.multistream.network import STRIDE, StreamNetwork
from uncertain_age.multistream.options import Options

SMALL = Options(band_units=8, fusion_units=16)


@pytest.mark.parametrize(("bands", "count"), [(5, 31), (7, 127)])
def test_every_subset_is_a_stream(bands, count):
    masks = stream_masks(bands)
    assert len({tuple(mask) for mask in masks if mask.any()}) == len(masks) == count
    assert masks[-1].all()


@pytest.mark.parametrize("band", range(5))
def test_noise_in_one_band_leaves_the_others_features_alone(band):
    features, clean = BandFeatures(Options()), speech(1.5)
    clean = clean + 0.01 * np.random.default_rng(0).standard_normal(len(clean), np.float32)
    time = np.arange(len(clean)) / 16000
    tone = np.sin(2 * np.pi * np.mean(features.edges[band : band + 2]) * time) * np.sin(2 * time)
    change = np.abs(features(clean + 0.1 * np.float32(tone)) - features(clean)).reshape(-1, 5, 12)
    assert change[:, band].max() > 1
    assert np.delete(change, band, axis=1).mean(axis=(0, 2)).max() < 0.01


def test_a_stream_never_hears_the_bands_outside_it():
    torch.manual_seed(0)
    network, masks = StreamNetwork.build("streams", 6, SMALL).eval(), stream_masks(5)
    features = np.random.default_rng(0).standard_normal((30, 60), np.float32)
    changed = features.copy()
    changed[:, 12:24] = 9
    same = (network.listen(features, masks)[0] == network.listen(changed, masks)[0]).all(
        axis=(1, 2)
    )
    assert same.tolist() == (~masks[:, 1]).tolist()


def test_training_on_every_third_frame_computes_the_same_function():
    network = StreamNetwork.build("streams", 6, SMALL).eval()
    chunk = network.prepare(np.random.default_rng(0).standard_normal((30, 60), np.float32))
    assert torch.allclose(
        network.encode(chunk, STRIDE), network.encode(chunk)[:, :, ::STRIDE], atol=1e-4
    )


@pytest.mark.parametrize("options", [Options(), Options(bands=7, band_units=50)])
def test_the_conventional_network_is_no_smaller(options):
    streams, conventional = (
        sum(p.numel() for p in StreamNetwork.build(name, 39, options).parameters())
        for name in ("streams", "conventional")
    )
    assert streams <= conventional < 1.02 * streams


def segmentations(frames):
    if not frames:
        yield ()
    for first in range(LEAST_FRAMES, frames + 1):
        yield from ((first, *rest) for rest in segmentations(frames - first))


@given(st.integers(LEAST_FRAMES, 9), st.integers(0, 999))
def test_viterbi_finds_what_trying_every_path_finds(frames, seed):
    random = np.random.default_rng(seed)
    bigram, logs = (np.log(random.dirichlet([0.5] * n, rows)) for n, rows in ((4, 4), (3, frames)))
    weights = Weights(random.uniform(0, 2), random.uniform(-2, 2))

    def score(path):
        lengths, phones = path
        acoustic = logs[np.arange(frames), np.repeat(phones, lengths)].sum()
        language = bigram[(3, *phones), (*phones, 3)].sum()
        return acoustic + weights.language * language - weights.penalty * len(phones)

    paths = [
        (n, p) for n in segmentations(frames) for p in itertools.product(range(3), repeat=len(n))
    ]
    found = Decoder(np.float32(bigram)).decode(logs, weights)
    best = max(score(path) for path in paths if list(path[1]) == found)
    assert best == pytest.approx(max(map(score, paths)), abs=1e-3)


def test_errors_are_substitutions_insertions_and_deletions():
    decoder = Decoder.fit([[0, 1, 2]], 3)
    assert np.exp(decoder.bigram[0]) == pytest.approx(np.array([0.1, 1.1, 0.1, 0.1]) / 1.4)
    logs = np.log(np.eye(3)[np.repeat([0, 1, 2], 4)] + 1e-6)
    truths = [0, 1, 2], [0, 2], [0, 1, 2, 1, 0], [1, 1, 1]
    assert [decoder.errors(logs, Weights(1, 0), truth) for truth in truths] == [0, 1, 2, 2]
    assert decoder.decode(logs[4:5], Weights(1, 0)) == [1]


def test_car_noise_is_a_second_order_low_pass_at_the_stated_snr():
    clean = speech(8)
    noise = Noises({}).degrade(clean, 16000, Condition("car", 5), "u") - clean
    assert 10 * np.log10(np.mean(clean**2) / np.mean(noise**2)) == pytest.approx(5, abs=0.01)
    hertz, power = signal.welch(noise, 16000, nperseg=1600, detrend=False)
    flattened = 10 * np.log10(power * (1 + (hertz / 200) ** 4))[2:162].reshape(8, -1).mean(axis=1)
    assert np.ptp(flattened) < 1.5


def test_noise_repeats_for_a_key_and_keeps_to_its_part_of_a_recording(tmp_path):
    ramp = {"train": write_audio(tmp_path / "train.wav", np.linspace(-0.9, 0.9, 1001))}
    clean, condition = speech(0.5), Condition("train", 0)
    early, late = (Noises(ramp, parts={"train": part}) for part in ((0, 0.5), (0.5, 1)))
    first, again, other = (early.degrade(clean, 16000, condition, key) for key in "aab")
    assert first.tolist() == again.tolist() != other.tolist()
    assert (
        (first - clean).max() < 1e-4 > -(late.degrade(clean, 16000, condition, "a") - clean).min()
    )
