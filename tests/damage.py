"""Fuzzing: valid files with a few changes, and what a parser may answer to them."""

import contextlib
import re
import struct
import warnings

from hypothesis import strategies as st

from uncertain_age.errors import InputError

_WORDS = [
    *"\n\r\t \0\x0c\x85\xa0\u2028\ufeff\u0301,;|:\"'[]#=-./\\é²٣",
    *("", "0", "-1", "1", "2", "nan", "inf", "1e308", "1e-320", "1_0", "9" * 20, "9" * 5000),
    "x" * 300,
]
TEXT = [word.encode() for word in _WORDS] + [b"\xff"]
BINARY = TEXT + [struct.pack("<i", n) for n in (0, 1, -1, 2**14, 2**28, 2**31 - 1)]
BINARY += [struct.pack("<f", x) for x in (float("nan"), 3e38)] + [b"\0B", b"\4", b"CM2 ", b"DV "]


@st.composite
def damaged(draw, samples, pieces=TEXT):
    data = draw(st.sampled_from(samples))
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(data)))
        piece = draw(st.sampled_from(pieces) | st.binary(max_size=2))
        change = draw(st.sampled_from(["insert", "overwrite", "field", "field", "repeat", "cut"]))
        if change == "field" and (fields := list(re.finditer(rb"[\w.]+", data))):
            field = draw(st.sampled_from(fields))
            data = data[: field.start()] + piece + data[field.end() :]
        elif change == "repeat":
            data = data[:start] + data[draw(st.integers(0, start)) :]
        elif change == "cut":
            data = data[:start]
        else:
            data = data[:start] + piece + data[start + len(piece) * (change == "overwrite") :]
    return data


@contextlib.contextmanager
def result_or_refusal(*names, lines=1):
    """A refusal is one line that names one of these files. Nothing else is raised, or printed."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        try:
            yield
        except InputError as error:
            said = str(error)
        else:
            return
    assert said.count("\n") < lines, said
    assert not names or any(str(name) in said for name in names), said
