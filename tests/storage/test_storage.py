import os
import stat

import numpy as np
import pytest

from uncertain_age.errors import InputError
from uncertain_age.storage.bundle import read_description, read_weights, save_bundle
from uncertain_age.storage.files import atomic_write, read_text, write_text
from uncertain_age.storage.stamps import Stamp


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing(tmp_path):
    write_text(tmp_path / "a", "old")

    def fail():
        with atomic_write(tmp_path / "a") as stream:
            stream.write(b"new")
            raise OSError(28, "No space left on device")

    with pytest.raises(OSError, match=str(tmp_path / "a")):
        fail()
    assert {p.name: p.read_text() for p in tmp_path.iterdir()} == {"a": "old"}


def test_a_fifo_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    reader = os.open(tmp_path / "fifo", os.O_RDONLY | os.O_NONBLOCK)
    write_text(tmp_path / "fifo", "through")
    assert os.read(reader, 99) == b"through"
    assert stat.S_ISFIFO((tmp_path / "fifo").stat().st_mode)


def test_other_encodings_are_refused_with_the_line(tmp_path):
    (tmp_path / "t").write_bytes("a\nJosé\n".encode("latin-1"))
    with pytest.raises(InputError, match="t:2: not UTF-8"):
        read_text(tmp_path / "t")


def test_a_stamp_needs_the_same_inputs_and_its_outputs(tmp_path):
    write_text(tmp_path / "out", "x")
    Stamp(tmp_path, "s", "one").write([tmp_path / "out"])
    assert Stamp(tmp_path, "s", "one").is_current()
    assert not Stamp(tmp_path, "s", "two").is_current()
    (tmp_path / "out").unlink()
    assert not Stamp(tmp_path, "s", "one").is_current()


def test_a_bundle_notices_other_weights_and_later_formats(tmp_path):
    save_bundle(tmp_path, {"name": "x"}, {"w": np.arange(3.0)})
    assert read_weights(tmp_path)["w"].tolist() == [0, 1, 2]
    weights = tmp_path / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1] + b"\1")
    with pytest.raises(InputError, match="not the file"):
        read_weights(tmp_path)
    write_text(tmp_path / "model.json", '{"format_version": 2}')
    with pytest.raises(InputError, match="format version 2"):
        read_description(tmp_path)
