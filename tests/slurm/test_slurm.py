"""Against a real Slurm, and only on request: `tests/run.sh --slurm tests/slurm`."""

import subprocess
import time

import pytest
from support import COMMAND, ENVIRONMENT, ROOT, cli, run, write_files


@pytest.fixture(autouse=True)
def only_on_request(request):
    if not request.config.getoption("--slurm"):
        pytest.skip("needs --slurm")


def wait_for(condition, process):
    deadline = time.monotonic() + 120
    while not condition():
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.05)


def queued(folder):
    """Only the jobs that were submitted from this test's folder."""
    rows = (line.split(" ", 1) for line in run("squeue", "-hr", "-o", "%i %Z").stdout.splitlines())
    return [job for job, work_dir in rows if work_dir == str(folder)]


def assert_queue_empties(folder):
    for _ in range(600):
        if not queued(folder):
            break
        time.sleep(0.1)
    assert queued(folder) == []


def start(*words, cwd):
    command = [str(word) for word in words]
    return subprocess.Popen(command, cwd=cwd, env=ENVIRONMENT, stderr=subprocess.PIPE, text=True)


def test_a_cancelled_job_is_named_and_a_rerun_equals_a_local_run(tiny_system, tmp_path):
    cli("prepare", "simulated", "--speakers", 60, tmp_path / "corpus")
    recipe = [ROOT / "run.sh", "--corpus", "kaldi", "--corpus-dir", tmp_path / "corpus"]
    recipe += ["--stop-stage", 6]
    recipe += ["--system", tiny_system, "--epochs", 30, "--name", "x", "--nj", 2, "--work-dir"]
    on_slurm = [
        *recipe,
        work := tmp_path / "JOB's 9%a $(x) é",
        "--cmd",
        "uncertain-age slurm --time 10",
    ]
    exp = work / "exp/x"

    first = start(*on_slurm, cwd=tmp_path)
    wait_for((exp / "model/1/work/homo.checkpoint").exists, first)
    run("scancel", next(job for job in queued(tmp_path) if job.endswith("_2")))
    said = first.communicate()[1]
    assert first.returncode == 1
    assert "train.2.log" in said
    assert not (exp / "model/1/model.json").exists()

    said = run(*on_slurm, cwd=tmp_path).stderr
    assert "train: 1 job(s)" in said
    assert "job 2: resuming" in said
    run(*recipe, tmp_path / "local")
    for name in ("model/1/model.safetensors", "score/predictions.jsonl", "score/metrics.json"):
        assert (exp / name).read_bytes() == (tmp_path / "local/exp/x" / name).read_bytes()


def test_an_interrupt_cancels_what_was_submitted(tmp_path):
    job = ["echo", "$SLURM_CPUS_PER_TASK$OMP_NUM_THREADS", ">x;", "mv x threads;", "sleep", "300"]
    words = ["--num-threads", 2, "JOB=1:3", "JOB.log", *" ".join(job).split()]
    launcher = start(*COMMAND, "slurm", *words, cwd=tmp_path)
    wait_for((tmp_path / "threads").exists, launcher)
    assert ((tmp_path / "threads").read_text(), len(queued(tmp_path))) == ("22\n", 3)
    launcher.terminate()
    assert launcher.wait(30) == 130
    assert_queue_empties(tmp_path)


def test_a_refused_submission_says_why(tmp_path):
    said = cli("slurm", "--partition", "none", "a.log", "true", cwd=tmp_path, status=1).stderr
    assert "invalid partition" in said.lower()


def test_the_array_is_cancelled_when_its_step_is_killed(tmp_path):
    pipe = "a touch started; exec sleep 300 |\n"
    data = write_files(tmp_path / "a\\b", wav_scp=pipe, utt2spk="a a\n")
    options = "--system", "compact", "--cmd", "uncertain-age slurm --no-requeue"
    step = start(ROOT / "steps/make_features.sh", *options, data, cwd=tmp_path)
    wait_for((tmp_path / "started").exists, step)
    step.kill()
    step.communicate()
    assert_queue_empties(tmp_path)
