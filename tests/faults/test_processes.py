"""Real signals, a real limit on file sizes, and real runs side by side."""

import os
import resource
import select
import signal
import subprocess

import pytest
from support import ENVIRONMENT, ROOT, lines, run, speech, write_audio, write_files


def recipe(folder, system="compact"):
    places = "--corpus", "kaldi", "--corpus-dir", folder / "mine", "--work-dir", folder
    return [ROOT / "run.sh", *places, "--system", system, "--nj", "1", "--folds", "2"]


class Gate:
    """A corpus whose audio comes from a pipe that waits, in the middle of a features job."""

    def __init__(self, folder):
        os.mkfifo(folder / "inside")
        os.mkfifo(folder / "gate")
        self.inside = os.open(folder / "inside", os.O_RDONLY | os.O_NONBLOCK)
        self.gate = os.open(folder / "gate", os.O_RDWR)
        wav, self.folder = write_audio(folder / "a.wav", speech(1)), folder
        wait = f"echo $PPID >{folder}/inside; read -t 60 <{folder}/gate"
        scp = f"a {wav}\nb test -d {folder}/open || {{ {wait}; }}; cat {wav} |\n"
        write_files(folder / "mine", wav_scp=scp, utt2spk="a a\nb b\n")

    def job(self):
        """The process id of the job, once it is waiting."""
        assert select.select([self.inside], [], [], 120)[0]
        return int(os.read(self.inside, 99))

    def open(self):
        (self.folder / "open").mkdir(exist_ok=True)
        os.write(self.gate, b"\n")


@pytest.fixture
def gate(tmp_path):
    yield (gate := Gate(tmp_path))
    gate.open()
    os.close(gate.inside)
    os.close(gate.gate)


def start(*words):
    def hear_interrupts():  # even if the tests run in a script's background
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    return subprocess.Popen(
        words,
        env=ENVIRONMENT,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=hear_interrupts,
    )


@pytest.mark.parametrize(
    ("kill", "number"),
    [(os.killpg, signal.SIGINT), (os.killpg, signal.SIGKILL), (os.kill, signal.SIGTERM)],
    ids=["Ctrl-C", "SIGKILL to all", "SIGTERM to run.sh"],
)
def test_a_stopped_recipe_leaves_no_job_and_a_rerun_no_litter(tmp_path, gate, kill, number):
    first, data = start(*recipe(tmp_path)), tmp_path / "data/kaldi_mine"
    job = os.pidfd_open(gate.job())
    kill(first.pid, number)
    assert "Traceback" not in first.communicate(timeout=30)[1]
    assert first.returncode == (-number if number == signal.SIGKILL else 130)
    assert select.select([job], [], [], 30)[0]
    assert not (data / "feats.scp").exists()
    assert len(list(data.rglob("*.partial"))) == (2 if number == signal.SIGKILL else 0)
    if number == signal.SIGKILL:
        gate.open()
        run(*recipe(tmp_path), "--stage", 2, "--stop-stage", 2)
        assert list(lines(data / "feats.scp")) == ["a", "b"]
        assert not list(data.rglob("*.partial"))


def test_jobs_stop_when_their_step_alone_is_killed(tmp_path, gate):
    step = start(
        ROOT / "steps/make_features.sh", "--system", "compact", "--nj", "1", tmp_path / "mine"
    )
    job = os.pidfd_open(gate.job())
    step.kill()
    step.communicate()
    assert select.select([job], [], [], 30)[0]
    assert not list(tmp_path.glob("mine/features/*.ark"))


def test_a_rerun_waits_for_a_job_that_a_users_launcher_left_running(tmp_path, gate):
    options = "--system", "compact", "--nj", "1", "--cmd", "env uncertain-age launch"
    command = ROOT / "steps/make_features.sh", *options, tmp_path / "mine"
    first = start(*command)
    gate.job()
    first.kill()
    second = start(*command)
    assert any("job 1: waiting for another run" in line for line in second.stderr)
    gate.open()
    assert second.wait(120) == 0
    assert list(lines(tmp_path / "mine/feats.scp")) == ["a", "b"]
    first.communicate()


def test_two_systems_in_one_work_directory_each_get_their_own_features(tmp_path, gate):
    first = start(*recipe(tmp_path), "--stop-stage", "3")
    gate.job()
    second = start(*recipe(tmp_path, "paper"), "--stop-stage", "3")
    assert "waiting for another run" in second.stderr.readline()
    gate.open()
    for process, system in ((first, "compact"), (second, "paper")):
        said = process.communicate(timeout=300)[1]
        assert process.returncode == 0, said
        scp = tmp_path / f"exp/kaldi_mine_{system}_2fold/folds/1/train/feats.scp"
        assert f"/{system}-shard-" in scp.read_text()


@pytest.mark.parametrize("room", [100, 5000], ids=["for no log", "for no archive"])
def test_a_write_that_really_fails_gives_one_line(tmp_path, gate, room):
    gate.open()
    done = subprocess.run(
        [ROOT / "steps/make_features.sh", "--system", "compact", "--nj", "2", tmp_path / "mine"],
        env=ENVIRONMENT | {"PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )
    _, error = done.stderr.splitlines()
    assert (done.returncode, list(tmp_path.rglob("*.partial"))) == (1, [])
    assert error.startswith(f"uncertain-age: error: features failed: {tmp_path}/mine/")
    assert error.endswith(": File too large; make room, and run this again")
