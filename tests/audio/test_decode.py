import csv
import hashlib
import io

import numpy as np
import pytest
import soundfile
from encoders import VOICE, with_ffmpeg, with_sndfile
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import correlate
from support import DATA, RATE, needs_data

from uncertain_age.audio.decode import Audio, decode, encode_wav
from uncertain_age.audio.signal import SilenceTrimmer, add_noise, one_channel, resample
from uncertain_age.errors import InputError


@pytest.mark.parametrize(
    ("encoder", "kind", "codec"),
    [(with_sndfile, "WAV", s) for s in ("PCM_16", "PCM_24", "FLOAT", "ULAW", "ALAW")]
    + [(with_sndfile, "NIST", s) for s in ("PCM_16", "ULAW")]
    + [(with_sndfile, "OGG", s) for s in ("VORBIS", "OPUS")]
    + [(with_sndfile, "FLAC", "PCM_16"), (with_sndfile, "MP3", "MPEG_LAYER_III")]
    + [(with_ffmpeg, "ipod", "aac"), (with_ffmpeg, "webm", "libopus")],
)
def test_every_format_gives_the_voice_back(encoder, kind, codec):
    audio = decode(encoder(kind, codec), "x")
    back = resample(audio.samples[0], audio.rate, RATE)
    assert audio.seconds == pytest.approx(len(VOICE) / RATE, abs=0.06)
    assert correlate(back, VOICE).max() / (VOICE @ VOICE) == pytest.approx(1, abs=0.1)


def test_an_mp3_with_no_stated_length_and_a_varying_bit_rate_is_read_to_its_end():
    loud, quiet = (soundfile_mp3(np.tile(VOICE, 3), level) for level in (0.0, 0.95))
    data = loud[1000:] + b"APETAGEX" + bytes(200) + quiet[1000:]  # without the Xing headers
    assert decode(data, "x").seconds > 5 * len(VOICE) / RATE


def soundfile_mp3(samples, level):
    buffer = io.BytesIO()
    options = {"compression_level": level, "bitrate_mode": "CONSTANT"}
    soundfile.write(buffer, samples, RATE, format="MP3", **options)
    return buffer.getvalue()


def test_a_long_file_is_joined_from_its_blocks_in_order():
    samples = np.random.default_rng(0).uniform(-1, 1, (2_500_000, 2)).astype(np.float32)
    assert (decode(with_sndfile("WAV", "FLOAT", samples), "x").samples == samples.T).all()


def test_streamed_flac_of_unknown_length():
    data = bytearray(with_sndfile("FLAC", "PCM_16"))
    data[22:26] = bytes(4)  # the count of samples
    np.testing.assert_allclose(decode(bytes(data), "x").samples[0], VOICE, atol=1e-4)


@needs_data
def test_sphere_files_decode_exactly():
    with (DATA / "sphere/EXPECTED.tsv").open() as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    assert len(rows) == 7
    for row in rows:
        audio = decode((DATA / "sphere" / row["file"]).read_bytes(), row["file"])
        pcm = (audio.samples.T * 32768).astype("<i2").tobytes()
        assert hashlib.md5(pcm).hexdigest() == row["md5_of_interleaved_int16_little_endian"]
        assert (audio.rate, len(audio.samples)) == (int(row["rate"]), int(row["channels"]))


@needs_data
def test_opus_that_libsndfile_refuses():
    audio = decode((DATA / "awkward/libsndfile-refuses.opus").read_bytes(), "x")
    assert (audio.samples.shape[1], audio.rate) == (240048, 48000)


@pytest.mark.parametrize("size", [0, 0x7FFFF000, 0xFFFFFFFF])
def test_streamed_wav_of_unknown_size(size):
    data = encode_wav(VOICE, RATE)
    streamed = data[:40] + size.to_bytes(4, "little") + data[44:]
    np.testing.assert_allclose(decode(streamed, "x").samples[0], VOICE, atol=2e-5)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"some text, not sound" * 20, "not audio"),
        (b"ffconcat version 1.0\nfile other.wav\n", "not audio"),
        (with_sndfile("WAV", "PCM_16")[:9000], "truncated"),
        (with_sndfile("NIST", "ULAW")[:9000], "truncated"),
        *((with_sndfile(k, "PCM_16")[:9000], "truncated") for k in ("AIFF", "RF64", "W64", "AU")),
        (with_sndfile("FLAC", "PCM_16")[:9000], "damaged"),
        (with_ffmpeg("ipod", "aac")[:9000], "damaged"),
        (with_sndfile("WAV", "PCM_16", rate=3), "rate of 3 Hz"),
        (with_sndfile("WAV", "PCM_16", np.zeros((99, 65))), "65 channels"),
        (with_sndfile("WAV", "DOUBLE", np.append(VOICE, 1e200)), "infinite"),
        (with_sndfile("WAV", "PCM_16", VOICE[:0]), "no samples"),
        (with_sndfile("WAV", "FLOAT", np.append(VOICE, np.nan)), "NaN"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_audio_is_named_with_its_cause(data, cause):
    with pytest.raises(InputError, match=f"^call.wav: .*{cause}"):
        decode(data, "call.wav")


@pytest.mark.parametrize(
    ("kind", "codec"), [("mp3", "libmp3lame"), ("webm", "libopus"), ("ogg", "libopus")]
)
def test_a_cut_off_stream_gives_what_is_there_and_one_line(kind, codec, caplog, capfd):
    data = with_ffmpeg(kind, codec, np.tile(VOICE, 4))
    whole = decode(data, kind)
    assert not caplog.messages
    assert 0.3 < decode(data[: len(data) // 2], kind).seconds / whole.seconds < 0.55
    (line,) = caplog.messages
    assert line.startswith(f"{kind}: seems truncated")
    assert "Xing" not in capfd.readouterr().err  # a decoder's own chatter


@given(st.lists(st.sampled_from([0.0, 0.0, 0.5])), st.lists(st.integers(0, 12)))
def test_trimming_a_stream_is_trimming_the_whole(values, cuts):
    trimmer, samples = SilenceTrimmer(), np.array(values, np.float32)
    pieces = [p for block in np.split(samples, sorted(cuts)) for p in trimmer.push(block)]
    assert [x for piece in pieces for x in piece] == np.trim_zeros(samples).tolist()
    assert trimmer.skipped == len(samples) - len(np.trim_zeros(samples, "f"))


def test_one_voice_on_two_channels_needs_no_choice():
    for channels, expected in [
        ((VOICE, VOICE), VOICE),
        ((0 * VOICE, VOICE), VOICE),
        ((VOICE, -0.5 * np.roll(VOICE, 30)), VOICE),
    ]:
        assert (one_channel(Audio(np.stack(channels), RATE), None, "x") == expected).all()


def test_two_sides_of_a_call_are_never_mixed_or_guessed():
    call = Audio(np.stack([np.r_[VOICE, 0 * VOICE], np.r_[0 * VOICE, VOICE]]), RATE)
    with pytest.raises(InputError, match="different sounds"):
        one_channel(call, None, "x")
    assert (one_channel(call, 1, "x") == call.samples[1]).all()
    with pytest.raises(InputError, match="channel 3"):
        one_channel(call, 2, "x")


def test_noise_is_mixed_at_the_ratio_of_powers():
    noise = add_noise(VOICE, np.random.default_rng(0).normal(size=len(VOICE)), 7) - VOICE
    assert 10 * np.log10(VOICE @ VOICE / (noise @ noise)) == pytest.approx(7, abs=1e-3)
