import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from uncertain_age.tdnn.graph import (
    Layer,
    affine_of,
    deep_layers,
    run_frames,
    run_pooled,
    shallow_layers,
    whitening,
)
from uncertain_age.tdnn.trainable import Trainable


@given(st.integers(1, 30), st.sampled_from([(3, 1, 1), (3, 4, 1), (4, 1, 2), (3, 1, 2), (2, 1, 2)]))
def test_a_layer_is_a_convolution_with_repeated_edges(frames, shape):
    taps, dilation, stride = shape
    random = np.random.default_rng(frames)
    x, kernel = random.normal(size=(frames, 5)), random.normal(size=(taps, 5, 7))
    affine = affine_of({"frame0.weight": kernel.reshape(-1, 7), "frame0.bias": np.zeros(7)})
    ours = run_frames(np, affine, [Layer(*shape, 7)], x)
    padded = np.pad(x, (((taps - stride) // 2 * dilation, taps * dilation), (0, 0)), "edge")
    theirs = torch.conv1d(torch.tensor(padded.T), torch.tensor(kernel.T), None, stride, 0, dilation)
    assert len(ours) == -(-frames // stride)
    assert ours == pytest.approx(theirs.relu().numpy().T[: len(ours)], abs=1e-4)


@pytest.mark.parametrize("layers", [deep_layers(8), shallow_layers(8), ()])
def test_numpy_and_a_restart_give_what_torch_trained(layers):
    torch.manual_seed(0)
    network, x = Trainable(6, layers, 5, 3), torch.randn(4, 33, 6)
    for _ in range(20):  # so that the normalisation has something to fold in
        network.hidden(3 * torch.randn(8, 20, 6) + 1)
    expected = network.eval().read_out(network.hidden(x)).detach().numpy()
    affine = affine_of(network.export())
    assert affine("output", run_pooled(np, affine, layers, x.numpy())) == pytest.approx(
        expected, abs=5e-3
    )
    again = Trainable(6, layers, 5, 3)
    again.start_from(network.export())
    assert again.train().read_out(again.hidden(x)).detach().numpy() == pytest.approx(
        expected, abs=5e-3
    )


def test_whitening_gives_mahalanobis_distances():
    random = np.random.default_rng(0)
    x = random.normal(size=(4000, 3)) @ [[2, 1, 0], [0, 1.5, 1], [0, 0, 2]] + 5
    white = affine_of(whitening(x))("whitened", x)
    assert white.mean(axis=0) == pytest.approx(np.zeros(3), abs=0.01)
    assert np.cov(white.T) == pytest.approx(np.eye(3), abs=0.07)
