import copy
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from uncertain_age.errors import InputError
from uncertain_age.training.device import Device
from uncertain_age.training.loop import Schedule, fit
from uncertain_age.training.optimiser import AdamW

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


def test_divergence_is_an_error(tmp_path):
    with pytest.raises(InputError, match="diverged"):
        train(tmp_path / "a", Line(), rate=1e30)


def test_the_steps_are_those_of_torchs_optimiser():
    ours = torch.nn.ModuleList([torch.nn.Linear(3, 2), torch.nn.Linear(3, 2)])
    theirs = copy.deepcopy(ours)
    optimiser = AdamW(ours, 0.1)
    oracle = torch.optim.AdamW(theirs.parameters(), weight_decay=0.1, fused=True)
    for n, batch in enumerate(torch.randn(7, 5, 3)):
        for network in (ours, theirs):
            network.zero_grad()
            network[n % 2](batch).square().sum().backward()  # the other gets no gradient
        oracle.param_groups[0]["lr"] = 0.1 / (n + 1)
        oracle.step()
        optimiser.step(0.1 / (n + 1))
    assert weights(ours) == weights(theirs)


def test_a_checkpoint_of_format_1_still_resumes(tmp_path):
    shutil.copy(Path(__file__).parent / "checkpoint_format_1.safetensors", tmp_path / "a")
    resumed, whole = train(tmp_path / "a", Line(60 - 33))[0], train(tmp_path / "b", Line())[0]
    assert weights(resumed) == pytest.approx(weights(whole), abs=1e-4)


@given(st.data())
def test_fuzz_a_damaged_checkpoint_is_refused_or_does_no_harm(tmp_path, data):
    if not (tmp_path / "whole").exists():
        train(tmp_path / "whole", Line())
    content = bytearray((tmp_path / "whole").read_bytes())
    at = data.draw(st.integers(0, len(content) - 1))
    content[at:] = data.draw(st.sampled_from([b"", bytes([content[at] ^ 1]) + content[at + 1 :]]))
    (tmp_path / "damaged").write_bytes(content)
    try:
        network, history = train(tmp_path / "damaged", Line())
    except InputError as error:
        assert re.fullmatch(r".*damaged: damaged checkpoint .* start anew", str(error))  # noqa: PT017
    else:
        whole, wanted = train(tmp_path / "whole", Line(0))
        assert (weights(network), history) == (weights(whole), wanted)


@pytest.mark.parametrize(
    ("abilities", "expected"),
    [({"avx2": True}, False), ({"avx512_bf16": True}, True), ({"amx_bf16": True}, True)],
)
def test_bfloat16_is_chosen_only_where_it_is_native(monkeypatch, abilities, expected):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: abilities)
    assert Device.choose("cpu").bfloat16 == expected
