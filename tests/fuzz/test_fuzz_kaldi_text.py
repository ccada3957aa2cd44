import dataclasses
import math
import shlex
from pathlib import Path

import numpy as np
import pytest
from damage import damaged, result_or_refusal
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, speech

from uncertain_age.features.extractor import Extractor
from uncertain_age.features.options import PART_NAMES, FeatureOptions
from uncertain_age.kaldi import ctm
from uncertain_age.kaldi.datadir import _as_tables, read_data_dir
from uncertain_age.kaldi.labels import Age
from uncertain_age.kaldi.sources import Source
from uncertain_age.kaldi.tables import encode_table, parse_table

pytestmark = pytest.mark.usefixtures("confined")

DIRECTORY = {
    "utt2spk": b"a-1 a\nb-1 b\n",
    "wav.scp": b"r uncertain-age wav --channel 2 '/a b.sph' |\nq w.ark:12\n",
    "segments": b"a-1 r 0.5 1.25\nb-1 q 0 -1 1\n",
    "utt2age": b"a-1 24.5\n",
    "utt2age_range": b"a-1 20-29\n",
    "spk2age": b"a 30\nb 40\n",
    "spk2gender": b"a m\nb f\n",
    "utt2dur": b"a-1 0.75\nb-1 2\n",
    "utt2room": b"a-1 big hall\n",
    "text": b"a-1 one two\nb-1\n",
    "feats.scp": b"a-1 f.ark:4[0:9]\nb-1 f.ark:99\n",
}


def write_directory(name, files):
    Path(name).mkdir(exist_ok=True)
    for old in Path(name).iterdir():
        old.unlink()
    for table, data in files.items():
        Path(name, table).write_bytes(data)
    return Path(name)


@given(st.one_of(*(st.tuples(st.just(n), damaged([d])) for n, d in DIRECTORY.items())))
def test_a_data_directory_is_sound_and_can_be_copied(change):
    with result_or_refusal("given/"):
        utterances = read_data_dir(write_directory("given", DIRECTORY | dict([change])))
        for u in utterances:
            assert u.age is None or 0 < u.age.midpoint <= 120
            assert math.isfinite(u.segment.start + u.segment.end + (u.seconds or 0))
            assert not u.source or (u.source.channel(u.segment) or 0) >= 0
            assert not u.source or not any(u.source.state())  # no such files
        tables = {name: encode_table(table) for name, table in _as_tables(utterances).items()}
        copies = read_data_dir(write_directory("copy", tables))
        for u, copy in zip(utterances, copies, strict=True):
            assert (u.id, u.source, u.segment) == (copy.id, copy.source, copy.segment)
            assert str(u.age) == str(copy.age)


@given(st.text("a é'\"$()`|;&<>-:1\\*\n\r\t\x0c\udcff", min_size=1), st.sampled_from([None, 1]))
def test_any_file_name_is_one_word_to_the_shell(name, channel):
    with result_or_refusal():
        written = encode_table({"u": Source.of_file(Path(name), channel).entry})
        ((key, source),) = parse_table(written.decode(), "wav.scp", Source).items()
        assert (key, source.locate()) == ("u", (str(Path(name).absolute()), channel))
        assert shlex.split(source.entry)[-2:] == [str(Path(name).absolute()), "|"]


@given(damaged([b"u 1 0 0.25 sil\nu 1 .25 1e-1 a 0.9\n;; note\nv A 3 1.5 b\n"]))
def test_a_ctm(data):
    Path("x.ctm").write_bytes(data)
    with result_or_refusal("x.ctm"):
        for phones in ctm.read_ctm(Path("x.ctm")).values():
            assert all(0 <= p.start <= p.end < 1e8 for p in phones)
            assert [p.start for p in phones] == sorted(p.start for p in phones)


@given(damaged([b"34", b"34,5", b"20-29", b"6 to 7 years", b"3.45E+01"]))
def test_an_age_label(data):
    if age := Age.parse_if_known(data.decode(errors="replace")):
        assert 0 <= age.low <= age.high <= 120
        assert any(character.isdecimal() for character in data.decode())
        assert math.isclose(Age.parse(str(age)).midpoint, age.midpoint, rel_tol=1e-5, abs_tol=1e-9)


CONF = {part: (ROOT / f"conf/{part}.conf").read_bytes() for part in PART_NAMES}
VOICE = speech(1)[3000:9000]


def assert_finite_features_or_refusal(files):
    paths = {part: write_directory("conf", files) / part for part in files}
    with result_or_refusal():
        options = FeatureOptions.read(paths)
        matrix = Extractor(options)(VOICE, 16000).matrix
        assert matrix.shape[1] == options.dimension
        assert np.isfinite(matrix).all()


@given(st.one_of(*(st.tuples(st.just(n), damaged([d])) for n, d in CONF.items())))
def test_an_option_file(change):
    assert_finite_features_or_refusal(dict([change]))


FLAGS = sorted({name for part in dataclasses.asdict(FeatureOptions()).values() for name in part})
VALUES = [0, 1, -1, 2, 3, 0.5, 1e-30, 1e-3, 10, 99, 100, 399, 1000, 1001, 3999, 44100, 10**6, 1e30]


@given(st.dictionaries(st.sampled_from(FLAGS), st.sampled_from(VALUES), min_size=1, max_size=3))
def test_any_values_of_the_options(values):
    defaults = dataclasses.asdict(FeatureOptions())
    lines = {
        part: "".join(f"\n--{name}={values[name]}" for name in values if name in defaults[part])
        for part in CONF
    }
    assert_finite_features_or_refusal({p: CONF[p] + lines[p].encode() for p in CONF if lines[p]})
