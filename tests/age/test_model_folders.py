"""Damaged model folders, and calibrations that are cut short."""

import errno
import shutil

import numpy as np
import pytest
from in_process import step
from support import ROOT, speech, write_audio

import uncertain_age
from uncertain_age.errors import InputError
from uncertain_age.storage import bundle
from uncertain_age.storage.bundle import DESCRIPTION, WEIGHTS, read_weights, save_bundle


@pytest.fixture(scope="module")
def calibrated(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("calibrated"), ["path,speaker,age"]
    for n in range(12):
        rows.append(f"{write_audio(folder / f'{n}.wav', speech(2, n, 9 + 5 * n))},s{n},{9 + 5 * n}")
    (folder / "t.csv").write_text("\n".join(rows))
    step("calibrate", "--nj", 1, folder / "t.csv", folder / "model")
    return folder / "model"


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        (DESCRIPTION, lambda data: None, "not a finished model folder"),
        (DESCRIPTION, lambda data: data[:999], r"model.json:\d+: damaged JSON"),
        (DESCRIPTION, lambda data: b"[]", "format version None"),
        (DESCRIPTION, lambda data: data.replace(b'ion": 1,', b'ion": 9,'), "format version 9"),
        (DESCRIPTION, lambda data: data.replace(b"0.03", b"0.93", 1), "damaged or edited"),
        (WEIGHTS, lambda data: None, "missing"),
        (WEIGHTS, lambda data: data[:-2], "not the file"),
        (WEIGHTS, lambda data: data[:-2] + b"xx", "not the file"),
    ],
)
def test_damage_is_named_in_one_line(calibrated, tmp_path, name, damage, cause):
    path = shutil.copytree(calibrated, tmp_path / "m") / name
    data = damage(path.read_bytes())
    path.unlink() if data is None else path.write_bytes(data)
    with pytest.raises(InputError, match=cause) as caught:
        uncertain_age.load_model(path.parent)
    assert str(path.parent) in str(caught.value)
    assert "\n" not in str(caught.value)


def test_a_monitor_is_not_taken_for_an_age_model():
    with pytest.raises(InputError, match="not an age model"):
        uncertain_age.load_model(ROOT / "tests/monitor/monitor_format_1")


def test_a_killed_calibration_is_run_again_but_a_finished_one_is_kept(calibrated, tmp_path):
    words = "calibrate", "--nj", 1, calibrated.parent / "t.csv", tmp_path
    shutil.copy(calibrated / WEIGHTS, tmp_path)
    step(*words)
    assert (tmp_path / DESCRIPTION).read_text() == (calibrated / DESCRIPTION).read_text()
    assert "is not empty" in step(*words, status=2)


def test_a_full_disk_costs_no_earlier_model(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    save_bundle(tmp_path, {}, {"w": np.ones(2)})
    monkeypatch.setattr(bundle, "write_bytes", full)
    with pytest.raises(OSError, match="No space"):
        save_bundle(tmp_path, {}, {"w": np.zeros(2)})
    assert read_weights(tmp_path)["w"].tolist() == [1, 1]
