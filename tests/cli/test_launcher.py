import os
import re
import subprocess
import sys
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import COMMAND, ROOT, cli, run

from uncertain_age.cli.arrays import shell_word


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
    "words", ["JOB=0:2 JOB.log true", "JOB=1:2 a.log true", "--x 1 a.log true"]
)
def test_wrong_usage(tmp_path, words):
    assert "error: " in cli("launch", *words.split(), cwd=tmp_path, status=2).stderr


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


@given(st.text(st.characters(min_codepoint=1, codec="utf-8"), max_size=12))
def test_any_word_passes_through_a_launcher_as_text(word):
    assert not re.search(r"\s", shell_word(word))
    printed = subprocess.check_output(["bash", "-c", f"printf %s {shell_word(word)}"])
    assert printed.decode() == word


@pytest.mark.parametrize(
    "script",
    sorted(p for p in ROOT.glob("[!.]*/**/*.sh") if os.access(p, os.X_OK) and "lib" not in p.parts),
    ids=lambda path: str(path.relative_to(ROOT)),
)
def test_every_script_has_help_from_any_directory(script):
    assert f"Usage: {script.relative_to(ROOT)}" in run(script, "--help", cwd="/").stdout


@pytest.mark.parametrize(
    "words", ["--stag 1", "--stage", "--stage x", "--stage=1", "--corpus nope", "--corpus-dir d"]
)
def test_run_sh_rejects_wrong_usage(words):
    assert "--help" in run(ROOT / "run.sh", *words.split(), status=2).stderr


def test_help_loads_nothing_heavy():
    code = "import sys, uncertain_age.cli.main; print({'numpy', 'torch'} & set(sys.modules))"
    assert run(sys.executable, "-c", code).stdout == "set()\n"
