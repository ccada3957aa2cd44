"""The compact and encoder systems through the recipe, and what is done with their models."""

import dataclasses
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from in_process import step
from support import ROOT, cli, run, speech
from tiny_encoder import write_encoder

import uncertain_age
from uncertain_age.age.ensemble.encoder import Encoder
from uncertain_age.age.ensemble.estimator import EnsembleEstimator
from uncertain_age.age.ensemble.features import SpeechFeatures
from uncertain_age.age.stored import StoredModel
from uncertain_age.corpora.folds import deal_folds
from uncertain_age.kaldi.datadir import read_data_dir, write_data_dir
from uncertain_age.screening.detector import Detector
from uncertain_age.screening.voices import Voices
from uncertain_age.screening.windows import BANK
from uncertain_age.storage.bundle import read_description, read_weights
from uncertain_age.training.device import Device

TINY = {"folds": 2, "members_a_fold": 1, "embedding": 16}


def system(folder, name, **options):
    document = yaml.safe_load((ROOT / f"conf/{name}.yaml").read_text())
    document["ensemble"] |= TINY | options
    (folder / f"{name}.yaml").write_text(yaml.safe_dump(document))
    return folder / f"{name}.yaml"


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture(scope="module")
def compact(tmp_path_factory):
    work = tmp_path_factory.mktemp("compact")
    cli("prepare", "simulated", "--speakers", 120, work / "sim")
    clean = [u for u in read_data_dir(work / "sim") if u.slices["snr_db"] == "35"]
    write_data_dir(work / "clean", clean)
    places = "--work-dir", work, "--corpus", "kaldi", "--corpus-dir", work / "clean"
    options = (
        "--system",
        system(work, "compact", units=24, epochs=30, degradation=0.2),
        "--name",
        "e",
    )
    run(ROOT / "run.sh", *places, *options, "--stop-stage", 6)
    return work / "exp/e"


def test_age_is_learnt_and_the_report_says_so(compact):
    metrics = json.loads((compact / "score/metrics.json").read_text())
    assert metrics["mae"] < 12  # the median age gives 18
    assert metrics["coverage"] > 0.75
    assert "Of being under 18" in (compact / "score/report.html").read_text()
    held_out = read(compact / "model/1/held_out.jsonl")
    assert {row["speaker"] for row in held_out} <= {
        u.speaker for u in read_data_dir(compact / "folds/1/train")
    }


def test_scoring_gives_what_predict_gives(compact):
    done = cli(
        "predict", "--format", "jsonl", "--model", compact / "model/1", compact / "folds/1/test"
    )
    assert list(map(json.loads, done.stdout.splitlines())) == read(
        compact / "score/predictions.jsonl"
    )


def test_calibration_follows_the_users_own_errors(compact, tmp_path):
    model, test = compact / "model/1", read_data_dir(compact / "folds/1/test")
    shuffled = [dataclasses.replace(u, age=v.age) for u, v in zip(test, test[::-1], strict=True)]
    write_data_dir(tmp_path / "mine", shuffled)
    cli("calibrate", "--model", model, tmp_path / "mine", tmp_path / "new")
    before, after = (
        [m.predict(u.source.name) for u in test]
        for m in map(uncertain_age.load_model, (model, tmp_path / "new"))
    )
    covered = [
        np.mean(
            [r.lower <= u.age.low <= r.upper for r, u in zip(own, shuffled, strict=True) if r.age]
        )
        for own in (before, after)
    ]
    assert covered[0] < 0.9 <= covered[1]
    assert [r.age for r in after] == pytest.approx([r.age for r in before], abs=0.05)
    assert after[0].sigma > before[0].sigma

    def refusal(*words, status=1):
        return cli("calibrate", "--model", model, *words, status=status).stderr

    assert "needs 99 speakers" in refusal("--level", 0.99, tmp_path / "mine", tmp_path / "x")
    assert "was trained on" in refusal(compact / "folds/1/train", tmp_path / "x")
    assert "not empty" in refusal(tmp_path / "mine", tmp_path / "new", status=2)


def test_fine_tuning_starts_from_the_model(compact, tmp_path):
    script, model = ROOT / "steps/train_age.sh", compact / "model/1"
    run(script, "--init", model, "--epochs", 1, compact / "folds/1/test", tmp_path / "tuned")
    old, new = (uncertain_age.load_model(folder) for folder in (model, tmp_path / "tuned"))
    assert new.stored.description["data"]["started_from"] == old.stored.name
    assert new.stored.speakers > old.stored.speakers
    ages = [[m.predict((speech(3, age=age), 16000)).age for m in (old, new)] for age in (10, 70)]
    assert ages[0][0] != ages[0][1]
    assert ages[1][1] - ages[0][1] > 25
    said = run(script, "--init", model, compact / "folds/1/train", tmp_path / "x", status=1).stderr
    assert "has heard" in said


def test_compact_features_do_not_train_the_papers_system(compact, tmp_path):
    done = run(ROOT / "steps/train_age.sh", compact / "folds/1/train", tmp_path, status=1)
    assert "of the compact system" in done.stderr


def test_the_papers_features_do_not_train_the_compact_system(recipe, tmp_path):
    done = run(ROOT / "steps/train_age.sh", "--system", "compact", recipe.test, tmp_path, status=1)
    assert "--system compact" in done.stderr


def test_padding_changes_no_stored_frame():
    features, samples = SpeechFeatures(None, "cpu"), speech(2)
    padded = features(np.pad(samples, (1234, 567)), 16000)
    assert np.array_equal(padded.matrix, features(samples, 16000).matrix)


def test_an_ensemble_of_format_1_still_gives_its_answer():
    folder = Path(__file__).parent / "ensemble_format_1"
    stored = StoredModel.open(folder)
    estimator, logs = EnsembleEstimator(stored, "cpu"), np.sin(np.arange(16000, dtype="f4") / 7)
    forecast, _ = estimator.forecast(estimator.read(None, logs.reshape(200, 80)), 2)
    found = *forecast.estimate(), *forecast.interval(0.9, stored.scores)
    assert found == pytest.approx(json.loads((folder / "expected.json").read_text()), rel=1e-3)


def test_the_papers_model_predicts_from_audio_too(recipe):
    model, scored = (
        uncertain_age.load_model(recipe.model),
        read(recipe.exp / "score/predictions.jsonl"),
    )
    clean = [row for row in scored if row["id"].endswith("_0")][:20]
    results = [model.predict(row["path"], one_speaker=True) for row in clean]
    differences = [abs(r.age - row["age"]) for r, row in zip(results, clean, strict=True) if r.age]
    assert len(differences) > 15
    assert np.median(differences) < 1.5
    assert results[0].upper - results[0].age == pytest.approx(1.645 * results[0].sigma, abs=0.02)


def test_an_encoder_from_a_folder_trains_and_is_kept_in_the_model(compact, tmp_path):
    write_encoder(tmp_path / "w2v", units=16, layers=5)
    write_data_dir(data := tmp_path / "data", read_data_dir(compact / "folds/1/train")[:12])
    options = "--system", system(tmp_path, "encoder", epochs=1)
    step("make-features", *options, "--nj", 1, "--encoder", tmp_path / "w2v", data)
    step("train", *options, data, tmp_path / "model")
    shutil.rmtree(tmp_path / "w2v")
    model = uncertain_age.load_model(tmp_path / "model")
    held_out = {row["id"]: row["age"] for row in read(tmp_path / "model/held_out.jsonl")}
    # The member that left a speaker out must hear the audio as it heard the stored features.
    members = model._estimator._members
    members._members = members._members[:1]
    for u in deal_folds(read_data_dir(data), 2, 0)[0][1]:
        assert model.predict(u.source.name, one_speaker=True).age == pytest.approx(
            held_out[u.id], abs=0.5
        )


@pytest.mark.skipif("UNCERTAIN_AGE_ENCODER" not in os.environ, reason="no $UNCERTAIN_AGE_ENCODER")
def test_a_published_encoders_statistics_are_those_of_its_own_forward_pass():
    import transformers

    name, x = os.environ["UNCERTAIN_AGE_ENCODER"], speech(1)
    ours = Encoder.named(name, 2, Device.choose("cpu", "float32"))(x)
    model = transformers.AutoModel.from_pretrained(name).eval()
    with torch.no_grad():
        layers = model(torch.tensor((x - x.mean()) / x.std())[None], output_hidden_states=True)
    theirs = np.concatenate(
        [f(h[0].numpy(), axis=0) for h in layers.hidden_states[:3] for f in (np.mean, np.std)]
    )
    assert ours == pytest.approx(theirs, abs=0.01)


def test_the_screening_networks_retrain(compact, tmp_path, monkeypatch):
    monkeypatch.setattr("uncertain_age.screening.detector_task._BATCHES", 25)
    monkeypatch.setattr("uncertain_age.screening.detector_task._SCENES", 6)
    for network in ("detector", "voices"):
        words = "--conf-dir", ROOT / "conf", "--epochs", 3, compact / "folds/1/train"
        step("train-screening", network, *words, tmp_path / network)
    detector = Detector(read_weights(tmp_path / "detector"))
    noise = np.random.default_rng(0).normal(size=48000).astype(np.float32)
    assert detector(BANK(speech(3)))[0].mean() > 0 > detector(BANK(noise))[0].mean()

    voices = Voices(read_description(tmp_path / "voices"), read_weights(tmp_path / "voices"))
    child, again, man = (
        next(voices.embed(np.arange(len(powers)), powers))[0]
        for own in (speech(4, 1, age=8), speech(2, 2, age=60))
        for powers in (BANK(own[n : n + 32000]) for n in range(0, len(own) - 30000, 32000))
    )
    assert child @ again > child @ man
