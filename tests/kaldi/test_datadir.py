from pathlib import Path

import numpy as np
import pytest
from support import (
    RATE,
    assert_valid_for_kaldi,
    lines,
    needs_kaldi,
    run,
    speech,
    write_audio,
    write_files,
)

from uncertain_age.errors import InputError
from uncertain_age.kaldi.datadir import Utterance, read_data_dir, write_data_dir
from uncertain_age.kaldi.labels import Age
from uncertain_age.kaldi.sources import AudioLoader, Segment, Source

VOICE = speech(2)


def test_a_kaldi_directory_with_pipes_segments_and_spk2age(tmp_path):
    wav = write_audio(tmp_path / "call.wav", VOICE, subtype="FLOAT")
    folder = write_files(
        tmp_path / "d",
        wav_scp=f"call cat {wav} |\nunused /nowhere.wav\n",
        segments="a-1 call 0.00004 0.5\r\nb-1 call 1 -1\r\n\r\n",
        utt2spk="b-1 b\na-1\ta\n",
        spk2age="a 30\nb 40\nsurplus 50\n",
        utt2age="b-1 41\n",
        spk2gender="a m\nb f\n",
        utt2lang="a-1 en\n",
    )
    a, b = read_data_dir(folder)
    assert (a.age, a.slices, b.age) == (Age(30, 30), {"sex": "m", "lang": "en"}, Age(41, 41))
    loader = AudioLoader()
    np.testing.assert_array_equal(loader.load(a.source, a.segment)[0], VOICE[1:8000])  # rounded
    np.testing.assert_array_equal(loader.load(b.source, b.segment)[0], VOICE[RATE:])


def test_a_segment_may_overshoot_by_half_a_second(tmp_path):
    source, end = Source(str(write_audio(tmp_path / "a.wav", VOICE))), len(VOICE) / RATE
    assert len(AudioLoader().load(source, Segment("a", 0, end + 0.4))[0]) == len(VOICE)
    with pytest.raises(InputError, match="lasts"):
        AudioLoader().load(source, Segment("a", 0, end + 0.6))


def test_wav_inside_an_archive(tmp_path):
    data = write_audio(tmp_path / "a.wav", VOICE).read_bytes()
    (tmp_path / "w.ark").write_bytes(b"u " + data + b"v " + data)
    assert Source(f"{tmp_path}/w.ark:2").load().samples.shape == (1, len(VOICE))
    (tmp_path / "w.ark").write_bytes(b"u " + data[:-2])
    with pytest.raises(InputError, match=r"w\.ark:2: truncated"):
        Source(f"{tmp_path}/w.ark:2").load()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"utt2spk": "u s\nu t\n"}, "utt2spk:2: u: listed twice"),
        ({"utt2spk": "u\n"}, "utt2spk:1: u: no value"),
        ({"utt2spk": "u s t\n"}, "utt2spk:1: u: expected one field"),
        ({"utt2age": "x 3\nu nan\n"}, "utt2age:2: u: 'nan' is not an age"),
        ({"utt2age": "u 1984\n"}, "utt2age:1: u: impossible age"),
        ({"utt2age": "u 50\n", "utt2age_range": "u 20-29\n"}, "not mid-20-29"),
        ({"wav_scp": "other a.wav\n"}, "wav.scp: lacks u"),
        ({"segments": "u r 2 1\n"}, "segments:1: u: cannot start"),
        ({"segments": "u r 0,5 1\n"}, "segments:1: u: '0,5' is not a time"),
        ({"segments": "u r 0 1 -1\n"}, "segments:1: u: the channel '-1'"),
        ({"text": "u one\0"}, "text:1: damaged"),
        ({"segments": ""}, "segments: lacks u"),
        ({"utt2dur": "u nan\n"}, "utt2dur:1: u: 'nan' is not a time"),
        ({"wav_scp": "u a.wav\0\0\0"}, "wav.scp:1: damaged"),
        ({"feats_scp": "u a.ark:2[3]\n"}, r"feats.scp:1: u: \[3\] is not a range"),
    ],
)
def test_bad_tables_name_file_line_and_cause(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read_data_dir(write_files(tmp_path, **{"utt2spk": "u s\n"} | files))


def test_writing_keeps_everything_and_backs_up_what_it_replaces(tmp_path):
    write_files(tmp_path, utt2spk="old s\n", feats_scp="old a.ark:4\n", notes="mine")
    utterances = [
        Utterance("a-1", "a", Source("x.wav"), Segment("r", 0, 1.5), Age(20, 29), {"sex": "f"}),
        Utterance("b-1", "b", Source("x.wav"), Segment("r", 2, 3), Age(7.5, 7.5), {"room": "a b"}),
    ]
    assert write_data_dir(tmp_path, utterances)
    assert not write_data_dir(tmp_path, utterances)
    assert read_data_dir(tmp_path) == utterances
    assert lines(tmp_path / "utt2age") == {"a-1": "24.5", "b-1": "7.5"}
    assert (tmp_path / ".backup/feats.scp").read_text() == "old a.ark:4\n"
    assert (tmp_path / "notes").read_text() == "mine"
    assert_valid_for_kaldi(tmp_path)


def test_a_linked_table_is_replaced_and_its_target_kept(tmp_path):
    write_files(tmp_path, theirs="a s\n")
    (write_files(tmp_path / "d") / "utt2spk").symlink_to(tmp_path / "theirs")
    write_data_dir(tmp_path / "d", [Utterance("b", "t")])
    assert (lines(tmp_path / "theirs"), lines(tmp_path / "d/utt2spk")) == ({"a": "s"}, {"b": "t"})


def test_a_language_for_only_some_utterances_still_validates(tmp_path):
    write_data_dir(tmp_path, [Utterance("a", "a", slices={"lang": "en"}), Utterance("b", "b")])
    assert_valid_for_kaldi(tmp_path)


@needs_kaldi
def test_kaldi_reads_a_side_of_a_mu_law_call_through_our_entry(tmp_path):
    path = tmp_path / "a call.sph"
    write_audio(path, np.c_[0 * VOICE, VOICE], format="NIST", subtype="ULAW")
    write_data_dir(tmp_path, [Utterance("u", "s", Source.of_file(path, 1))])
    run("wav-copy", "scp:wav.scp", "ark,scp:w.ark,w.scp", cwd=tmp_path)
    np.testing.assert_allclose(Source(f"{tmp_path}/w.ark:2").load().samples[0], VOICE, atol=0.02)


NAMES = [
    *("a b.flac", "é.flac ", "-n.flac", "--channel", "*", "~", "back\\slash", "x.wav:12", "x[0:1]"),
    *("$(touch sprung)", "`touch sprung`", "it's; touch sprung |", '"; touch sprung; "'),
    *("plain $(é) 'name'.wav", "a|b.wav"),
]


def test_file_names_stay_text_for_us_and_for_a_shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_audio(tmp_path / "x.wav", -VOICE)
    for name in NAMES:
        write_audio(Path(name), VOICE, format="WAV")
    given = [Utterance(f"u{n:02}", "s", Source.of_file(Path(name))) for n, name in enumerate(NAMES)]
    write_data_dir(Path("d"), given)
    for name, u in zip(NAMES, read_data_dir(Path("d")), strict=True):
        np.testing.assert_allclose(u.load()[0], VOICE, atol=1e-4)
        if u.source.entry != str(tmp_path / name):
            script = f'uncertain-age() {{ printf "%s\\n" "$@"; }}; {u.source.entry} cat'
            assert run("bash", "-c", script).stdout == f"wav\n{tmp_path / name}\n"
    assert not Path("sprung").exists()


@needs_kaldi
def test_kaldi_finds_files_with_bars_and_quotes_in_their_names(tmp_path):
    paths = [write_audio(tmp_path / name, VOICE) for name in NAMES[-2:]]
    given = [Utterance(f"u{n}", "s", Source.of_file(path)) for n, path in enumerate(paths)]
    write_data_dir(tmp_path, given)
    said = run("wav-to-duration", "--read-entire-file", f"scp:{tmp_path}/wav.scp", "ark,t:-").stdout
    assert [float(s) for s in said.split()[1::2]] == pytest.approx([len(VOICE) / RATE] * 2)


@pytest.mark.parametrize("name", ["a\nv touch sprung |\n.wav", "a\r.wav", "latin\udce9.wav"])
def test_a_name_that_no_line_can_hold_writes_nothing(tmp_path, name):
    (tmp_path / name).touch()
    with pytest.raises(InputError, match="only UTF-8 text, without line breaks"):
        write_data_dir(tmp_path / "d", [Utterance("u", "s", Source.of_file(tmp_path / name))])
    assert not list((tmp_path / "d").glob("[!.]*"))
