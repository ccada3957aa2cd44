"""Kills, a full disk, and two runs in one folder."""

import errno
import itertools
import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import made_posteriors as made
import pytest
from support import COMMAND, ENVIRONMENT

from uncertain_age import monitor
from uncertain_age.errors import InputError

POSTERIORS, _, _, TRUTHS = made.corpus(0, 24, phones=12)


@pytest.fixture
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made.write_ark(tmp_path / "post.ark", POSTERIORS)
    made.write_lines(tmp_path / "acc", TRUTHS)
    made.write_lines(tmp_path / "utt2spk", range(24))
    monitor.fit(POSTERIORS, accuracies=TRUTHS).save("expected")


pytestmark = pytest.mark.usefixtures("inputs")
FIT = "fit", "--accuracy", "acc", "ark:cat post.ark |", "m"


def files(folder):
    found = (path for path in Path(folder).rglob("*") if path.is_file() and "lock" not in path.name)
    return {path.name: path.read_bytes() for path in found if path.parent.name != "log"}


def start(*words, **options):
    words = [*COMMAND, "monitor", *map(str, words)]
    return subprocess.Popen(words, env=ENVIRONMENT, stderr=subprocess.PIPE, text=True, **options)


def wait_for(pattern):
    deadline = time.monotonic() + 120
    while not any(Path().glob(pattern)):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def fail_at(patch, count):
    """The disk is full for the file that this process would finish after `count` others."""
    calls, fsync = itertools.count(), os.fsync

    def failing(descriptor):
        if next(calls) == count:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(descriptor)

    patch.setattr(os, "fsync", failing)


def test_a_killed_fit_leaves_no_monitor_and_a_rerun_clears_up(command):
    with start(*FIT[:3], "ark:-", "m", stdin=subprocess.PIPE) as process:
        wait_for("m/.piped/*")
        process.kill()
    with pytest.raises(InputError, match="not a finished"):
        monitor.load("m")
    command(*FIT[:3], "ark:post.ark", "m")
    assert files("m") == files("expected")


@pytest.mark.parametrize("count", range(3))
def test_a_full_disk_at_each_file_of_a_fit(command, monkeypatch, count):
    with monkeypatch.context() as patch:
        fail_at(patch, count)
        (line,) = command(*FIT, status=1).err.splitlines()
    assert "/m/" in line
    assert line.endswith("No space left on device")
    with pytest.raises(InputError, match="not a finished"):
        monitor.load("m")
    command(*FIT)
    assert files("m") == files("expected")


def test_two_fits_in_one_folder_take_turns():
    with start(*FIT[:3], "ark:-", "m", stdin=subprocess.PIPE) as first:
        wait_for("m/.piped/*")
        with start(*FIT) as second:
            assert "waiting for another run" in second.stderr.readline()
            first.stdin.buffer.write(write_other().read_bytes())
            first.stdin.close()
            assert (first.wait(), second.wait()) == (0, 0)
    assert files("m") == files("expected")


def write_other():
    made.write_ark(Path("other.ark"), POSTERIORS[:12])
    return Path("other.ark")


def scores(command, rspecifier="ark:post.ark"):
    return command("score", "--format", "jsonl", "expected", rspecifier).out


def test_a_killed_step_leaves_no_scores(command):
    Path("out").mkdir()
    Path("out/scores.jsonl").write_text("of an earlier run")
    words = (
        "jobs",
        "expected",
        "ark:cat post.ark; test -e go || { touch read; sleep 200; } |",
        "out",
    )
    with start(*words, start_new_session=True) as process:
        wait_for("read")
        os.killpg(process.pid, signal.SIGKILL)
    assert not list(Path("out").glob("**/[!.]*.jsonl"))
    Path("go").touch()
    command(*words)
    assert Path("out/scores.jsonl").read_text() == scores(command)
    assert not list(Path("out").rglob("*.partial"))


def test_a_full_disk_under_the_jobs_and_at_each_file_of_the_step(command, monkeypatch):
    words = "jobs", "--nj", 2, "--utt2spk", "utt2spk", "expected", "ark:post.ark", "out"
    with start(
        *words, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096,) * 2)
    ) as process:
        assert "File too large" in process.stderr.read().splitlines()[-1]
    assert (process.returncode, list(Path("out").rglob("*.jsonl*"))) == (1, [])
    for count in range(4):
        with monkeypatch.context() as patch:
            fail_at(patch, count)
            assert command(*words, status=1).err.endswith("No space left on device\n")
        assert not Path("out/scores.jsonl").exists()
    command(*words)
    assert Path("out/scores.jsonl").read_text() == scores(command)


def test_two_steps_in_one_folder_leave_the_whole_result_of_one(command):
    write_other()
    sources = "ark:post.ark", "ark:other.ark"
    runs = [start("jobs", "--nj", 1, "expected", source, "out") for source in sources]
    assert [(run.communicate(), run.returncode)[1] for run in runs] == [0, 0]
    found = Path("out/scores.jsonl").read_text()
    assert found in [scores(command, source) for source in sources]
    assert Path("out/worst.tsv").read_text().count("\n") == found.count("\n") + 1


def test_a_launcher_that_runs_nothing_is_found_out(command):
    said = command("jobs", "--cmd", "true", "expected", "ark:post.ark", "out", status=1)
    assert "left no result" in said.err
