import gzip
import pickle
import struct
import tracemalloc

import made_posteriors as made
import numpy as np
import pytest
from support import needs_kaldi, run

from uncertain_age.errors import InputError
from uncertain_age.kaldi.readers import Lookup, parse_integers, parse_matrix, read_entries
from uncertain_age.monitor.posteriors import Format

MATRICES = list(np.random.default_rng(0).dirichlet([1] * 4, (3, 9)).astype(np.float32))


def integer(value):
    return struct.pack("<Bi", 4, value)


ALIGNMENT = b"a \0B" + b"".join(map(integer, (3, 7, 7, 9)))
PAIRS = [integer(n) + struct.pack("<Bf", 4, w) for n, w in ((3, 0.75), (5, 0.25), (1, 1))]
SPARSE = b"a \0B" + integer(2) + integer(2) + PAIRS[0] + PAIRS[1] + integer(1) + PAIRS[2]
DENSE = b"a \0BFM " + integer(1) + integer(2) + struct.pack("<ff", 0.5, 0.5)


def read(tmp_path, data, parse=parse_matrix):
    (tmp_path / "x.ark").write_bytes(data)
    return dict(read_entries(f"ark:{tmp_path}/x.ark", parse))


@pytest.mark.parametrize(
    "options", [{}, {"text": True}, *({"compression_method": n} for n in (2, 3, 5))]
)
def test_matrices_from_files_pipes_and_lists(tmp_path, options):
    ark = made.write_ark(path := tmp_path / "x.ark", MATRICES, **options)
    (tmp_path / "x.gz").write_bytes(gzip.compress(path.read_bytes()))
    for rspecifier in (
        ark,
        f"ark,s,cs:cat {path} |",
        f"scp:{tmp_path}/x.scp",
        f"ark:{tmp_path}/x.gz",
    ):
        found = dict(read_entries(rspecifier, parse_matrix, lambda n, _: n != 1))
        assert list(found) == ["u000", "u002"]
        assert found["u002"] == pytest.approx(MATRICES[2], abs=0.01)


@pytest.mark.parametrize("data", [SPARSE, b"a [ 3 0.75 5 0.25 ] [ 1 1 ] \r\n"])
def test_sparse_posteriors(tmp_path, data):
    found = Format().probabilities(read(tmp_path, data)["a"])
    assert found == pytest.approx(
        np.array([[0, 0, 0, 0.75, 0, 0.25], [0, 1, 0, 0, 0, 0]]), abs=1e-9
    )


@pytest.mark.parametrize("data", [ALIGNMENT, b"a 7 7 9", b"a  [ 7 7 9 ]\n"])
def test_alignments(tmp_path, data):
    assert read(tmp_path, data, parse_integers)["a"].tolist() == [7, 7, 9]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (DENSE[:-1], "a: truncated"),
        (DENSE + b"b", "after a: truncated"),
        (SPARSE[:-1], "a: truncated"),
        (b"a [\n 0.5 0.5\n", "no closing bracket"),
        (b"a [\n 0.5 0.5\n 1 ]", "rows differ"),
        (b"a [ 0.5 0.5 ]", "a vector"),
        (b"a [ 1 1 ] 2 1 ] [ 3 1 ]", "between the brackets"),
        (b"a \0BFM " + integer(2**30) + integer(2**30), "over the limit"),
        (ALIGNMENT, "an alignment"),
        (b"a 1 2 3\n", "an alignment"),
        (b"a PKL" + pickle.dumps([1]), "nothing pickled"),
        (b"RIFF\x24\x08\0\0WAVE", "not a Kaldi archive"),
    ],
)
def test_damage_is_named(tmp_path, data, cause):
    with pytest.raises(InputError, match=f"x.ark: .*{cause}"):
        read(tmp_path, data)


@pytest.mark.parametrize("source", ["{}", "cat {} |"])
@pytest.mark.parametrize("rows", [2**14, 2**14 + 1])
def test_no_memory_is_taken_for_what_a_header_claims(tmp_path, source, rows):
    (tmp_path / "x").write_bytes(b"a \0BDM " + integer(rows) + integer(2**14) + bytes(99))  # 2 GiB
    tracemalloc.start()
    with pytest.raises(InputError, match="truncated" if rows == 2**14 else "over the limit"):
        list(read_entries(f"ark:{source.format(tmp_path / 'x')}", parse_matrix))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**26


def test_an_entry_of_several_chunks(tmp_path):
    matrix = np.arange(5_000_000, dtype="<f4").reshape(-1, 2)
    data = b"b \0BFM " + integer(len(matrix)) + integer(2) + matrix.tobytes() + DENSE
    found = read(tmp_path, data)
    assert np.array_equal(found["b"], matrix)
    assert found["a"].tolist() == [[0.5, 0.5]]


def test_a_cut_shows_even_in_an_entry_that_is_skipped(tmp_path):
    (tmp_path / "x").write_bytes(DENSE[:-1])
    with pytest.raises(InputError, match="a: truncated"):
        list(read_entries(f"ark:{tmp_path}/x", parse_matrix, lambda *_: False))


@pytest.mark.parametrize(("place", "cause"), [("2[0:1]", "only a matrix"), ("99", "truncated")])
def test_a_list_of_alignments_that_does_not_fit(tmp_path, place, cause):
    (tmp_path / "x").write_bytes(ALIGNMENT)
    (tmp_path / "scp").write_text(f"a {tmp_path}/x:{place}\n")
    with pytest.raises(InputError, match=cause):
        list(read_entries(f"scp:{tmp_path}/scp", parse_integers))


def test_a_failed_command_is_not_a_short_archive(tmp_path):
    made.write_ark(path := tmp_path / "x.ark", MATRICES)
    for command in (f"cat {path}", f"head -c 50 {path}"):
        with pytest.raises(InputError, match=r"status 3: ERROR no model$"):
            list(
                read_entries(
                    f"ark:{command}; printf 'ERROR no model\\ntrace' >&2; exit 3 |", parse_matrix
                )
            )


def test_lookup_takes_any_order_only_from_a_list(tmp_path):
    ark = made.write_ark(tmp_path / "x.ark", MATRICES)
    listed, streamed = Lookup(f"scp:{tmp_path}/x.scp", parse_matrix), Lookup(ark, parse_matrix)
    assert listed["u002"].tolist() == streamed["u002"].tolist() == MATRICES[2].tolist()
    assert listed["u000"].tolist() == MATRICES[0].tolist()
    with pytest.raises(InputError, match="lacks u000, or has it out of order"):
        streamed["u000"]


@needs_kaldi
@pytest.mark.parametrize("form", ["ark", "ark,t"])
def test_what_kaldi_writes(tmp_path, form):
    ark = made.write_ark(tmp_path / "x.ark", MATRICES)
    for command in (f"prob-to-post --min-post=0 {ark}", f"copy-feats --compress {ark}"):
        found = dict(read_entries(f"ark:{command} {form}:- |", parse_matrix))
        assert Format().probabilities(found["u001"]) == pytest.approx(MATRICES[1], abs=0.01)
    (tmp_path / "ali").write_text("a 7 7 9\n")
    run("copy-int-vector", f"ark:{tmp_path}/ali", f"{form},scp:{tmp_path}/a.ark,{tmp_path}/a.scp")
    assert Lookup(f"scp:{tmp_path}/a.scp", parse_integers)["a"].tolist() == [7, 7, 9]
