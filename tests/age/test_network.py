import dataclasses
import tracemalloc

import numpy as np
import pytest
import torch
from support import ROOT

from uncertain_age.age.paper.inference import read_all_ways
from uncertain_age.age.paper.network import AgeLstm
from uncertain_age.age.paper.task import AgeTask, Batch, Scale
from uncertain_age.age.speech import LabelledSpeech, read_voiced
from uncertain_age.age.system import NetworkOptions, load_system
from uncertain_age.kaldi.archives import Location, open_archive
from uncertain_age.kaldi.datadir import Utterance
from uncertain_age.kaldi.labels import Age
from uncertain_age.training.device import Device
from uncertain_age.training.dropout import ByteDropout

PAPER = load_system("paper", ROOT / "conf")
SCALE = Scale(40, 10)


@pytest.fixture
def network():
    torch.manual_seed(0)
    return AgeLstm(5, NetworkOptions(2, 8, 16, 0.3)).eval()


def matrices(*lengths):
    return [np.random.default_rng(n).normal(size=(n, 5)).astype("f") for n in lengths]


def stored(folder, arrays):
    """Utterances whose voiced frames are the arrays, each followed by a silent one."""
    utterances = []
    with open_archive(str(folder / "a.ark")) as add:
        for n, array in enumerate(arrays):
            feats = add("u", np.stack([array, 99 + array], axis=1).reshape(-1, 5))
            vad = add("u", np.tile([1, 0], len(array)))
            places = {"feats": Location.parse(feats), "vad": Location.parse(vad)}
            utterances.append(Utterance(f"u{n}", f"s{n}", age=Age(20 + n, 20 + n), **places))
    return LabelledSpeech.index(utterances)


def alone(network, matrix):
    """Each frame's age and σ in years, with no batch, padding or slices."""
    with torch.no_grad():
        mean, log_variance = network(torch.from_numpy(matrix)[:, None])
    return 40 + 10 * mean[:, 0].numpy(), 10 * np.exp(log_variance[:, 0].numpy() / 2)


def test_the_network_has_the_papers_shape():
    shapes = [tuple(p.shape) for p in AgeLstm(63, PAPER.network).parameters() if p.ndim == 2]
    assert shapes == [(1024, 63), *[(1024, 256)] * 3, (512, 256), (256, 512), (2, 256)]
    assert (PAPER.network.dropout, PAPER.training.learning_rate) == (0.3, 0.002)


def test_dropout_keeps_the_mean():
    torch.manual_seed(0)
    dropped = ByteDropout(0.3)(torch.ones(50001, 8))
    np.testing.assert_allclose((dropped == 0).float().mean(dim=0), 0.3, atol=0.01)
    assert dropped.mean().item() == pytest.approx(1, abs=0.01)


def test_batched_inference_equals_each_utterance_alone(network):
    inputs = matrices(1, 100, 101, 250, 300, *range(30, 70))
    for matrix, reading in zip(inputs, read_all_ways(network, SCALE, inputs, 100), strict=True):
        chunks = [matrix[: start + 100][-100:] for start in range(0, len(matrix), 100)]
        whole = np.array(alone(network, matrix))
        ends = np.array([np.array(alone(network, chunk))[:, -1] for chunk in chunks]).T
        for pool, (ages, sigmas) in [
            (reading.last, whole[:, -1:]),
            (reading.frames, whole),
            (reading.chunks, ends),
        ]:
            expected = ages.mean(), sigmas.mean(), np.linalg.norm(sigmas) / len(sigmas)
            assert (pool.mean, pool.sigma(1), pool.sigma(0)) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("heteroscedastic", [True, False])
@pytest.mark.parametrize("stride", [1, 4])
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-5), ("bfloat16", 0.02)])
def test_the_loss_ignores_padding_and_silence(
    network, tmp_path, heteroscedastic, stride, precision, tolerance
):
    inputs = matrices(30, 7)
    speech, device = stored(tmp_path, inputs), Device.choose("cpu", precision)
    options = dataclasses.replace(PAPER.training, loss_stride=stride)
    task = AgeTask(speech, speech, options, SCALE, heteroscedastic)
    with device.autocast():
        loss = task.loss(network, Batch(speech, np.array([[0, 4, 20], [1, 0, 7]])), device)
    expected = []
    for chunk, age in ((inputs[0][4:24], 20), (inputs[1], 21)):
        ages, sigmas = (torch.tensor(part[::-stride].copy()) / 10 for part in alone(network, chunk))
        target = torch.full_like(ages, age / 10)
        nll = torch.nn.functional.gaussian_nll_loss(ages, target, sigmas**2)
        expected.append(nll if heteroscedastic else torch.nn.functional.mse_loss(ages, target))
    assert loss.item() == pytest.approx(np.mean(expected), rel=tolerance)
    loss.backward()
    assert all(p.grad.dtype == torch.float32 and p.grad.any() for p in network.parameters())


def test_an_epoch_gives_speakers_equal_turns_within_their_speech(tmp_path):
    speech = stored(tmp_path, matrices(20000, 40, 700))
    plan = AgeTask(speech, speech, PAPER.training, SCALE, True).plan(np.random.default_rng(0))
    index, start, length = np.concatenate([batch.chunks for batch in plan]).T
    assert np.bincount(index).tolist() == [14, 14, 14]
    assert (length == np.array([500, 40, 500])[index]).all()
    assert (start + length <= speech.frames[index]).all()


def test_a_chunk_is_read_without_the_rest_of_its_matrix(tmp_path):
    wide = np.zeros((30000, 63), "f")
    with open_archive(str(tmp_path / "a")) as add:
        utterance = Utterance("u", "s", feats=Location.parse(add("u", wide)))
    tracemalloc.start()
    chunk = read_voiced(utterance, 63, 20000, 20500)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert chunk.shape == (500, 63)
    assert peak < wide.nbytes / 8
