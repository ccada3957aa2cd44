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

from uncertain_age.audio.decode import decode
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


@pytest.mark.parametrize(
    "name", ["a b.flac", "$(touch sprung).flac", "it's; touch sprung |", "x.wav:12", "é.flac "]
)
def test_file_names_stay_text_for_us_and_for_a_shell(tmp_path, name):
    path = write_audio(tmp_path / name, VOICE, format="FLAC")
    source = Source.of_file(path)
    assert source.locate() == (str(path), None)
    run("bash", "-c", f"{source.entry} cat >out.wav", cwd=tmp_path)
    piped = decode((tmp_path / "out.wav").read_bytes(), "out")
    np.testing.assert_array_equal(piped.samples, source.load().samples)
    assert not (tmp_path / "sprung").exists()
