import shutil

import pytest
import yaml
from hypothesis import HealthCheck, settings
from support import ROOT, run

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=50,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")
# For fuzzing in earnest: tests/run.sh --hypothesis-profile long -k fuzz
settings.register_profile("long", settings(), derandomize=False, max_examples=10_000)


def pytest_addoption(parser):
    parser.addoption(
        "--slurm", action="store_true", help="submit test jobs to this machine's Slurm"
    )
    parser.addoption(
        "--whole-examples", action="store_true", help="run the manual's recipes to their end"
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a costly fixture go to one worker."""
    for item in items:
        item.add_marker(
            pytest.mark.xdist_group("recipe" if "recipe" in item.fixturenames else item.path.stem)
        )


@pytest.fixture(scope="session")
def tiny_system(tmp_path_factory):
    """The paper's system with a network that trains in seconds."""
    folder = shutil.copytree(ROOT / "conf", tmp_path_factory.mktemp("system") / "conf")
    system = yaml.safe_load((folder / "paper.yaml").read_text())
    system["network"] |= {"lstm_layers": 1, "lstm_units": 16, "dense_units": 32, "dropout": 0.1}
    system["training"] |= {"epochs": 6, "learning_rate": 0.01, "batch_frames": 3000}
    (folder / "tiny.yaml").write_text(yaml.safe_dump(system))
    return folder / "tiny.yaml"


class Recipe:
    """A finished run of ./run.sh on the simulated corpus. Tests must leave it as it is."""

    def __init__(self, work, system):
        self.options = [
            "--work-dir",
            work,
            "--system",
            system,
            "--epochs",
            "6",
            "--stop-stage",
            "6",
        ]
        self.output = run(ROOT / "run.sh", *self.options, cwd="/")
        self.work, self.data = work, work / "data/simulated"
        self.exp = work / "exp/simulated_tiny"
        self.model, self.test = self.exp / "model/1", self.exp / "folds/1/test"


@pytest.fixture(scope="session")
def recipe(tmp_path_factory, tiny_system):
    # A name that a shell, or a launcher's substitution, would mangle.
    return Recipe(tmp_path_factory.mktemp("recipe") / "my JOB's $work; é", tiny_system)
