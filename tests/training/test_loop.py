import numpy as np
import pytest
import torch

from uncertain_age.errors import InputError
from uncertain_age.training.device import Device
from uncertain_age.training.loop import Schedule, fit

CPU = Device.choose("cpu", "float32")


class Line:
    """Learn y = 3x, and die after a number of steps if asked to."""

    def __init__(self, steps=10**6, validation_slope=3):
        self.steps, self.validation_slope = steps, validation_slope

    def plan(self, random):
        return list(torch.tensor(random.normal(size=(20, 8, 1)), dtype=torch.float32))

    def validation_plan(self):
        return self.plan(np.random.default_rng(0))

    def loss(self, network, batch, device):
        self.steps -= 1
        if self.steps < 0:
            raise KeyboardInterrupt
        return ((network(batch) - 3 * batch) ** 2).mean()

    def errors(self, network, batch, device):
        return (network(batch) - self.validation_slope * batch).abs().flatten()


def train(path, task, seed=0, run="run", rate=0.05):
    torch.manual_seed(0)
    network = torch.nn.Sequential(
        torch.nn.Linear(1, 16), torch.nn.Dropout(0.1), torch.nn.Linear(16, 1)
    )
    history = fit(network, task, Schedule(3, rate, seed, checkpoint_seconds=0), CPU, path, run)
    return network, history


def weights(network):
    return torch.nn.utils.parameters_to_vector(network.parameters()).tolist()


@pytest.mark.parametrize("steps", [1, 20, 33])
def test_a_resumed_run_ends_as_an_undisturbed_one(tmp_path, steps):
    whole, history = train(tmp_path / "a", Line())
    assert whole(torch.ones(1)).item() == pytest.approx(3, abs=0.2)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "b", Line(steps))
    resumed, resumed_history = train(tmp_path / "b", Line(60 - steps))
    assert (weights(resumed), resumed_history) == (weights(whole), history)


def test_another_runs_checkpoint_is_not_resumed(tmp_path):
    first, _ = train(tmp_path / "a", Line())
    second, _ = train(tmp_path / "a", Line(), seed=1, run="other")
    assert weights(first) != weights(second) == weights(train(tmp_path / "b", Line(), seed=1)[0])


def test_the_best_epoch_is_kept(tmp_path):
    task = Line(validation_slope=0)
    network, history = train(tmp_path / "a", task, rate=0.002)
    kept = torch.cat([task.errors(network, batch, CPU) for batch in task.validation_plan()]).mean()
    assert kept.item() == history[0]["valid_error"] < history[-1]["valid_error"]


def test_divergence_and_damage_are_errors(tmp_path):
    with pytest.raises(InputError, match="diverged"):
        train(tmp_path / "a", Line(), rate=1e30)
    (tmp_path / "b").write_bytes(b"junk")
    with pytest.raises(InputError, match="damaged checkpoint"):
        train(tmp_path / "b", Line())


@pytest.mark.parametrize(
    ("abilities", "expected"),
    [({"avx2": True}, False), ({"avx512_bf16": True}, True), ({"amx_bf16": True}, True)],
)
def test_bfloat16_is_chosen_only_where_it_is_native(monkeypatch, abilities, expected):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: abilities)
    assert Device.choose("cpu").bfloat16 == expected
