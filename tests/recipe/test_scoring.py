import dataclasses
import json
import re
from pathlib import Path

import kaldiio
import numpy as np
import pytest
from in_process import step
from support import ROOT, write_audio

from uncertain_age.age.paper.model import AgeModel
from uncertain_age.features.extractor import Extractor
from uncertain_age.features.options import CmvnOptions, FeatureOptions
from uncertain_age.kaldi.archives import Location, read_array
from uncertain_age.kaldi.datadir import Utterance, read_data_dir, write_data_dir
from uncertain_age.kaldi.sources import Source

FIELDS = (
    "id path channel status age sigma lower upper level speech_seconds unfamiliar model message"
    " speaker p_under_18 p_over_65"
)


@pytest.fixture
def some(recipe):
    return read_data_dir(recipe.test)[:6]


@pytest.fixture
def score(recipe, tmp_path):
    def score(utterances, *options, status=0):
        if utterances:
            write_data_dir(tmp_path / "data", utterances)
        places = recipe.model, tmp_path / "data", tmp_path / "out"
        return step("score", "--nj", 1, *options, *places, status=status)

    return score


def predictions(folder):
    rows = map(json.loads, (folder / "predictions.jsonl").read_text().splitlines())
    return {row["id"]: row for row in rows}


def as_from_another_program(utterances, arrays, folder, suffix=""):
    named = {u.id: array for u, array in zip(utterances, arrays, strict=True)}
    kaldiio.save_ark(str(folder / "k.ark"), named, str(folder / "k.scp"), compression_method=2)
    places = [line.split()[1] for line in (folder / "k.scp").read_text().splitlines()]
    return [
        dataclasses.replace(u, feats=Location.parse(place + suffix.format(len(named[u.id]) - 1)))
        for u, place in zip(utterances, places, strict=True)
    ]


def test_without_labels_there_are_predictions_alone(recipe, score, some, tmp_path):
    score(some)
    assert (tmp_path / "out/report.html").exists()
    score([dataclasses.replace(u, age=None) for u in some], "--level", 0.5)
    assert [p.name for p in (tmp_path / "out").glob("[!.]*.*")] == ["predictions.jsonl"]
    among_others = predictions(recipe.exp / "score")
    for u, p in zip(some, predictions(tmp_path / "out").values(), strict=True):
        assert (" ".join(p), p["path"], p["status"]) == (FIELDS, u.source.entry, "ok")
        assert p["age"] == pytest.approx(among_others[u.id]["age"], abs=0.011)
        assert p["upper"] - p["age"] == pytest.approx(0.6745 * p["sigma"], abs=0.02)


def test_seen_speakers_are_named_and_labels_stay_text(recipe, score, some, tmp_path):
    seen = read_data_dir(recipe.exp / "folds/1/train")[0]
    label = r"<script>$\nope$"
    said = score([*some, dataclasses.replace(seen, slices={"corpus": label, "<i>": '"><u>'})])
    metrics = json.loads((tmp_path / "out/metrics.json").read_text())
    page = (tmp_path / "out/report.html").read_text()
    assert metrics["speakers_seen_in_training"] == [seen.speaker]
    assert metrics["without_seen_speakers"]["utterances"] == len(some)
    assert seen.speaker in said
    assert seen.speaker in page
    assert "&lt;script&gt;" in page
    assert not re.search("<(script|i|u)>", page)
    assert re.findall(r'(?:src|href)="(\w+)', page) == ["data", "data"]


def test_features_with_other_options_are_refused(score, some, tiny_system, tmp_path):
    other = tiny_system.with_name("other.yaml")
    other.write_text(tiny_system.read_text().replace("cmvn.conf", "other.conf"))
    other.with_suffix(".conf").write_text("--center=true\n--norm-vars=true\n--cmn-window=200\n")
    write_data_dir(tmp_path / "data", some)
    step("make-features", "--nj", 1, "--system", other, tmp_path / "data")
    assert "--cmn-window is 200, not 300" in score(None, "--trust-features", "true", status=1)
    assert not (tmp_path / "out/predictions.jsonl").exists()


def test_another_programs_features_are_checked_by_recomputing(recipe, score, some, tmp_path):
    right = as_from_another_program(some, [read_array(u.feats) for u in some], tmp_path, "[0:{}]")
    score(right, "--report", "false")
    for key, p in predictions(tmp_path / "out").items():
        assert p["age"] == pytest.approx(predictions(recipe.exp / "score")[key]["age"], abs=0.5)
    assert "cannot be recomputed" in score(
        [dataclasses.replace(u, source=None) for u in right], status=1
    )
    extractor = Extractor(FeatureOptions(cmvn=CmvnOptions()))
    wrong = as_from_another_program(some, [f.matrix for _, f in extractor.each(some)], tmp_path)
    assert "not what the model's options give" in score(wrong, status=1)


def test_silence_gets_no_age_and_damage_costs_only_itself(score, some, tmp_path):
    quiet = Source(str(write_audio(tmp_path / "quiet.wav", np.zeros(16000))))
    write_data_dir(tmp_path / "made", [Utterance("z", "z", quiet)])
    step("make-features", "--nj", 1, "--conf-dir", ROOT / "conf", tmp_path / "made")
    broken = dataclasses.replace(some[0], feats=Location.parse(f"{some[0].feats.file}:999999999"))
    said = score([broken, some[1], *read_data_dir(tmp_path / "made")], status=1)
    assert f"{broken.id}: " in said
    found = [(p["status"], p["age"] is None) for p in predictions(tmp_path / "out").values()]
    assert found == [("error", True), ("ok", False), ("no_speech", True)]


@pytest.mark.parametrize(
    ("change", "cause"),
    [({}, "needs at least 10"), ({"age": None}, "have no age"), ({"feats": None}, "make_features")],
)
def test_training_says_what_is_missing(some, tmp_path, change, cause):
    write_data_dir(tmp_path / "data", [dataclasses.replace(u, **change) for u in some])
    places = tmp_path / "data", tmp_path / "model"
    assert cause in step("train", "--conf-dir", ROOT / "conf", *places, status=1)


def test_a_model_of_format_1_still_gives_its_answer():
    folder = Path(__file__).parent / "model_format_1"
    frames = np.sin(np.arange(700 * 63, dtype=np.float32)).reshape(700, 63)
    (estimates,) = AgeModel.load(folder, "cpu").estimate([frames])
    expected = json.loads((folder / "expected.json").read_text())
    for name, (age, sigma) in expected.items():
        assert estimates[name] == pytest.approx((age, sigma), rel=1e-4)
