import json
import os
import shutil
import signal
import subprocess
import time
from collections import Counter

import kaldiio
import numpy as np
import pytest
from in_process import step
from scipy import stats
from support import (
    DATA,
    ENVIRONMENT,
    ROOT,
    assert_valid_for_kaldi,
    lines,
    needs_data,
    run,
    write_files,
)

from uncertain_age.kaldi.archives import read_array
from uncertain_age.kaldi.datadir import read_data_dir


def predictions(folder):
    return [json.loads(line) for line in (folder / "predictions.jsonl").read_text().splitlines()]


def test_the_default_corpus_is_declared_simulated(recipe):
    assert "simulated" in recipe.output.stdout
    assert "--corpus speechocean762" in recipe.output.stderr
    assert "These voices are simulated" in (recipe.exp / "score/report.html").read_text()
    assert "epoch 6/6" in recipe.output.stderr
    assert_valid_for_kaldi(recipe.data)


def test_age_is_learnt_and_sigma_tracks_the_truth(recipe):
    ages, snr = lines(recipe.data / "utt2age"), lines(recipe.data / "utt2snr_db")
    rows = [
        (float(ages[p["id"]]), p["age"], p["sigma"], p["lower"], p["upper"], int(snr[p["id"]]))
        for p in predictions(recipe.exp / "score")
    ]
    truth, age, sigma, lower, upper, snr = np.array(rows).T
    errors, noisy = np.abs(age - truth), snr < 10
    assert errors.mean() < 0.65 * np.abs(truth - np.median(truth)).mean()
    assert errors[noisy].mean() > 1.3 * errors[~noisy].mean()
    assert sigma[noisy].mean() > 1.1 * sigma[~noisy].mean()
    assert stats.spearmanr(sigma, errors).statistic > 0.2
    assert 0.8 <= ((lower <= truth) & (truth <= upper)).mean() <= 0.98

    # Every speaker has two utterances, so plain means are the balanced ones.
    metrics = json.loads((recipe.exp / "score/metrics.json").read_text())
    assert metrics["mae"] == pytest.approx(errors.mean(), abs=0.01)
    likelihood = stats.norm.logpdf(truth, age, sigma).mean()
    assert metrics["log_likelihood"] == pytest.approx(likelihood, abs=0.01)
    assert metrics["slices"]["snr_db"]["-5"]["sigma"] == pytest.approx(
        sigma[noisy].mean(), abs=0.01
    )
    assert metrics["speakers_seen_in_training"] == []
    assert len(metrics["table"]) == 13


def test_a_second_run_redoes_nothing(recipe):
    def results():
        kept = [p for p in recipe.work.rglob("[!.]*") if p.is_file() and p.name != "num_folds"]
        return {path: path.stat().st_mtime_ns for path in kept}

    before, again = results(), run(ROOT / "run.sh", *recipe.options)
    assert "job(s)" not in again.stderr
    assert (again.stdout, results()) == (recipe.output.stdout, before)


def test_stages_run_only_in_the_range_given(recipe):
    said = run(ROOT / "run.sh", *recipe.options, "--stage", 2, "--stop_stage", 3).stderr
    assert [line for line in said.splitlines() if line.startswith("==")] == [
        "== Stage 2: features",
        "== Stage 3: folds",
    ]


def test_killed_training_resumes_and_gives_the_same_model(recipe, tiny_system, tmp_path):
    command = [
        ROOT / "steps/train_age.sh",
        "--system",
        tiny_system,
        recipe.exp / "folds/1/train",
        tmp_path,
    ]
    first = subprocess.Popen(command, env=ENVIRONMENT, start_new_session=True)
    while not (tmp_path / "work/hetero.checkpoint").exists():
        assert first.poll() is None
        time.sleep(0.02)
    os.killpg(first.pid, signal.SIGKILL)
    first.wait()
    assert not (tmp_path / "model.json").exists()
    assert "resuming epoch" in run(*command).stderr
    for name in ("model.json", "model.safetensors"):
        assert (tmp_path / name).read_bytes() == (recipe.model / name).read_bytes()


def test_cross_validation_through_a_users_launcher(recipe, tiny_system, tmp_path):
    launcher = tmp_path / "my.pl"
    launcher.write_text(f'#!/bin/sh\necho "$@" >>{tmp_path}/calls\nexec uncertain-age launch "$@"')
    launcher.chmod(0o755)
    table = small_table(recipe, tmp_path / "small.tsv", slice(0, 48))
    run(
        *(ROOT / "run.sh", "--corpus", "table", "--corpus-dir", table, "--folds", 2),
        *("--system", tiny_system, "--epochs", 1, "--cmd", f"{launcher} --mem 1G", "--nj", 1),
        *("--work-dir", tmp_path, "--name", "cv"),
    )
    calls = [line.split(" /")[0] for line in (tmp_path / "calls").read_text().splitlines()]
    assert calls == [
        "--mem 1G --num-threads 1 JOB=1:1",
        "--mem 1G --num-threads 1 --max-jobs-run 1 JOB=1:4",
        "--mem 1G --num-threads 1 JOB=1:2",
    ]
    scored = {p["id"]: p["model"] for p in predictions(tmp_path / "exp/cv/score")}
    assert list(scored) == list(lines(tmp_path / "data/table_small/utt2spk"))
    assert len(set(scored.values())) == 2
    metrics = json.loads((tmp_path / "exp/cv/score/metrics.json").read_text())
    assert (metrics["folds"], metrics["speakers_seen_in_training"]) == (2, [])


def test_across_corpora(recipe, tiny_system, tmp_path):
    here = small_table(recipe, tmp_path / "here.tsv", slice(0, 24))
    there = small_table(recipe, tmp_path / "there.tsv", slice(24, 34))
    run(
        *(ROOT / "run.sh", "--corpus", "table", "--corpus-dir", here, "--test-corpus", "table"),
        *("--test-corpus-dir", there, "--system", tiny_system, "--epochs", 1, "--nj", 1),
        *("--work-dir", tmp_path),
    )
    score = tmp_path / "exp/table_here_tiny_to_table_there/score"
    metrics = json.loads((score / "metrics.json").read_text())
    assert (metrics["trained_on"], list(metrics["by_corpus"])) == (["here"], ["there"])
    assert metrics["utterances"] == 10
    assert "Paper, on Switchboard" in (score / "report.html").read_text()


def small_table(recipe, path, rows):
    """Some of the simulated corpus, as a corpus that is named after the table."""
    if not (path.parent / "wav").exists():
        shutil.copytree(recipe.data / "simulation/wav", path.parent / "wav")
    header, *body = (recipe.data / "simulation/table.tsv").read_text().splitlines()
    path.write_text("\n".join([header, *body[rows]]).replace("simulated", path.stem))
    return path


def test_a_kaldi_directory_trains_and_scores_as_it_is(recipe, tiny_system, tmp_path):
    """Compressed matrices, row ranges and spk2age; no audio, VAD or record of the options."""
    utterances = read_data_dir(recipe.data)[:24]
    matrices = {u.id: read_array(u.feats)[:, :13] for u in utterances}
    kaldiio.save_ark(str(tmp_path / "a"), matrices, str(tmp_path / "a.scp"), compression_method=2)
    data = write_files(
        tmp_path / "data",
        feats_scp=(tmp_path / "a.scp").read_text().replace("\n", "[10:59]\n"),
        utt2spk="".join(f"{u.id} {u.speaker}\n" for u in utterances),
        spk2age="".join({f"{u.speaker} {u.age}\n" for u in utterances}),
    )
    step("train", "--system", tiny_system, "--epochs", 1, data, tmp_path / "m")
    score = "score", "--nj", 1, "--report", "false", tmp_path / "m"
    assert "only their size is checked" in step(*score, data, tmp_path / "out")
    assert [p["speech_seconds"] for p in predictions(tmp_path / "out")] == [0.5] * 24
    assert "another program's" in step(*score, recipe.test, tmp_path / "out", status=1)


def test_x_vectors_train_and_score(tiny_system, tmp_path):
    random = np.random.default_rng(0)
    for name, count in (("train", 400), ("test", 50)):
        ages = {f"{name}{n:03d}": int(random.integers(20, 70)) for n in range(count)}
        vectors = {
            k: random.normal([(a - 45) / 5, 0, 0, 0], 0.3).astype("f") for k, a in ages.items()
        }
        folder = write_files(
            tmp_path / name,
            utt2spk="".join(f"{key} {key}\n" for key in ages),
            utt2age="".join(f"{key} {age}\n" for key, age in ages.items()),
        )
        kaldiio.save_ark(str(folder / "x.ark"), vectors, str(folder / "feats.scp"))
    step("train", "--system", tiny_system, tmp_path / "train", tmp_path / "m")
    run(ROOT / "steps/score_age.sh", "--nj", 1, tmp_path / "m", folder, tmp_path / "out")
    assert json.loads((tmp_path / "out/metrics.json").read_text())["mae"] < 4  # chance is 12.5
    assert predictions(tmp_path / "out")[0]["speech_seconds"] is None


def test_the_open_recipe_takes_a_manifest(recipe, tmp_path):
    small_table(recipe, tmp_path / "manifest.tsv", slice(0, 16))
    options = "--corpus-dir", tmp_path, "--train-on", "sex!=m", "--work-dir", tmp_path
    run(ROOT / "egs/open/run.sh", *options, "--nj", 1, "--stop-stage", 3)
    folder = tmp_path / "exp/table_manifest_compact_without_m/folds/1"
    assert {u.speaker for u in read_data_dir(folder / "test")} == {"sim0003", "sim0007"}
    assert {u.slices["sex"] for u in read_data_dir(folder / "train")} == {"f"}


@needs_data
def test_the_open_recipe_takes_the_publishers_layouts(tmp_path):
    places = [(f"--{name}", DATA / "speech" / name) for name in ("crema_d", "speechocean762")]
    options = "--most-clips", 2, "--work-dir", tmp_path, "--stop-stage", 1
    run(ROOT / "egs/open/run.sh", *places[0], *places[1], *options)
    assert_valid_for_kaldi(tmp_path / "data/kaldi_open")
    clips = Counter(
        (u.corpus, u.slices["split"]) for u in read_data_dir(tmp_path / "data/kaldi_open")
    )
    assert (clips["speechocean762", "train"], clips["speechocean762", "test"]) == (250, 120)
    assert clips["crema_d", "test"] in (30, 32)  # a fifth of 77 speakers
