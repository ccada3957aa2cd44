"""Running again after damage, beside another run, or through a launcher that lies."""

import json
import shutil
from unittest import mock

import numpy as np
import pytest
from in_process import step
from support import lines, speech, write_audio, write_files

from uncertain_age.cli import jobs
from uncertain_age.kaldi.archives import read_array
from uncertain_age.kaldi.datadir import read_data_dir

DAMAGE = {
    "cut": lambda data: data[: len(data) // 2],
    "flipped": lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
    "list": lambda _: b"[1]",
}


def damage(path, how):
    data = path.read_bytes()
    path.unlink()  # it is a link to the study's snapshot
    path.write_bytes(DAMAGE[how](data))


def error_of(said):
    (line,) = [line for line in said.splitlines() if "error" in line]
    assert said.endswith(f"{line}\n")
    return line


@pytest.mark.parametrize(
    ("stage", "pattern", "how"),
    [
        (2, "data/features/*[0-9a-f].ark", "cut"),
        (2, "data/features/*[0-9a-f].ark", "flipped"),
        (2, "data/features/*.tables.json", "cut"),
        (2, "data/features/*.ark.json", "list"),
        (2, "data/.features.done", "list"),
        (2, "data/feats.scp", "flipped"),
        (4, "model/1/model.safetensors", "flipped"),
        (4, "model/2/model.json", "cut"),
        (4, "model/1/.train.done", "cut"),
        (5, "score/predictions.jsonl", "cut"),
        (5, "score/metrics.json", "flipped"),
    ],
)
def test_a_rerun_mends_a_damaged_output(study, stage, pattern, how):
    study.go_to(new=stage)
    whole = study.files()
    damage(min(study.work.glob(pattern)), how)
    study.run(stage)
    assert study.files() == whole


@pytest.mark.parametrize(
    ("stage", "pattern", "how", "last"),
    [
        (4, "model/1/work/homo.safetensors", "flipped", "model/1/model.json"),
        (5, "score/work/part-*", "cut", "score/predictions.jsonl"),
    ],
)
def test_a_damaged_part_is_made_again_and_not_gathered(study, stage, pattern, how, last):
    study.go_to(new=stage)
    whole = study.files()
    damage(min(study.work.glob(pattern)), how)
    (study.work / last).unlink()
    assert "1 job(s)" in study.run(stage)
    assert study.files() == whole


@pytest.mark.parametrize(
    ("stage", "pattern", "how"),
    [
        (4, "data/features/*.ark.json", "list"),
        (5, "model/1/model.safetensors", "cut"),
        (5, "model/1/model.json", "cut"),
        (6, "score/metrics.json", "cut"),
        (6, "score/metrics.json", "list"),
    ],
)
def test_a_damaged_input_is_named_in_one_line(study, stage, pattern, how):
    study.go_to(new=stage - 1)
    damage(path := min(study.work.glob(pattern)), how)
    assert str(path) in error_of(study.run(stage, status=1))


def test_training_names_a_cut_archive(study):
    study.go_to(new=3)
    damage(path := min(study.work.glob("data/features/*[0-9a-f].ark")), "cut")
    said = study.run(4, "--nj", 1, status=1)
    assert str(path) in error_of(said)
    assert "truncated" in error_of(said)


@pytest.mark.parametrize("key", ["table", "points", "chances"])
def test_metrics_that_lack_a_figure_give_no_report(study, key):
    study.go_to(new=5)
    metrics = json.loads((path := study.score / "metrics.json").read_text())
    del metrics[key]
    path.unlink()
    path.write_text(json.dumps(metrics))
    assert f"'{key}'" in error_of(study.run(6, status=1))
    assert not (study.score / "report.html").exists()


@pytest.mark.parametrize("stage", [2, 4, 5])
def test_old_results_do_not_pass_for_those_of_jobs_that_never_ran(study, stage):
    study.go_to(old=stage, new=stage - 1)
    with mock.patch("in_process._run_jobs", return_value=(0, "")):
        assert "left no result" in error_of(study.run(stage, status=1))
    last = {2: "data/feats.scp", 4: "model/num_folds", 5: "score/predictions.jsonl"}[stage]
    assert not (study.work / last).exists()


def test_a_network_that_a_stray_job_replaced_is_not_assembled(study):
    study.go_to(new=3)

    def with_a_stray_job(*arguments):
        jobs.run_jobs(*arguments)
        study.run(4, "--seed", 7, "--job", 1)

    with mock.patch("uncertain_age.cli.train.run_jobs", with_a_stray_job):
        assert "another run has replaced" in error_of(study.run(4, status=1))
    assert not (study.model / "1/model.json").exists()


def test_features_with_other_options_cost_an_experiment_nothing(study, tmp_path):
    study.go_to(new=4)
    other = shutil.copytree(study.system.parent, tmp_path / "conf") / study.system.name
    write_files(other.parent, **{"cmvn.conf": "--cmn-window=200\n"})
    study.run(2, "--system", other)
    assert "job(s)" not in study.run(2, "--nj", 3) + study.run(3) + study.run(4)


def test_a_retried_archive_never_puts_another_utterance_under_an_old_offset(study, tmp_path):
    for key in "ab":  # of one length
        write_audio(tmp_path / f"{key}.wav", speech(1, ord(key))[:8000])
    scp = f"a test -d {tmp_path}/mounted && cat {tmp_path}/a.wav |\nb {tmp_path}/b.wav\n"
    data = write_files(tmp_path / "data", wav_scp=scp, utt2spk="a s\nb s\n")
    make = "make-features", "--system", study.system, "--nj", 1, data
    step(*make, "--skip-bad", "true")
    assert list(lines(data / "feats.scp")) == ["b"]
    copied = read_data_dir(data)[1].feats
    wanted = read_array(copied)
    (tmp_path / "mounted").mkdir()
    step(*make)
    np.testing.assert_array_equal(read_array(read_data_dir(data)[1].feats), wanted)
    with pytest.raises(FileNotFoundError):
        read_array(copied)
