import contextlib
import gzip
import io
import struct
from pathlib import Path

import kaldiio
import numpy as np
import pytest
from damage import BINARY, damaged, result_or_refusal
from hypothesis import given
from hypothesis import strategies as st

from uncertain_age.kaldi.archives import Location, count_rows, open_writer, read_array
from uncertain_age.kaldi.readers import Sparse, parse_integers, parse_matrix, read_entries
from uncertain_age.monitor.posteriors import Format

pytestmark = pytest.mark.usefixtures("confined")

MATRIX = np.random.default_rng(0).dirichlet([1] * 3, 4).astype(np.float32)


def archive(array, **options):
    kaldiio.save_ark(stream := io.BytesIO(), {"a": array, "b": array}, **options)
    return stream.getvalue()


ARRAYS = [
    *(archive(array) for array in (MATRIX, MATRIX[0], MATRIX.astype(float))),
    *(archive(MATRIX, compression_method=method) for method in (2, 3, 5)),
    b"a [\n 1 0\n 0.5 0.5 ]\nb [ 1 0 ]\n",
]
OTHERS = [
    archive(np.array([7, 7, 9], np.int32)),
    b"a 7 7 9\nb 1\n",
    b"a \0B" + struct.pack("<BiBiBiBf", 4, 1, 4, 1, 4, 3, 4, 1),
    b"a [ 3 0.75 5 0.25 ] [ 1 1 ]\nb [ 2 1 ]\n",
]


@given(damaged(ARRAYS + OTHERS, BINARY), st.booleans())
def test_an_archive_in_order(data, skip_first):
    Path("x.ark").write_bytes(data)
    with result_or_refusal("x.ark"):
        for _, ids in read_entries("ark:x.ark", parse_integers):
            assert ids.ndim == 1
            assert len(ids) < len(data)
    with result_or_refusal():
        for _, raw in read_entries("ark:x.ark", parse_matrix, lambda n, _: n >= skip_first):
            assert (raw.counts if isinstance(raw, Sparse) else raw).size < len(data)
            assert np.isfinite(Format(columns=6).probabilities(raw)).all()


@given(damaged([gzip.compress(ARRAYS[0], mtime=0)], BINARY))
def test_a_zipped_archive_is_right_or_refused(data):
    Path("x.gz").write_bytes(data)
    with result_or_refusal("x.gz"):
        found = dict(read_entries("ark:x.gz", parse_matrix))
        assert not data or np.array_equal(found["b"], MATRIX)


@given(damaged(ARRAYS, BINARY), st.sampled_from(["", "[1:2]", "[:,0:1]"]), st.integers(0, 5))
def test_an_entry_by_its_offset(data, ranges, start):
    Path("x.ark").write_bytes(data)
    with result_or_refusal("x.ark"):
        location = Location.parse(f"x.ark:2{ranges}")
        array = read_array(location, start)
        assert array.dtype == np.float32
        assert np.isfinite(array).all()
        assert array.ndim == 1 or len(array) == max(count_rows(location) - start, 0)


@given(damaged([b"a x.ark:2\nb x.ark:2[1:2]\n", b"a x.ark:2[0:3,1:2]\n", b"a cat x.ark |[0:1]\n"]))
def test_an_scp_file_gives_parts_of_the_matrix(data):
    Path("x.ark").write_bytes(ARRAYS[0])
    Path("x.scp").write_bytes(data)
    with result_or_refusal(), contextlib.suppress(OSError):
        for _, array in read_entries("scp:x.scp", parse_matrix):
            assert isinstance(array, Sparse) or np.isin(array, MATRIX).all()


SPECIFIERS = st.lists(st.sampled_from([*",,::| ts[]é\n2", "ark", "scp", "a", "b", "ark,scp:"]))


@given(st.sampled_from(["", "ark:", "ark,scp:", "ark,t,scp:a,"]), SPECIFIERS.map("".join))
def test_what_a_specifier_writes_can_be_read_back(head, rest):
    for old in Path().iterdir():
        old.unlink()
    with result_or_refusal(lines=1 + rest.count("\n")):
        with open_writer(head + rest) as write:
            write("u", MATRIX)
        written = [path for path in Path().iterdir() if b"u " in path.read_bytes()]
        for scp in (path for path in written if path.read_bytes().endswith(b":2\n")):
            found = read_array(Location.parse(scp.read_text()[2:].strip()))
            np.testing.assert_allclose(found, MATRIX)
