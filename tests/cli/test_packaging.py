"""A wheel, and a git URL, installed outside the checkout and used as a newcomer would."""

import json
import shutil
import site
import subprocess
import sys
import sysconfig
import venv

import numpy as np
import pytest
import yaml
from support import ENVIRONMENT, ROOT, run, speech, write_audio

from uncertain_age.kaldi.archives import open_writer

OFFLINE = "--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """Of the files as they are now, committed or not."""
    if not (shutil.which("git") and (ROOT / ".git").exists()):
        pytest.skip("not a git checkout")
    folder = tmp_path_factory.mktemp("repository")
    for name in run("git", "ls-files", "-coz", "--exclude-standard", cwd=ROOT).stdout.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    identity = "-c", "user.name=test", "-c", "user.email=test@example.org"
    for words in (["init"], ["add", "."], [*identity, "commit", "--no-verify", "-m", "test"]):
        run("git", *words, cwd=folder)
    return folder


def install(source, folder):
    """Into a new environment that borrows our dependencies, but not our editable install."""
    venv.create(folder)
    own = sysconfig.get_path("purelib", "venv", {"base": folder})
    with open(f"{own}/dependencies.pth", "w") as file:
        file.write("\n".join(site.getsitepackages()))
    use(folder / "bin/python", "-m", "pip", "install", "--ignore-installed", *OFFLINE, source)
    return folder / "bin/uncertain-age"


def use(*words, cwd="/"):
    bare = {k: v for k, v in ENVIRONMENT.items() if "PYTHON" not in k} | {"PATH": "/usr/bin:/bin"}
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, cwd=cwd, env=bare)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("kind", ["wheel", "git"])
def test_an_install_predicts_monitors_and_runs_the_recipe(repository, tmp_path, kind):
    source = f"git+{repository.as_uri()}"
    if kind == "wheel":
        run(sys.executable, "-m", "pip", "wheel", *OFFLINE, "--wheel-dir", tmp_path, repository)
        (source,) = tmp_path.glob("*.whl")
    command = install(source, tmp_path / "env")
    where = use(command.with_name("python"), "-c", "import uncertain_age as u; print(u.__file__)")
    assert where.startswith(str(tmp_path / "env"))

    rows = ["path,speaker,age,split"]
    for n in range(24):
        write_audio(tmp_path / f"{n}.wav", speech(2, n, age=8 + 3 * n))
        rows.append(f"{n}.wav,s{n},{8 + 3 * n},{'train' if n % 6 else 'test'}")
    (tmp_path / "t.csv").write_text("\n".join(rows))
    row = json.loads(use(command, "predict", "--format", "jsonl", tmp_path / "0.wav"))
    assert row["lower"] < row["age"] < row["upper"]

    with open_writer(f"ark:{tmp_path}/post.ark") as write:
        write("u", np.full((99, 4), 0.25, np.float32))
    said = use(command, "monitor", "measure", "--format", "jsonl", "ark:post.ark", cwd=tmp_path)
    assert json.loads(said)["entropy"] == pytest.approx(np.log(4), abs=1e-3)

    use(command, "install-recipe", tmp_path)
    system = yaml.safe_load((tmp_path / "age/conf/compact.yaml").read_text())
    system["ensemble"] |= {"folds": 2, "members_a_fold": 1, "embedding": 16, "epochs": 1}
    (tmp_path / "age/conf/tiny.yaml").write_text(yaml.safe_dump(system))
    options = "--corpus", "table", "--corpus-dir", "t.csv", "--system", "tiny", "--nj", 1
    use("age/run.sh", *options, cwd=tmp_path)
    score = tmp_path / "age/exp/table_t_tiny/score"
    assert len((score / "predictions.jsonl").read_text().splitlines()) == 4
    assert "90% interval" in (score / "report.html").read_text()
