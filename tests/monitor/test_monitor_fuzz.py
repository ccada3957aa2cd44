"""Any input gives a sound answer or one line: never another exception, a warning or a NaN."""

import json
import shutil
from contextlib import contextmanager
from pathlib import Path

import made_posteriors as made
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from uncertain_age import monitor
from uncertain_age.errors import InputError
from uncertain_age.kaldi.readers import Sparse
from uncertain_age.monitor import inputs
from uncertain_age.monitor.posteriors import Format

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

FORMAT_1 = Path(__file__).parent / "monitor_format_1"
STORED = monitor.load(FORMAT_1)
POSTERIORS, LABELS, HIDDEN, TRUTHS = made.corpus(0, 10, (3, 7), phones=4)
WORDS = st.sampled_from(
    ["0", "1", "2", "0.5", "0,5", "85", "-1", "1e999", "nan", "5 %", "sil", '"a"', "٣", "9" * 5000]
) | st.text(max_size=4)
TABLES = st.lists(
    st.tuples(WORDS, st.sampled_from(" \t,;"), WORDS, st.sampled_from(["\n", "\r\n", "\r"])),
    max_size=5,
).map(lambda rows: "".join(map("".join, rows)).encode()) | st.binary(max_size=20)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=4,
)


@contextmanager
def refused_in_one_line(start=""):
    try:
        yield
    except InputError as error:
        assert str(error).startswith(str(start))  # noqa: PT017
        assert "\n" not in str(error)  # noqa: PT017


def assert_sound(score):
    json.dumps(score.as_row(), allow_nan=False)
    assert score.lower is None or 0 <= score.lower <= score.predicted_accuracy <= score.upper <= 1


@st.composite
def outputs(draw):
    """Posteriors, their logarithms or logits, cut, stretched or spoilt in one value."""
    values = draw(st.sampled_from([POSTERIORS[0], np.log(POSTERIORS[0]), HIDDEN[0]]))
    values = values[draw(st.slices(len(values)))].repeat(draw(st.sampled_from([1, 9])), axis=0)
    values = values.astype(kind := draw(st.sampled_from(["f2", "f4", ">f4", "f8"])))
    if values.size and draw(st.booleans()):
        values.flat[draw(st.integers(0, values.size - 1))] = draw(arrays.from_dtype(np.dtype(kind)))
    return values.T if draw(st.integers(0, 9)) == 9 else values


@st.composite
def sparse(draw):
    pair = st.tuples(st.integers(-1, 13) | st.just(2**31 - 1), st.floats(0.5, 1) | st.floats())
    frames = draw(st.lists(st.lists(pair, max_size=2), max_size=4))
    ids, weights = np.reshape([pair for frame in frames for pair in frame], (-1, 2)).T
    return Sparse(np.array(list(map(len, frames)), int), ids.astype(int), weights)


ANY = outputs() | sparse() | arrays.arrays(arrays.scalar_dtypes(), arrays.array_shapes(min_dims=0))


@given(TABLES, st.booleans())
def test_fuzz_accuracies(tmp_path, data, errors):
    (path := tmp_path / "t").write_bytes(data)
    with refused_in_one_line(path):
        assert all(0 <= value <= 1 for value in inputs.read_accuracies(path, errors).values())


@given(
    TABLES
    | st.lists(WORDS).map(lambda words: "".join(map("{} {}\n".format, range(9), words)).encode()),
    WORDS,
)
def test_fuzz_class_maps_and_silence(tmp_path, data, silence):
    (path := tmp_path / "t").write_bytes(data)
    names = {}
    with refused_in_one_line(path):
        class_map, names = inputs.read_class_map(path)
        even = np.full((1, len(class_map)), 1 / len(class_map))
        assert Format(class_map=class_map).probabilities(even).sum() == pytest.approx(1, abs=1e-3)
    with refused_in_one_line("--silence"):
        assert all(n >= 0 for n in inputs.parse_silence(silence, names))


@given(ANY, st.booleans(), st.floats(0.001, 0.2))
def test_fuzz_measures(values, softmax, shift):
    with refused_in_one_line():
        found = monitor.measure(values, shift, softmax=softmax)
        json.dumps(found, allow_nan=False)
        assert 0 < found["confidence"] <= 1.16


@given(ANY, st.floats(0.3, 9) | st.floats(max_value=0) | st.just(np.inf), st.floats(0.3, 1))
def test_fuzz_scores(values, seconds, level):
    with refused_in_one_line():
        pool = monitor.Pooled(STORED, level)
        for *_, score in STORED.windows(values, seconds, level=level):
            assert_sound(score)
            pool.add(score)
        assert_sound(pool.score())


@given(st.sampled_from(["posteriors", "alignments", "hidden"]), ANY, st.integers(0, 9))
def test_fuzz_fitting(name, odd, place):
    given = {"posteriors": [*POSTERIORS], "alignments": [*LABELS], "hidden": [*HIDDEN]}
    given[name][place] = odd
    with refused_in_one_line():
        assert_sound(monitor.fit(**given).score(POSTERIORS[0], HIDDEN[0]))


@given(st.data(), JSON, st.booleans())
def test_fuzz_descriptions(tmp_path, data, value, remove):
    description = json.loads((FORMAT_1 / "model.json").read_text())
    description["fitted_on"]["precisions"] = ["full"]
    parts = st.sampled_from([description, description["posteriors"], description["fitted_on"]])
    key = data.draw(st.sampled_from(sorted(part := data.draw(parts))))
    part.pop(key) if remove else part.update({key: value})
    shutil.copy(FORMAT_1 / "model.safetensors", tmp_path)
    (tmp_path / "model.json").write_text(json.dumps(description))
    loaded = None
    with refused_in_one_line(tmp_path):
        loaded = monitor.load(tmp_path)
    with refused_in_one_line():
        if loaded:
            found, expected = (own.score(POSTERIORS[0]) for own in (loaded, STORED))
            assert found.predicted_accuracy == expected.predicted_accuracy
