import os
import re
import subprocess
import sys
import time
from argparse import Namespace
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import COMMAND, ROOT, cli, run, write_audio

from uncertain_age.cli import jobs
from uncertain_age.cli import slurm as slurm_launcher
from uncertain_age.cli.arrays import SELF, JobArray
from uncertain_age.cli.slurm import sbatch_command
from uncertain_age.errors import InputError, UsageError


def test_jobs_follow_run_pls_conventions(tmp_path):
    options = ["--mem", "4G", "--num-threads", 3, "JOB=2:3", "log/x.JOB.log"]
    command = ["echo", "JOB  of $OMP_NUM_THREADS", "|", "tee", "out.JOB"]
    cli("launch", *options, *command, cwd=tmp_path)
    assert [p.read_text() for p in sorted(tmp_path.glob("out.*"))] == ["2  of 3\n", "3  of 3\n"]
    assert re.fullmatch(
        r"# echo .*\n# Started at .*\n#\n2  of 3\n# Accounting: time=\d+ threads=3\n"
        r"# Ended \(code 0\) at .*, elapsed time \d+ seconds\n",
        (tmp_path / "log/x.2.log").read_text(),
    )


def test_a_failed_job_is_named_and_the_others_finish(tmp_path):
    command = ["test", "JOB", "!=", "2", "|", "touch", "ran.JOB"]
    said = cli("launch", "JOB=1:3", "JOB.log", *command, cwd=tmp_path, status=1).stderr
    assert "1 of 3 jobs failed; see 2.log" in said
    assert len(list(tmp_path.glob("ran.*"))) == 3


def test_the_limit_on_jobs_holds(tmp_path):
    command = ["mkdir", "busy", "&&", "sleep", "0.1", "&&", "rmdir", "busy"]
    cli("launch", "--max-jobs-run", 1, "JOB=1:3", "JOB.log", *command, cwd=tmp_path)
    assert len(list(tmp_path.glob("*.log"))) == 3


@pytest.mark.parametrize(
    "words",
    [
        "JOB=0:2 JOB.log true",
        "JOB=1:2 a.log true",
        "JOB=1-2 JOB.log true",
        "JOB=1:99999999999 JOB.log true",
        "--x 1 a.log true",
        "--num-threads JOB=1:2 JOB.log true",
    ],
)
def test_wrong_usage(tmp_path, words):
    (line,) = cli("launch", *words.split(), cwd=tmp_path, status=2).stderr.splitlines()
    assert "error: " in line
    assert not list(tmp_path.iterdir())


TEXT = st.text(st.characters(min_codepoint=1, codec="utf-8"), max_size=12)
PIECES = (
    "JOB",
    "X",
    "=",
    ":",
    "1",
    "2",
    "0",
    "٣",
    "²",
    "9" * 5000,
    "--",
    "-",
    " ",
    "%",
    "\\",
    "'",
    '"',
)
PIECES += (
    "$(touch ran)",
    "`",
    ";",
    "\n",
    "\r",
    "é",
    "\udce9",
    "*",
    "~",
    "#",
    "!",
    "{a,b}",
    "a.log",
)
ODD = st.lists(st.sampled_from(PIECES), max_size=5).map("".join) | TEXT
OPTIONS = st.sampled_from(["--gpu", "--num-threads", "--max-jobs-run", "--mem", "JOB=1:2", "2"])


@given(st.lists(OPTIONS | ODD, max_size=8))
def test_fuzz_a_launchers_arguments_are_understood_or_refused(words):
    try:
        array = JobArray.parse(words)
    except UsageError:
        return
    assert [array.log, *array.words] == words[-len(array.words) - 1 :]
    assert 1 <= array.numbers[0] <= array.numbers[-1] <= 10**6
    assert len({array.log_of(n) for n in array.numbers[:3]}) == len(array.numbers[:3])
    assert f"--cpus-per-task={array.threads}" in sbatch_command(array)


def test_a_flag_for_sbatch_does_not_swallow_the_next_word():
    array = JobArray.parse(["--exclusive", "--mem", "4G", "--hold", "JOB=1:2", "JOB.log", "true"])
    assert sbatch_command(array)[-3:] == ["--exclusive", "--mem=4G", "--hold"]


@given(words=st.lists(ODD.filter(lambda word: len(word) < 99), max_size=4), slurm=st.booleans())
def test_fuzz_any_words_reach_a_job_as_text(tmp_path, monkeypatch, words, slurm):
    """Through bash, and for Slurm first through the batch script."""

    def echo(*command, **options):
        script = options["input"].replace("exec ", r"printf '%s\0' ")
        printed = subprocess.check_output(["bash", "-c", script], env={"SLURM_ARRAY_TASK_ID": "7"})
        seen.append(os.fsdecode(printed).split("\0")[len(SELF) + 1 : -1])
        return subprocess.CompletedProcess(command, 0, "1")

    def follow(command, *_):
        array = JobArray.parse(command[len(SELF) + 1 :])
        if slurm:
            with mock.patch.object(slurm_launcher, "subprocess", mock.Mock(run=echo)):
                slurm_launcher._submit(array)
            array = JobArray.parse(seen.pop())
        printed = subprocess.check_output(["bash", "-c", rf"printf '%s\0' {array.command_of(7)}"])
        seen.extend(os.fsdecode(printed).split("\0")[len(SELF) : -1])
        return 0, ""

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(jobs, "_follow", follow)
    args, seen = Namespace(argv=["--", *words], nj=None, cmd="uncertain-age launch"), []
    jobs.run_jobs(args, "x", tmp_path, [7])
    assert seen == ["--job", "7", "--", *words]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("cmd", "kind", "cause"),
    [
        ("run.pl 'a", UsageError, "no closing quotation"),
        ("no-such.pl", UsageError, "cannot run 'no-such.pl'"),
        ("uncertain-age slrum", UsageError, "'uncertain-age slurm'"),
        ("uncertain-age launch --time 1", UsageError, "unknown launcher option --time"),
        ("false", InputError, "x failed: false ended with status 1"),
    ],
)
def test_a_launcher_that_cannot_work_is_named(tmp_path, capfd, cmd, kind, cause):
    with pytest.raises(InputError, match=cause) as raised:
        jobs.run_jobs(Namespace(argv=[], nj=None, cmd=cmd), "x", tmp_path, [1])
    assert raised.type is kind
    assert "error" not in capfd.readouterr().err


def test_a_kill_stops_the_jobs(tmp_path):
    job = ["echo", "$$", ">pid.new;", "mv", "pid.new", "pid;", "exec", "sleep", "60"]
    launcher = subprocess.Popen([*COMMAND, "launch", "a.log", *job], cwd=tmp_path)
    while not (tmp_path / "pid").exists():
        assert launcher.poll() is None
        time.sleep(0.02)
    launcher.terminate()
    assert launcher.wait(20) == 130
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


@pytest.mark.parametrize(
    "script",
    sorted(p for p in ROOT.glob("[!.]*/**/*.sh") if os.access(p, os.X_OK) and "lib" not in p.parts),
    ids=lambda path: str(path.relative_to(ROOT)),
)
def test_every_script_has_help_from_any_directory(script):
    assert f"Usage: {script.relative_to(ROOT)}" in run(script, "--help", cwd="/").stdout


@pytest.mark.parametrize(
    "words",
    [
        *("--stag 1", "--stage", "--stage x", "--stage=1", "--stage 3 --stop-stage 2", "stage"),
        *("--corpus nope", "--corpus-dir d", "--name --stage", "--epochs 1e3", "--nj 0"),
        *("--device gpu", "--skip-bad yes", "--train-on m", "--ages a.csv"),
        "--folds 2 --test-corpus timit",
    ],
)
def test_run_sh_rejects_wrong_usage_before_any_work(tmp_path, words):
    done = run(ROOT / "run.sh", "--work-dir", tmp_path, *words.split(), status=2)
    (line,) = done.stderr.splitlines()
    assert line.endswith("--help")
    assert not list(tmp_path.iterdir())


def test_paths_that_start_with_a_dash_are_paths(tmp_path):
    write_audio(tmp_path / "a.wav")
    (tmp_path / "-t.csv").write_text("path,speaker,age\na.wav,s,30\n")
    places = "--corpus", "table", "--corpus-dir", "-t.csv", "--work-dir", "-w $(touch ran)"
    run(ROOT / "run.sh", *places, "--stop-stage", 1, cwd=tmp_path)
    data = "-w $(touch ran)/data/table_-t"
    run(ROOT / "steps/make_features.sh", "--system", "compact", "--", data, cwd=tmp_path)
    assert (tmp_path / data / "feats.scp").exists()
    assert not (tmp_path / "ran").exists()


def test_help_loads_nothing_heavy():
    code = "import sys, uncertain_age.cli.main; print({'numpy', 'torch'} & set(sys.modules))"
    assert run(sys.executable, "-c", code).stdout == "set()\n"
