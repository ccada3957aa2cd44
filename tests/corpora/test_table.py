import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_valid_for_kaldi, write_audio

from uncertain_age.corpora import table
from uncertain_age.corpora.clips import Clip, to_utterances
from uncertain_age.corpora.delimited import read_rows
from uncertain_age.errors import InputError
from uncertain_age.kaldi.datadir import read_data_dir, write_data_dir
from uncertain_age.kaldi.labels import Age

CLEAN = "path,speaker,age,sex\na.wav,007,34.5,f\nsub/b.wav,José Díaz,20-29,m\n"


@pytest.fixture
def read(tmp_path):
    for name in ("a.wav", "sub/a.wav", "sub/b.wav"):
        write_audio(tmp_path / name)

    def read(text):
        (tmp_path / "t.csv").write_bytes(text.encode())
        return to_utterances(table.read(tmp_path / "t.csv"))

    return read


def test_a_clean_table(read, tmp_path):
    a, b = read(CLEAN)
    assert (a.id, a.speaker, a.age, a.slices) == ("007-a", "007", Age(34.5, 34.5), {"sex": "f"})
    assert (b.speaker, b.age) == ("José_Díaz", Age(20, 29))
    assert b.source.entry == str(tmp_path / "sub/b.wav")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace("34.5", "34,5"),
        CLEAN.replace(",", " , "),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n,,,\n\n"),
        "Our study, 2nd wave\n\n" + CLEAN,
        CLEAN + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("age", '"Age\n(years)"'),
        CLEAN.replace("José Díaz", "Jose\u0301\xa0 Díaz\0").replace("20-29", "20 – 29"),
        CLEAN.replace("34.5", "3.45E+01"),
        CLEAN.replace("path,speaker,age,sex", '"Path","SPEAKER"," Age","Gender"'),
        CLEAN.replace(",f\n", ",Female\n").replace("sub/", "sub\\").replace("34.5", "34.5 years"),
        "path,speaker,age,Age min,age-max,sex\na.wav,007,34.5,,,f\nsub/b.wav,José Díaz,,20,29,m",
    ],
)
def test_as_people_save_it(read, text):
    assert read(text) == read(CLEAN)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("a.wav,s,", "no age"),
        ("a.wav,s,NA", "no age"),
        ("a.wav,s,0", "impossible age"),
        ("a.wav,s,1984", "impossible age"),
        ("a.wav,s,-1", "not an age"),
        ("a.wav,s,60+", "not an age"),
        ("a.wav,s,30-20", "impossible age"),
        ("a.wav,s,34,5", "4 cells under 3"),
        ("a.wav,s,#DIV/0!", "not an age"),
        ("a.wav,s,Oct-19", "not an age"),
        ("a.wav,,30", "no speaker"),
        ("a.wav,#N/A,30", "no speaker"),
        ("a.wav,1.23457E+11,30", "has rounded the speaker"),
        ("a.wav,fir\u200bst,30", "is speaker"),
        (f"{'x' * 300}.wav,s,30", "no such audio file"),
        ("gone.wav,s,30", "no such audio file"),
        ("echo x |,s,30", "no such audio file"),
        ('a.wav,"s,30', "quotation mark"),
        ("sub/b.wav,first,31", "also listed at .*t.csv:2"),
        ("a.wav,\ufb01rst,30", "is speaker"),
        ("a.wav,First,30", "is speaker 'First' the 'first'"),
    ],
)
def test_a_bad_row_is_named(read, row, cause):
    with pytest.raises(InputError, match=f"t.csv:3: .*{cause}"):
        read(f"path,speaker,age\nsub/b.wav,first,30\n{row}\n")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,speaker,age\na.wav,s,3\n", "no header line"),
        ("path,speaker,age,Age\na.wav,s,3,4\n", "two columns"),
        ("path,speaker,Age (months)\na.wav,s,30\n", "if 'age_months' holds the ages"),
        ("path,speaker,age,age_min,age_max\na.wav,s,45,20,29\n", "conflicts"),
        ("path,speaker,age_min\na.wav,s,20\n", "needs both"),
    ],
)
def test_bad_columns(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_two_ages_of_one_speaker_are_kept_and_reported(read, caplog):
    found = read("path,speaker,age\na.wav,s,34\nsub/a.wav,s,35\nsub/b.wav,s,39\n")
    assert [u.age.low for u in found] == [34, 35, 39]
    assert re.fullmatch(r".*t.csv:4: s is 39 here, but 34 at .*t.csv:2; .*\n", caplog.text)


def test_ages_far_apart_are_refused_unless_they_are_dated(read):
    rows = "a.wav,s,34,2001\nsub/b.wav,s,43,2010\n"
    with pytest.raises(InputError, match=r"t.csv:3: s is 43 here, but 34 at .*t.csv:2; if both"):
        read(f"path,speaker,age,room\n{rows}")
    assert [u.age.low for u in read(f"path,speaker,age,Year\n{rows}")] == [34, 43]


def test_a_name_finds_the_file_whose_accent_macos_has_split(read, tmp_path):
    path = write_audio(tmp_path / "Rene\u0301.wav")
    assert read("path,speaker\nRené.wav,s\n")[0].source.entry == str(path)


def test_a_lone_column_with_empty_ones_beside_it(tmp_path):
    (tmp_path / "t.csv").write_text("path;;\na.wav;;\n")
    assert [row for _, row in read_rows(tmp_path / "t.csv", ["path"])] == [{"path": "a.wav"}]


def test_long_questions_as_column_names(read, tmp_path):
    write_data_dir(tmp_path / "d", read(f"path,speaker,{'é' * 200}1,{'é' * 200}2\na.wav,s,x,y\n"))
    assert sorted(read_data_dir(tmp_path / "d")[0].slices.values()) == ["x", "y"]


def test_channels_equal_names_and_reserved_columns(read):
    found = read("path,speaker,channel,dur\na.wav,s,A,x\na.wav,t,2.0,y\nsub/a.wav,s,1,z\n")
    assert [(u.id, u.source.locate()[1], u.age) for u in found] == [
        ("s-a_1", 0, None),
        ("t-a_2", 1, None),
        ("s-a_1_2", 0, None),
    ]
    assert found[0].slices == {"dur_label": "x"}


@given(st.lists(st.text("13a-_.#,é", min_size=1, max_size=3), min_size=1, max_size=8, unique=True))
def test_any_speaker_ids_sort_as_kaldi_demands(tmp_path, speakers):
    clips = [
        Clip(tmp_path / str(n) / f"{stem}.mp3", speaker, None, "")
        for n, speaker in enumerate(speakers)
        for stem in ("0", "z")
    ]
    write_data_dir(tmp_path / "d", to_utterances(clips), keep_old=False)
    assert_valid_for_kaldi(tmp_path / "d")
