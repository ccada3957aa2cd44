import pickle
import struct

import kaldiio
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from support import lines, needs_kaldi, run

from uncertain_age.errors import InputError, UsageError
from uncertain_age.kaldi.archives import Location, open_writer, read_array
from uncertain_age.kaldi.streams import read_input

MATRIX = np.random.default_rng(0).normal(size=(20, 4)).astype(np.float32)


def read(text, *rows):
    return read_array(Location.parse(str(text)), *rows)


def written(folder, array=MATRIX, flags="ark,scp"):
    with open_writer(f"{flags}:{folder}/a.ark,{folder}/a.scp") as write:
        write("first", array[:1])
        write("clé", array)
    return lines(folder / "a.scp")["clé"]


@given(
    arrays(np.float32, array_shapes(max_dims=2), elements=st.floats(-1e6, 1e6, width=32)),
    st.sampled_from(["ark,scp", "ark,t,scp"]),
)
def test_what_is_written_reads_back(tmp_path, array, flags):
    back = read(written(tmp_path, array, flags))
    np.testing.assert_array_equal(back, array, strict=True)
    assert back.flags.writeable
    assert back.flags.c_contiguous


def test_the_bytes_are_kaldis_whatever_the_dtype(tmp_path):
    with open_writer(f"ark:{tmp_path}/a") as write:
        write("u", np.array([[1, 2]], np.int64))
    assert (tmp_path / "a").read_bytes() == b"u \0BFM " + struct.pack("<bibi2f", 4, 1, 4, 2, 1, 2)


@pytest.mark.parametrize(("method", "error"), [(2, 0.03), (3, 1e-4), (5, 0.02)])
def test_compressed_matrices(tmp_path, method, error):
    kaldiio.save_ark(str(tmp_path / "c"), {"u": MATRIX}, compression_method=method)
    np.testing.assert_allclose(read(f"{tmp_path}/c:2[2:9]", 1, 4), MATRIX[3:6], atol=error)
    whole = kaldiio.load_mat(f"{tmp_path}/c:2")
    for start, stop in (0, 20), (0, 1), (7, 19), (19, 25), (20, 20):
        np.testing.assert_array_equal(read(f"{tmp_path}/c:2", start, stop), whole[start:stop])


@pytest.mark.parametrize("suffix", ["[3]", "[,1:2]", "[]", "[18:23]", "[4:2]", "[0:1,0:4]"])
def test_ranges_that_kaldi_rejects(tmp_path, suffix):
    with pytest.raises((InputError, ValueError), match="range"):
        read(written(tmp_path) + suffix)


@pytest.mark.parametrize("text", ["[ 0 0.5 1 ]", "[ 1e-05 0.5 1 ]"])
def test_text_that_begins_like_integers(tmp_path, text):
    (tmp_path / "t").write_text(f"u {text}")
    np.testing.assert_allclose(read(f"{tmp_path}/t:2"), [float(x) for x in text.split()[1:-1]])


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_an_archive_never_unpickles(tmp_path):
    (tmp_path / "p").write_bytes(b"u PKL" + pickle.dumps(Trap(tmp_path / "sprung")))
    with pytest.raises(InputError, match="pickled"):
        read(f"{tmp_path}/p:2")
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("array", [MATRIX, MATRIX[:, 0]])
@pytest.mark.parametrize("flags", ["ark,scp", "ark,t,scp"])
def test_every_truncation_is_an_error(tmp_path, array, flags):
    location = written(tmp_path, array, flags)
    data = (tmp_path / "a.ark").read_bytes().rstrip(b"\n")
    for length in range(0, len(data), 3):
        (tmp_path / "a.ark").write_bytes(data[:length])
        with pytest.raises(InputError):
            read(location)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        (b"\0BFM " + struct.pack("<bibi", 4, 2**31 - 1, 4, 2**31 - 1), "cannot hold"),
        (b"\0BFV " + struct.pack("<bi", 4, -1), "damaged"),
        (b"\0BFV " + struct.pack("<bif", 4, 1, np.nan), "NaN"),
        (b"\0B" + struct.pack("<bibi", 4, 1, 4, 7), "alignment"),
        (b"\0BFM " + struct.pack("<bibi", 4, 2**31 - 1, 4, 0), "damaged"),
        (b"\0BFV " + struct.pack("<bif", 8, 1, 0), "holds no shape"),
        (b"\0BDV " + struct.pack("<bid", 4, 1, 1e300), "infinite"),
        (b"\0BCM3 " + struct.pack("<ffiiB", 0, np.inf, 1, 1, 0), "NaN"),
        (b"[ 1 1 ] [ 2 1 ]\n", "bracket is out of place"),
        (b"[\n 1 2\nnext [\n 3 4 ]\n", "bracket is out of place"),
    ],
)
def test_other_entries_are_explained(tmp_path, entry, cause):
    (tmp_path / "e").write_bytes(entry)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "e")


@pytest.mark.parametrize("pipe", ["false |", "false | cat |", "echo half; exit 3 |"])
def test_a_failed_input_pipe_is_an_error(pipe):
    with pytest.raises(InputError, match="failed with status"):
        read_input(pipe)


@pytest.mark.parametrize("text", ["touch sprung|:2", f"a.ark:{2**64}", ":2"])
def test_what_is_no_place_in_an_archive(text):
    with pytest.raises(ValueError, match="offset"):
        Location.parse(text)


def write_one(wspecifier, key="u"):
    with open_writer(wspecifier) as write:
        write(key, np.zeros((9999, 20)))


@pytest.mark.parametrize("pipe", ["| cat >/dev/null; false", "| true", "| false | cat"])
def test_a_failed_output_pipe_is_an_error(pipe):
    with pytest.raises(InputError, match="failed"):
        write_one(f"ark:{pipe}")


def test_a_key_with_a_space_writes_nothing(tmp_path):
    with pytest.raises(InputError, match="white space"):
        write_one(f"ark,scp:{tmp_path}/a,{tmp_path}/b", "two words")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "bad",
    ["a.ark", "scp:a", "ark,scp:a", "ark,scp:-,b", "ark,x:a", "ark:", "ark,scp:a,./a", "ark:cat |"],
)
def test_wrong_specifiers(bad):
    with pytest.raises(UsageError):
        write_one(bad)


@needs_kaldi
@pytest.mark.parametrize("flags", ["ark,scp", "ark,t,scp"])
@pytest.mark.parametrize("compress", ["true", "false"])
def test_archives_pass_through_kaldi(tmp_path, flags, compress):
    written(tmp_path, flags=flags)
    target = f"{flags}:{tmp_path}/k.ark,{tmp_path}/k.scp"
    run("copy-feats", f"--compress={compress}", f"scp:{tmp_path}/a.scp", target)
    np.testing.assert_allclose(read(lines(tmp_path / "k.scp")["clé"]), MATRIX, atol=0.03)
