"""The recipe's stages on a tiny study."""

import os
import shutil

import pytest
import yaml
from in_process import step
from support import ROOT, speech, write_audio

TINY = {
    "paper": {
        "network": {"lstm_layers": 1, "lstm_units": 4, "dense_units": 4},
        "training": {"epochs": 2},
    },
    "compact": {
        "ensemble": {"folds": 2, "members_a_fold": 1, "units": 8, "embedding": 4, "epochs": 2}
    },
}


class Study:
    """Version "new" differs from "old" in an age, a recording and the seeds."""

    def __init__(self, folder, tables, kind):
        self.folder, self.tables, self.work = folder, tables, folder / "work"
        self.data, self.folds, self.model, self.score = (
            self.work / name for name in ("data", "folds", "model", "score")
        )
        self.system = shutil.copytree(ROOT / "conf", folder / "conf") / f"{kind}.yaml"
        system = yaml.safe_load(self.system.read_text())
        for section, options in TINY[kind].items():
            system[section] |= options
        self.system.write_text(yaml.safe_dump(system))
        self.work.mkdir()
        self._states = {}

    def words(self, stage, version="new"):
        system, seed = ("--system", self.system), ("--seed", int(version == "new"))
        return {
            1: ("prepare", "table", self.tables / f"{version}.csv", self.data),
            2: ("make-features", *system, "--nj", 2, self.data),
            3: ("folds", "--folds", 2, *seed, self.data, self.folds),
            4: ("train", *system, *seed, "--device", "cpu", self.folds, self.model),
            5: ("score", "--nj", 2, "--report", "false", self.model, self.folds, self.score),
            6: ("report", self.score),
        }[stage]

    def run(self, stage, *options, version="new", status=0):
        return step(*self.words(stage, version), *options, status=status)

    def snapshot(self):
        """Hard links do, since no output is ever changed in place; and they keep its time."""
        copy = self.folder / f"snapshot{len(os.listdir(self.folder))}"
        ignore = shutil.ignore_patterns("log")
        return shutil.copytree(self.work, copy, copy_function=os.link, ignore=ignore)

    def restore(self, snapshot):
        shutil.rmtree(self.work)
        shutil.copytree(snapshot, self.work, copy_function=os.link)

    def go_to(self, old=0, new=0):
        """As after the first `old` stages of the old version, and then `new` of the new."""
        if (old, new) in self._states:
            return self.restore(self._states[old, new])
        if new or old:
            self.go_to(*((old, new - 1) if new else (old - 1, 0)))
            self.run(new or old, version="new" if new else "old")
        else:
            shutil.rmtree(self.work)
            self.work.mkdir()
        self._states[old, new] = self.snapshot()

    def files(self):
        """All but logs, locks and the backups of tables."""
        return {
            str(path.relative_to(self.work)): path.read_bytes()
            for path in self.work.rglob("*")
            if path.is_file() and not ({"log", ".backup"} & {*path.parts} or "lock" in path.name)
        }


@pytest.fixture(scope="session")
def tables(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("tables"), ["path,speaker,age"]
    for n in range(25):
        write_audio(folder / f"{n}.wav", speech(1.5, n, 10 + 2 * n))
        rows.append(f"{n}.wav,s{n},{10 + 2 * n}")
    (folder / "old.csv").write_text("\n".join(rows[:-1]))
    (folder / "new.csv").write_text("\n".join([*rows[:-2], "24.wav,s23,70"]))
    return folder


@pytest.fixture(scope="session")
def studies(tmp_path_factory, tables):
    return {kind: Study(tmp_path_factory.mktemp(kind), tables, kind) for kind in TINY}


@pytest.fixture
def study(request, studies, monkeypatch):
    """The paper's, unless a parameter says otherwise."""
    monkeypatch.setattr("uncertain_age.age.ensemble.task._BATCH", 2, raising=False)  # for speed
    return studies[getattr(request, "param", "paper")]
