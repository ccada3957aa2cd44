import csv
import io
import json
import shlex
import sys

import numpy as np
import pytest
from support import COMMAND, cli, run, speech, write_audio, write_files

import uncertain_age

RATE = 16000
YOUNG, OLD = speech(4, 1, age=9), speech(4, 2, age=70)


@pytest.fixture(scope="module")
def age():
    model = uncertain_age.load_model()
    return lambda samples: pytest.approx(model.predict((samples, RATE)).age, abs=0.1)


@pytest.fixture
def folder(tmp_path):
    write_audio(tmp_path / "in/young.wav", YOUNG)
    write_audio(tmp_path / "in/deep/=old; é.FLAC", OLD, format="FLAC")
    write_audio(tmp_path / "both.wav", np.concatenate([YOUNG, OLD]))
    return tmp_path


def predict(*words, status=0, cwd=None):
    done = cli("predict", "--format", "jsonl", *words, status=status, cwd=cwd)
    return {row["id"]: row for row in map(json.loads, done.stdout.splitlines())}


def test_a_broken_file_costs_only_itself(folder, age):
    write_files(folder / "in", **{"bad.wav": "RIFF", "notes.md": "", "._young.wav": ""})
    rows = predict("--nj", 2, "--under", 21, "in", "gone.wav", "touch x |", status=1, cwd=folder)
    assert {key: row["status"] for key, row in rows.items()} == {
        "in/bad.wav": "error",
        "in/deep/=old; é.FLAC": "ok",
        "in/young.wav": "ok",
        "gone.wav": "error",
        "touch x |": "error",
    }
    assert not (folder / "x").exists()
    young = rows["in/young.wav"]
    assert (young["age"], young["path"], young["level"]) == (age(YOUNG), "in/young.wav", 0.9)
    assert 0 < young["p_under_21"] < 1


def test_the_cores_share_one_recording_and_change_nothing(folder):
    alone, shared = (predict("--nj", n, "--one-speaker=true", folder / "both.wav") for n in (1, 3))
    assert alone == shared


def test_any_file_name_is_predicted_and_drawn_wherever_it_stands(folder):
    odd = "\udcff\n$^$.wav"  # not UTF-8, and not a formula
    (folder / "in/young.wav").rename(folder / odd)
    rows = predict("in/deep", "--plot", "p.png", odd, cwd=folder)
    assert (len(rows), rows[odd]["status"]) == (2, "ok")
    assert (folder / "p.png").read_bytes().startswith(b"\x89PNG")


def test_a_closed_pipe_ends_the_command_quietly(folder):
    done = run("bash", "-c", '"$@" | true', "-", *COMMAND, "predict", folder / "in")
    assert done.stderr == ""


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("predct a.wav", "no command predct (did you mean predict?)"),
        ("predict --levle 0.9 a.wav", "no option --levle (did you mean --level?)"),
        ("predict --level 90 a.wav", "expected a number between 0 and 1"),
        ("monitor scor", "(did you mean score?)"),
        ("predict", "required: INPUT"),
        ("predict ''", "an argument is empty"),
        ("predict --one-speaker a.wav", "expected true or false, not 'a.wav'"),
    ],
)
def test_wrong_usage_gets_one_line(words, said):
    (line,) = cli(*shlex.split(words), status=2).stderr.splitlines()
    assert said in line


def test_help_loads_no_library():
    done = run(sys.executable, "-X", "importtime", "-m", "uncertain_age", "predict", "--help")
    assert "--max-sigma" in done.stdout
    assert not [name for name in ("numpy", "yaml", "filelock", "tqdm") if name in done.stderr]


def test_tables_are_read_and_written_as_text(folder, age):
    table = folder / "in/deep/list.csv"
    table.write_text(
        "My calls\n\nPath;Speaker\n=old; é.FLAC;x\n".replace("=old; é.FLAC", '"=old; é.FLAC"')
        + "nope.wav;y\n"
    )
    done = cli("predict", "--format", "tsv", table, status=1)
    old, missing = csv.DictReader(io.StringIO(done.stdout), delimiter="\t")
    assert (old["id"], float(old["age"]), old["speaker"]) == ("'=old; é.FLAC", age(OLD), "x")
    assert (missing["status"], missing["age"]) == ("error", "")
    assert "list.csv:5: no such audio file" in done.stderr


def test_a_speakers_recordings_are_pooled(folder):
    (folder / "t.tsv").write_text("path\tspeaker\nin/young.wav\ta\nin/deep/=old; é.FLAC\ta\n")
    apart = list(predict(folder / "t.tsv").values())
    (pooled,) = predict("--pool", "speaker", folder / "t.tsv").values()
    assert pooled["speech_seconds"] == pytest.approx(sum(row["speech_seconds"] for row in apart))
    assert min(row["age"] for row in apart) < pooled["age"] < max(row["age"] for row in apart)
    assert predict("--speaker", "me", folder / "in")["me"]["age"] == pooled["age"]


def test_turns_and_segments_give_an_age_each(folder, age):
    middle, end = len(YOUNG) / RATE, (len(YOUNG) + len(OLD)) / RATE
    lines = [
        f"SPEAKER both 1 {t} {d} <NA> <NA> {who}\n"
        for t, d, who in ((0, middle, "a"), (middle, end - middle, "b"))
    ]
    (folder / "who.rttm").write_text("".join(lines))
    rows = predict("--rttm", folder / "who.rttm", "--plot", folder / "p.svg", folder / "both.wav")
    assert {key: row["age"] for key, row in rows.items()} == {
        "both-a": age(YOUNG),
        "both-b": age(OLD),
    }
    assert "both-b" in (folder / "p.svg").read_text()
    data = write_files(
        folder / "data",
        wav_scp=f"r cat {folder}/both.wav |\n",
        segments=f"a1 r 0 2\na2 r 2 {middle}\nb1 r {middle} -1\nc1 r 99 100\n",
        utt2spk="a1 a\na2 a\nb1 b\nc1 c\n",
    )
    rows = predict(data, status=1)
    assert {key: row["age"] for key, row in rows.items()} == {
        "r-a": age(YOUNG),
        "b1": age(OLD),
        "c1": None,
    }
    assert rows["b1"]["path"] is None
    assert list(predict("--pool", "none", data, status=1)) == ["a1", "a2", "b1", "c1"]


def test_a_call_gives_an_age_for_each_channel(tmp_path, age):
    left, right = np.concatenate([YOUNG, 0 * OLD]), np.concatenate([0 * YOUNG, OLD])
    write_audio(tmp_path / "call.wav", np.c_[left, right])
    rows = predict("call.wav", cwd=tmp_path)
    assert [(key, row["channel"], row["age"]) for key, row in rows.items()] == [
        ("call.wav-1", 1, age(left)),
        ("call.wav-2", 2, age(right)),
    ]


def test_a_lhotse_manifest(folder, age):
    data = write_files(folder / "data", wav_scp=f"u {folder}/in/young.wav\n", utt2spk="u s\n")
    cli("to-lhotse", data, folder / "manifests")
    (row,) = predict(*(folder / "manifests").glob("[rs]*.jsonl.gz")).values()
    assert row["age"] == age(YOUNG)


def test_audio_files_need_no_heavy_library(folder):
    (folder / "t.csv").write_text("path\nboth.wav\n")
    inputs = folder / "in", folder / "t.csv"
    done = run(sys.executable, "-X", "importtime", "-m", "uncertain_age", "predict", *inputs)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "numpy" in imported
    assert not imported & {"kaldiio", "torch", "numba", "lhotse", "matplotlib"}
    assert "90% interval" in done.stdout


def test_a_damaged_model_gets_one_line(folder):
    write_files(folder / "m", **{"model.json": '{"format_version": 1}'})
    said = cli("predict", "--model", folder / "m", folder / "both.wav", status=1).stderr
    assert said.count("\n") == 1
    assert "model.json: damaged" in said
