import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from uncertain_age.age.inputs import list_requests
from uncertain_age.age.turns import with_turns
from uncertain_age.errors import InputError

TURNS = st.lists(
    st.tuples(st.sampled_from("abc"), st.integers(0, 40), st.integers(1, 9)), min_size=1
)


def parts(tmp_path, text, names=("call.wav",)):
    (tmp_path / "who.rttm").write_text(text)
    return list(with_turns(list(list_requests(names, True)), tmp_path / "who.rttm"))


@given(TURNS)
def test_a_speaker_keeps_the_seconds_in_which_nobody_else_speaks(tmp_path, turns):
    text = "".join(
        f"SPEAKER call 1 {at} {size} <NA> <NA> {who} <NA> <NA>\n" for who, at, size in turns
    )
    speaking = {who: np.zeros(50, int) for who, _, _ in turns}
    for who, at, size in turns:
        speaking[who][at : at + size] = 1
    (request,) = parts(tmp_path, text)
    for who, part in zip(sorted(speaking), request.parts, strict=True):
        kept = [t for start, stop in part.spans for t in range(int(start), int(stop))]
        assert kept == np.flatnonzero(speaking[who] & (sum(speaking.values()) == 1)).tolist()
        assert (part.id, part.channel) == (f"call-{who}", None)


def test_channels_count_only_where_they_differ(tmp_path):
    text = ";; note\r\n\r\nSPEAKER\tcall 1 0,5 4 <NA> <NA> x\r\nspeaker call 2 1 4 <NA> <NA> y\r\n"
    found = [(p.channel, p.spans) for p in parts(tmp_path, text)[0].parts]
    assert found == [(0, ((0.5, 4.5),)), (1, ((1, 5),))]


@pytest.mark.parametrize(
    "line",
    [
        "call 1 0 -1 <NA> <NA> x",
        "call 1 nan 1 <NA> <NA> x",
        "call 1 1e308 1e308 <NA> <NA> x",
        "call 1 0 1",
        "call 1 0 1 <NA> <NA> caller two <NA> <NA>",
    ],
)
def test_a_bad_line_is_named(tmp_path, line):
    with pytest.raises(InputError, match=r"who\.rttm:2: expected"):
        parts(tmp_path, f"\nSPEAKER {line}\n")


def test_a_recording_is_matched_once_or_reported(tmp_path):
    text = "SPEAKER call 1 0 1 <NA> <NA> x\n"
    assert "no recording called other" in parts(tmp_path, text, ["other.wav"])[0].error
    with pytest.raises(InputError, match="could be"):
        parts(tmp_path, text, ["a/call.wav", "b/call.wav"])
