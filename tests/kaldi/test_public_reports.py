"""What users of Kaldi and its libraries have reported, each on a small input of our own."""

import io
import shutil
import struct
import subprocess
from pathlib import Path

import kaldi_native_fbank as knf
import kaldiio
import lhotse
import numpy as np
import pytest
import soundfile
from in_process import step
from support import (
    COMMAND,
    ENVIRONMENT,
    RATE,
    ROOT,
    assert_valid_for_kaldi,
    lines,
    speech,
    write_audio,
    write_files,
)

from uncertain_age.errors import InputError
from uncertain_age.features.extractor import Extractor
from uncertain_age.features.lhotse import AgeFeatures
from uncertain_age.features.mfcc import Mfcc
from uncertain_age.features.options import FeatureOptions, MfccOptions, PitchOptions
from uncertain_age.features.pitch import Pitch
from uncertain_age.kaldi.archives import Location, count_rows, read_array
from uncertain_age.kaldi.datadir import read_data_dir
from uncertain_age.kaldi.readers import parse_matrix, read_entries

VOICE = speech(2)[:31999]
MATRIX = np.arange(40, dtype=np.float32).reshape(10, 4)
WIDEBAND = FeatureOptions(MfccOptions(), PitchOptions())


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_recording(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_audio(tmp_path / "a.wav", VOICE)


def frames(ark):
    return {key: len(matrix) for key, matrix in kaldiio.load_ark(ark)}


def test_kaldi_3816_utterances_that_sort_unlike_their_speakers():
    """https://github.com/kaldi-asr/kaldi/issues/3816"""
    shutil.copy("a.wav", "b.wav")
    Path("t.csv").write_text("path,speaker,age\na.wav,zoe,30\nb.wav,amy,40\n")
    step("prepare", "table", "t.csv", "ours")
    assert_valid_for_kaldi(Path("ours"))
    write_files(Path("theirs"), utt2spk="a zoe\nb amy\n", spk2age="amy 40\nzoe 30\n")
    assert "begin with its speaker" in step("prepare", "kaldi", "theirs", "copy")
    assert lines(Path("copy/utt2age")) == {"a": "30", "b": "40"}


def test_espnet_5264_speakers_1_and_13():
    """https://github.com/espnet/espnet/issues/5264"""
    speakers = ["1", "13", "1_3", "1-3"]
    rows = [f"{shutil.copy('a.wav', f'{n}.wav')},{name}" for n, name in enumerate(speakers)]
    Path("t.csv").write_text("\n".join(["path,speaker", *rows]))
    step("prepare", "table", "t.csv", "d")
    assert_valid_for_kaldi(Path("d"))
    assert list(lines(Path("d/spk2utt"))) == sorted(speakers)


def test_kaldi_4813_utt2dur_of_fewer_utterances():
    """https://github.com/kaldi-asr/kaldi/issues/4813"""
    write_files(Path("d"), wav_scp="a a.wav\nb a.wav\n", utt2spk="a s\nb s\n", utt2dur="a 9\n")
    step("prepare", "kaldi", "d", "copy")
    assert_valid_for_kaldi(Path("copy"))
    step("make-features", "--conf-dir", ROOT / "conf", "--nj", 1, "d")
    durations = {key: float(value) for key, value in lines(Path("d/utt2dur")).items()}
    assert durations == pytest.approx(dict.fromkeys("ab", len(VOICE) / RATE), abs=1e-5)


def test_espnet_2415_call_sides_that_no_segment_uses():
    """https://github.com/espnet/espnet/issues/2415"""
    sides = "call-A a.wav\ncall-B touch opened |\n"
    write_files(Path("d"), wav_scp=sides, segments="s-1 call-A 0 1\n", utt2spk="s-1 s\n")
    step("prepare", "kaldi", "d", "copy")
    assert_valid_for_kaldi(Path("copy"))
    step("features", "--segments", "d/segments", "scp:d/wav.scp", "ark:f.ark")
    assert frames("f.ark") == {"s-1": 98}
    assert not Path("opened").exists()


@pytest.mark.parametrize("text", [False, True])
def test_kaldi_3844_an_scp_entry_that_names_a_whole_archive(text):
    """https://github.com/kaldi-asr/kaldi/issues/3844"""
    kaldiio.save_ark("f.ark", {"u": MATRIX}, text=text)
    Path("f.scp").write_text("u f.ark\n")
    with pytest.raises(InputError, match=r"f\.ark: .*needs its offset"):
        read_array(Location.parse("f.ark"))
    with pytest.raises(InputError, match=r"f\.ark: u: .*needs its offset"):
        list(read_entries("scp:f.scp", parse_matrix))


@pytest.mark.parametrize("length", [4077, 4079, 8077])  # 400 + 160 n + over 156
def test_kaldi_4960_one_more_frame_of_pitch_than_of_mfcc(length):
    """https://github.com/kaldi-asr/kaldi/issues/4960"""
    samples = VOICE[4000 : 4000 + length]
    pitch, mfcc = Pitch(WIDEBAND.pitch)(samples * 32768), Mfcc(WIDEBAND.mfcc)(samples * 32768)
    assert len(pitch) - 1 == len(mfcc) == 1 + (length - 400) // 160
    result = Extractor(WIDEBAND)(samples, RATE)
    assert len(result.vad) == len(mfcc)
    np.testing.assert_array_equal(result.matrix[:, -3:], pitch[:-1])


def test_kalpy_24_that_mismatch_leaves_no_utterance_empty():
    """https://github.com/MontrealCorpusTools/kalpy/issues/24"""
    lengths = {f"u{n}": n for n in range(555, 562)}
    entries = [f"{k} {write_audio(Path(f'{k}.wav'), VOICE[-n:])}\n" for k, n in lengths.items()]
    write_files(Path(), wav_scp="".join(entries), conf="--sample-frequency=16000\n")
    configs = "--mfcc-config", "conf", "--pitch-config", "conf"
    step("features", *configs, "--write-vad", "ark:v.ark", "scp:wav.scp", "ark:f.ark")
    expected = {key: 1 + (n - 400) // 160 for key, n in lengths.items()}
    assert frames("f.ark") == frames("v.ark") == expected


def test_kaldi_3748_a_second_extraction_loses_nothing():
    """https://github.com/kaldi-asr/kaldi/issues/3748, whose ids are not in byte order."""
    keys = ["c_102", "c_105", "c_11", "c_108", "c_2"]
    write_files(Path(), wav_scp="".join(f"{key} a.wav\n" for key in keys))
    written = []
    for _ in range(2):
        step("features", "scp:wav.scp", "ark,scp:f.ark,f.scp")
        assert list(kaldiio.load_scp("f.scp")) == keys
        written.append(Path("f.ark").read_bytes())
    assert written[0] == written[1]


@pytest.mark.parametrize(
    ("ranges", "expected"),
    [
        ("[2:4]", MATRIX[2:5]),
        ("[3:3]", MATRIX[3:4]),
        ("[2:4,1:2]", MATRIX[2:5, 1:3]),
        ("[:,1:2]", MATRIX[:, 1:3]),
        ("[8:12]", MATRIX[8:]),
    ],
)
def test_kaldiio_44_ranges_include_their_end(ranges, expected):
    """https://github.com/nttcslab-sp/kaldiio/issues/44"""
    kaldiio.save_ark("f.ark", {"u": MATRIX})
    location = Location.parse(f"f.ark:2{ranges}")
    np.testing.assert_array_equal(read_array(location), expected)
    assert count_rows(location) == len(expected)


def test_kaldiio_57_global_cmvn_statistics_are_no_archive():
    """https://github.com/nttcslab-sp/kaldiio/issues/57"""
    Path("cmvn.ark").write_bytes(b"\0BDM " + struct.pack("<bibi4d", 4, 2, 4, 2, 0.1, 9, 2, 0))
    with pytest.raises(InputError, match=r"cmvn\.ark: .*a lone matrix.* list it in an scp"):
        list(read_entries("ark:cmvn.ark", parse_matrix))
    Path("cmvn.scp").write_text("global cmvn.ark\n")
    assert dict(read_entries("scp:cmvn.scp", parse_matrix))["global"].tolist() == [[0.1, 9], [2, 0]]


@pytest.mark.parametrize("pipe", ["cat streamed.wav |", "sox a.wav -t wav - speed 1 |"])
def test_kaldiio_27_a_sox_pipe_with_segments(pipe):
    """https://github.com/nttcslab-sp/kaldiio/issues/27"""
    if not shutil.which(pipe.split()[0]):
        pytest.skip("no sox on PATH")
    wav, unknown = Path("a.wav").read_bytes(), struct.pack("<I", 0x7FFFF000)  # as sox puts it
    Path("streamed.wav").write_bytes(wav[:4] + unknown + wav[8:40] + unknown + wav[44:])
    segments = "s-1 r 0.25 1\ns-2 r 1 1.5\n"
    write_files(Path("d"), wav_scp=f"r {pipe}\n", segments=segments, utt2spk="s-1 s\ns-2 s\n")
    expected = VOICE[4000:16000], VOICE[16000:24000]
    for u, samples in zip(read_data_dir(Path("d")), expected, strict=True):
        np.testing.assert_allclose(u.load()[0], samples, atol=1e-4)


def test_lhotse_320_rounded_durations():
    """https://github.com/lhotse-speech/lhotse/issues/320"""
    rounded = {"reco2dur": "r 2.00\n", "utt2dur": "s-1 2.00\n", "segments": "s-1 r 0 2.00\n"}
    write_files(Path("d"), wav_scp="r a.wav\n", utt2spk="s-1 s\n", **rounded)
    step("to-lhotse", "d", "m")
    recordings, supervisions = map(lhotse.load_manifest, sorted(Path("m").glob("*.gz")))
    assert recordings["r"].num_samples == len(VOICE)
    assert supervisions[0].end <= recordings["r"].duration
    cuts = lhotse.CutSet.from_manifests(recordings, supervisions).compute_and_store_features(
        AgeFeatures(), "feats", storage_type=lhotse.NumpyFilesWriter
    )
    lhotse.validate(cuts, read_data=True)


def shortened_sphere(codes):
    """(time, 2) mu-law bytes in shorten's version 2, as first differences in one block a side."""

    def unsigned(value, bits):
        return "0" * (value >> bits) + "1" + f"{value % 2**bits:0{bits}b}"

    header = 8, 2, len(codes), 0, 0, 0  # mu-law, channels, block size, and no extras
    stream = "".join(unsigned(8, 2) + unsigned(value, 8) for value in header)
    for side in np.where(codes > 127, 255 - codes, codes - 128).T:  # in order of amplitude
        steps = np.diff(side, prepend=0).tolist()
        stream += unsigned(1, 2) + unsigned(4, 3)
        stream += "".join(unsigned(2 * n if n >= 0 else -2 * n - 1, 5) for n in steps)
    stream += unsigned(4, 2) + "0" * 32
    fields = (
        f"NIST_1A\n   1024\nchannel_count -i 2\nsample_count -i {len(codes)}\nsample_rate -i 8000\n"
        "sample_n_bytes -i 1\nsample_byte_format -s1 1\n"
        "sample_coding -s27 ulaw,embedded-shorten-v2.00\nend_head\n"
    )
    return fields.encode().ljust(1024) + b"ajkg\2" + np.packbits(list(map(int, stream))).tobytes()


def test_lhotse_362_a_shortened_telephone_call():
    """https://github.com/lhotse-speech/lhotse/issues/362"""
    raw = {"format": "RAW", "subtype": "ULAW", "samplerate": 8000}
    soundfile.write(call := io.BytesIO(), VOICE[4000:12000].reshape(2, -1).T, **raw)
    expected, _ = soundfile.read(io.BytesIO(call.getvalue()), dtype="float32", channels=2, **raw)
    codes = np.frombuffer(call.getvalue(), np.uint8).reshape(-1, 2).astype(int)
    Path("call.sph").write_bytes(shortened_sphere(codes))
    Path("t.csv").write_text("path,speaker,channel\ncall.sph,a,A\ncall.sph,b,B\n")
    step("prepare", "table", "t.csv", "d")
    np.testing.assert_array_equal([u.load()[0] for u in read_data_dir(Path("d"))], expected.T)
    step("to-lhotse", "d", "m")
    recording = lhotse.load_manifest("m/recordings.jsonl.gz")[0]
    np.testing.assert_array_equal(recording.load_audio(), expected.T)


def test_lhotse_14_energies_are_on_kaldis_scale():
    """https://github.com/lhotse-speech/lhotse/issues/14"""
    theirs = knf.MfccOptions()
    theirs.frame_opts.dither, theirs.use_energy = 0, False
    oracle = knf.OnlineMfcc(theirs)
    oracle.accept_waveform(RATE, VOICE * 32768)
    expected = np.array([oracle.get_frame(n)[0] for n in range(oracle.num_frames_ready)])
    ours = Mfcc(MfccOptions(use_energy=False))(VOICE * 32768)[:, 0]
    np.testing.assert_allclose(ours, expected, atol=0.01)
    # Normalising hides the scale in the features, but the VAD's threshold is absolute.
    energy = np.log(np.var(VOICE[: 198 * 160].reshape(-1, 160) * 32768.0, axis=1) * 400)
    loud = energy > 5.5 + energy.mean() / 2
    assert 0.3 < loud.mean() < 0.9
    assert Extractor(WIDEBAND)(VOICE, RATE).vad.mean() == pytest.approx(loud.mean(), abs=0.1)


def test_kaldi_native_io_23_a_probe_that_reads_only_the_header():
    """https://github.com/csukuangfj/kaldi_native_io/issues/23"""
    write_audio(Path("call.sph"), np.tile(VOICE, 5), format="NIST", subtype="ULAW")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "env": ENVIRONMENT}
    with subprocess.Popen([*COMMAND, "wav", "call.sph"], **pipes) as process:
        header = process.stdout.read(44)
        process.stdout.close()
        assert process.stderr.read() == b""
    assert struct.unpack("<4sI", header[36:]) == (b"data", 2 * 5 * len(VOICE))
