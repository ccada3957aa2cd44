"""Everything that takes --device, on CUDA and against the CPU. Without CUDA, all is skipped."""

import json
import shutil
from unittest import mock

import numpy as np
import pytest
import safetensors.numpy
import torch
import yaml
from in_process import step
from support import ROOT, cli
from tiny_encoder import write_encoder

from uncertain_age.kaldi.datadir import read_data_dir, write_data_dir
from uncertain_age.multistream.recogniser import Recogniser
from uncertain_age.training.device import Device
from uncertain_age.training.optimiser import AdamW

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
CUDA = "cuda"
SMALL = {"folds": 2, "members_a_fold": 1, "embedding": 16}
SYSTEMS = {
    "paper": {"training": {"epochs": 20}},
    "compact": {"ensemble": SMALL | {"units": 24, "epochs": 30, "degradation": 0.2}},
    "encoder": {"ensemble": SMALL | {"epochs": 60, "learning_rate": 0.01}},
}


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated")
    step("prepare", "simulated", "--speakers", 120, folder)
    return folder


def with_features(name, simulated, folder):
    """A small system of this kind, and a data directory for it."""
    conf = shutil.copytree(ROOT / "conf", folder / "conf")
    system = yaml.safe_load((conf / f"{name}.yaml").read_text())
    for section, options in SYSTEMS[name].items():
        system[section] |= options
    if name == "encoder":
        write_encoder(folder / "w2v", units=64, layers=4)
        system["encoder"]["name"] = str(folder / "w2v")
    (path := conf / f"{name}.yaml").write_text(yaml.safe_dump(system))
    clean = [u for u in read_data_dir(simulated) if u.slices["snr_db"] == "35"]
    write_data_dir(data := folder / "data", clean)
    step("make-features", "--system", path, "--nj", 1, "--device", CUDA, data)
    return path, data


def figures(text):
    rows = map(json.loads, text.splitlines())
    return np.array([[row[name] for name in ("age", "lower", "upper")] for row in rows], float)


def same_weights(*paths):
    first, second = map(safetensors.numpy.load_file, paths)
    return all(np.array_equal(first[name], second[name]) for name in first)


@pytest.mark.parametrize(
    ("name", "precision"),
    [*((name, "auto") for name in SYSTEMS), ("paper", "bfloat16"), ("compact", "bfloat16")],
)
def test_a_system_learns_and_both_devices_give_its_answers(name, precision, simulated, tmp_path):
    system, data = with_features(name, simulated, tmp_path)
    model, options = tmp_path / "model", ("--system", system, "--precision", precision)
    assert f"on {CUDA}" in cli("train", *options, "--device", CUDA, data, model).stderr
    scored, predicted = [], []
    for device in (CUDA, "cpu"):
        step(
            "score", "--device", device, "--nj", 1, "--report", "false", model, data, tmp_path / "s"
        )
        scored.append(figures((tmp_path / "s/predictions.jsonl").read_text()))
        mae = json.loads((tmp_path / "s/metrics.json").read_text())["mae"]
        assert mae < 15  # the median age gives 18
        shutil.rmtree(tmp_path / "s")
        words = "--device", device, "--format", "jsonl", "--model", model, data
        predicted.append(figures(cli("predict", *words).stdout))
    gaps = [float(np.nanmax(np.abs(np.subtract(*pair)))) for pair in (scored, predicted)]
    print(f"{name} in {precision}: MAE {mae:.2f}, and the devices differ by {gaps} years")
    # Results are rounded to 0.01, and some CPUs run an encoder in bfloat16.
    assert max(gaps) < (1.5 if name == "encoder" and Device.choose("cpu").bfloat16 else 0.03)


@pytest.mark.parametrize("name", SYSTEMS)
def test_training_repeats_exactly_and_resumes_on_either_device(name, simulated, tmp_path):
    system, data = with_features(name, simulated, tmp_path)

    def train(folder, device, steps=None):
        """The first network, killed after some steps; return those that it took."""
        taken, take = [], AdamW.step

        def count(*arguments):
            taken.append(take(*arguments))
            if len(taken) == steps:
                raise KeyboardInterrupt

        job = "--cmd", "queue.pl", "--job", 1  # a queue gets a job for each network
        words = "train", "--system", system, "--epochs", 4, "--device", device, *job
        with mock.patch.object(AdamW, "step", count):
            step(*words, data, tmp_path / folder, status=130 if steps else 0)
        return len(taken)

    def result(folder, ending):
        return next((tmp_path / folder / "work").glob(f"[hm]*.{ending}"))

    whole = train("whole", CUDA)
    for folder, (first, second) in enumerate([(CUDA, CUDA), (CUDA, "cpu"), ("cpu", CUDA)]):
        train(str(folder), first, whole * 2 // 3)
        assert train(str(folder), second) == pytest.approx(whole / 2, rel=0.1)
        losses = [
            json.loads(result(own, "json").read_text())["history"][-1]["train_loss"]
            for own in ("whole", str(folder))
        ]
        assert losses[1] == pytest.approx(losses[0], abs=0.2)  # dropout differs between devices
    assert same_weights(result("whole", "safetensors"), result("0", "safetensors"))


@pytest.mark.parametrize("network", ["detector", "voices"])
def test_a_screening_network_trains_the_same_twice(network, simulated, tmp_path):
    system, data = with_features("compact", simulated, tmp_path)
    options = "--conf-dir", system.parent, "--epochs", 1, "--device", CUDA, data
    for folder in "ab":
        step("train-screening", network, *options, tmp_path / folder)
    assert same_weights(*(tmp_path / folder / "model.safetensors" for folder in "ab"))


def test_the_multistream_experiment_runs_and_both_devices_hear_alike(simulated, tmp_path):
    quick = (ROOT / "conf/multistream_quick.conf").read_text()
    (tmp_path / "conf").write_text(f"{quick}--epochs=8\n--adapt-steps=2\n")
    options = "--config", tmp_path / "conf", "--noises", "car", "--only", "snr_db=35", "--nj", 1
    done = cli("multistream", *options, "--device", CUDA, simulated, tmp_path / "exp")
    clean = dict(
        zip(*map(str.split, done.stdout.replace("\t\t", "\t-\t").splitlines()[:2]), strict=True)
    )
    assert float(clean["conventional"]) < 50
    features = np.random.default_rng(0).normal(size=(200, 60)).astype(np.float32)
    heard = [
        Recogniser.load(tmp_path / "exp/clean/streams", torch.device(device)).hear(features)
        for device in (CUDA, "cpu")
    ]
    assert heard[0].posteriors == pytest.approx(heard[1].posteriors, abs=1e-4)
