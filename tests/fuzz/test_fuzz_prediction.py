"""Whatever `predict` is given, it answers soundly or raises InputError."""

import csv
import json
import shutil
from contextlib import suppress
from functools import reduce
from operator import getitem

import numpy as np
import pytest
from encoders import VOICE, with_ffmpeg, with_sndfile
from hypothesis import given
from hypothesis import strategies as st
from support import RATE, ROOT, speech

import uncertain_age
from uncertain_age.age.forecast import Forecast, prior_tilt
from uncertain_age.age.turns import read_rttm
from uncertain_age.audio.decode import decode
from uncertain_age.cli.parser import build_parser
from uncertain_age.errors import InputError, UsageError
from uncertain_age.report.results import FORMATS

SHORT, TALK = VOICE[4000:6000], speech(1.5, 1)
PARSER = build_parser()
FILES = [
    *(with_sndfile(kind, "PCM_16", SHORT) for kind in ("WAV", "NIST", "FLAC", "AIFF", "RF64")),
    *(with_sndfile("WAV", subtype, SHORT) for subtype in ("FLOAT", "IMA_ADPCM")),
    with_sndfile("NIST", "ULAW", SHORT).replace(b"-s4 ulaw", b"-s27 ulaw,embedded-shorten-v2.00"),
    with_sndfile("OGG", "OPUS", SHORT),
    with_ffmpeg("mp3", "libmp3lame", SHORT),
    with_ffmpeg("ipod", "aac", SHORT),
    with_ffmpeg("webm", "libopus", SHORT),
]
NUMBERS = st.sampled_from(["0", "1", "17", "120", "121", "-1", "0,5", "1e308", "nan", "9" * 400])


def sentences(*words):
    return st.lists(st.sampled_from(words) | NUMBERS | st.text(max_size=3), max_size=12)


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@given(st.sampled_from(FILES), st.data())
def test_audio(original, data):
    damaged = bytearray(original)
    places = st.integers(0, 200) | st.integers(-1000, len(original) - 1)
    patches = st.binary(min_size=1, max_size=4) | st.sampled_from([b"\xff" * 4, bytes(4), b"-9"])
    for at, patch in data.draw(st.lists(st.tuples(places, patches), max_size=4)):
        damaged[at : at + len(patch)] = patch
    try:
        audio = decode(bytes(damaged[: data.draw(st.none() | places)]), "x")
    except InputError as error:
        said = str(error)
    else:
        said = "x: sound" if np.isfinite(audio.samples).all() and audio.seconds > 0 else ""
    assert said.startswith("x: ")
    assert "\n" not in said


@given(st.lists(sentences("rec", "<NA>", "A", "²").map(lambda w: " ".join(["SPEAKER", *w]))))
def test_rttm(tmp_path, lines):
    (tmp_path / "r").write_text("\n".join(lines))
    with suppress(InputError):
        for turns in read_rttm(tmp_path / "r").values():
            assert all(0 <= a <= b < np.inf for spans in turns.values() for a, b in spans)


@given(
    sentences("-", ":", ",", "13-17", "–").map("".join)
    | st.lists(st.tuples(NUMBERS, NUMBERS, NUMBERS).map(lambda n: "{}-{}:{}".format(*n))).map(
        ";".join
    )
)
def test_priors(text):
    with suppress(UsageError):
        age, sigma = Forecast(30, 5, tilt=prior_tilt(text, [1 / 120] * 120)).estimate()
        assert 0 <= age <= 120
        assert 0 < sigma < 120


@given(
    st.sampled_from(["predict", "train", "monitor score", "monitor", "features", ""]),
    sentences("--level", "--nj", "--under", "--format", "--one_speaker=true", "--", "--levl", "x"),
)
def test_options(command, words):
    with suppress(UsageError, SystemExit):  # the latter after -h
        args = PARSER.parse_args([*command.split(), *words])
        assert args.handler
        assert 0 < getattr(args, "level", 0.5) < 1


@given(st.text(st.characters() | st.sampled_from('=+-@\t\n"\udcff ')))
def test_any_id_is_one_cell_and_no_formula(name):
    _, line = FORMATS["tsv"]([{"id": name, "age": 3.0}])
    ((cell, age),) = csv.reader(line.encode().decode().splitlines(), delimiter="\t")
    assert age == "3.0"
    assert not cell.lstrip().startswith(("=", "+", "-", "@"))
    assert name.strip() in cell or not name.isprintable()


def places_in(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 1)):
            yield from places_in(value[key], (*path, key))


@pytest.mark.parametrize("fixture", ["model_format_1", "ensemble_format_1"])
@given(st.data())
def test_model_descriptions_without_a_checksum(tmp_path, fixture, data):
    folder = shutil.copytree(ROOT / "tests/recipe" / fixture, tmp_path / "m", dirs_exist_ok=True)
    description = json.loads((folder / "model.json").read_text())
    *parents, key = data.draw(st.sampled_from([p for p in places_in(description) if p]))
    value = data.draw(st.sampled_from([..., None, "x", [], {}, [1], 0, -1, 0.5, np.nan]))
    parent = reduce(getitem, parents, description)
    parent[key] = value
    if value is ...:
        del parent[key]
    (folder / "model.json").write_text(json.dumps(description))
    with suppress(InputError):
        result = uncertain_age.load_model(folder).predict((TALK, RATE), level=0.5)
        assert 0 <= result.lower <= result.age <= result.upper <= 120
        assert result.sigma > 0
