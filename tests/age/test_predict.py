"""The bundled model from Python. Simulated voices test the code, and real ones the model."""

import csv
import tracemalloc

import numpy as np
import pytest
from encoders import with_ffmpeg, with_sndfile
from scipy import signal
from support import DATA, needs_data, speech, write_audio

import uncertain_age
from uncertain_age.audio.signal import add_noise, resample, telephone
from uncertain_age.errors import InputError, UsageError
from uncertain_age.kaldi.sources import Source

RATE = 16000
TIME = np.arange(5 * RATE) / RATE
HISS = np.random.default_rng(0).normal(0, 0.1, len(TIME))


@pytest.fixture(scope="module")
def model():
    return uncertain_age.load_model()


@pytest.fixture(scope="module")
def people():
    """The clips of a child and of an older man; neither was trained on."""
    with (DATA / "speech/manifest.tsv").open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["split"] == "test"]
    child = min(
        (r for r in rows if r["corpus"] == "speechocean762"), key=lambda r: float(r["age_min"])
    )
    men = [r for r in rows if (r["corpus"], r["sex"]) == ("crema_d", "m")]
    clips = []
    for person in (child, max(men, key=lambda r: float(r["age_min"]))):
        own = [
            Source(str(DATA / "speech" / r["path"])).load()
            for r in rows
            if r["speaker"] == person["speaker"]
        ]
        clips.append([resample(a.samples[0], a.rate, RATE) for a in own[:8]])
    return clips


@pytest.mark.parametrize(
    "samples",
    [
        0 * TIME,
        0 * TIME + 0.5,
        HISS,
        np.cumsum(HISS),
        np.sin(2 * np.pi * 440 * TIME),
        signal.sawtooth(2 * np.pi * 120 * TIME),
        signal.chirp(TIME, 100, 5, 4000),
        np.sin(2 * np.pi * np.cumsum(220 * 2 ** (TIME // 0.3 * 5 % 12 / 12)) / RATE),
        speech(1)[4000:4100],
    ],
)
def test_what_is_not_speech_gets_no_age(model, samples):
    result = model.predict((samples, RATE))
    assert (result.status, result.age, result.lower) == ("no_speech", None, None)
    assert result.probability(at_least=18) is None


def test_samples_of_any_layout_give_what_the_file_gives(model, tmp_path):
    x = speech(3)
    expected = model.predict(write_audio(tmp_path / "a|.wav", x, subtype="FLOAT"))
    assert expected.lower < expected.age < expected.upper
    for samples in (
        x.astype(float),
        x.tolist(),
        np.c_[x, x],
        [0 * x, x],
        (x * 32768).astype(np.int16),
        x * 32768,
    ):
        assert model.predict((samples, RATE)).age == pytest.approx(expected.age, abs=0.1)


@pytest.mark.parametrize(
    ("audio", "settings", "error"),
    [
        (([np.nan] * 999, RATE), {}, InputError),
        (([], RATE), {}, InputError),
        ((HISS, 16), {}, InputError),
        ((HISS, 4000), {}, InputError),
        ((HISS, "16k"), {}, InputError),
        ((RATE, HISS), {}, InputError),
        (([[1, 2], [3]], RATE), {}, InputError),
        ("missing.wav", {}, InputError),
        ((HISS, RATE), {"channel": 2}, InputError),
        (HISS, {}, UsageError),
        ((HISS, RATE), {"channel": 0}, UsageError),
        ((HISS, RATE), {"level": 90}, UsageError),
        ((HISS, RATE), {"level": 0.99999}, UsageError),
    ],
)
def test_bad_calls_raise(model, audio, settings, error):
    with pytest.raises(error):
        model.predict(audio, **settings)


def test_level_rejection_and_prior(model):
    audio = speech(3), RATE
    usual, half = model.predict(audio), model.predict(audio, level=0.5)
    assert usual.lower < half.lower < half.age == usual.age < half.upper < usual.upper
    assert usual.probability(usual.lower, usual.upper) == pytest.approx(0.9, abs=0.05)
    assert model.predict(audio, max_sigma=usual.sigma + 0.01) == usual
    rejected = model.predict(audio, max_sigma=usual.sigma - 0.01)
    assert (rejected.status, rejected.age) == ("too_uncertain", None)
    assert 13 <= model.predict(audio, prior="13-17").lower < 18


def test_memory_does_not_grow_with_a_file(model, tmp_path):
    peaks = []
    for minutes in (3, 9):
        path = write_audio(
            tmp_path / "long.wav", np.resize(np.pad(speech(3), (0, 9 * RATE)), minutes * 60 * RATE)
        )
        tracemalloc.start()
        assert model.predict(path).speech_seconds > 10 * minutes
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


@needs_data
def test_a_child_and_a_man_are_told_apart_in_any_gain_or_silence(model, people):
    child, man = (model.predict_speaker([(x, RATE) for x in clips]) for clips in people)
    assert child.probability(below=18) > 0.9
    assert man.probability(at_least=18) > 0.95
    for x in (people[0][0], *people[1][:3]):
        age = model.predict((x, RATE)).age
        assert model.predict((x / 100, RATE)).age == pytest.approx(age, abs=0.1)
        assert model.predict((np.pad(x, (77_777, 50_000)), RATE)).age == age


@needs_data
def test_one_voice_gets_one_age_however_it_is_saved(model, people, tmp_path):
    for clips in people:
        x = np.concatenate(clips[:4])
        x, fast = x / np.abs(x).max(), resample(0.9 * x / np.abs(x).max(), RATE, 44100)
        age = model.predict((x, RATE)).age
        for name, data in {
            "24-bit": with_sndfile("WAV", "PCM_24", x),
            "float": with_sndfile("WAV", "FLOAT", x),
            "FLAC": with_sndfile("FLAC", "PCM_16", x),
            "MP3": with_ffmpeg("mp3", "libmp3lame", x),
            "M4A": with_ffmpeg("ipod", "aac", x),
            "WebM": with_ffmpeg("webm", "libopus", x),
            "stereo": with_sndfile("WAV", "PCM_16", np.c_[fast, 0.7 * fast], 44100),
            "quiet": with_sndfile("WAV", "PCM_16", x / 16),
            "padded": with_sndfile("WAV", "PCM_16", np.pad(x, (77_777, 50_000))),
        }.items():
            (tmp_path / name).write_bytes(data)
            assert model.predict(tmp_path / name).age == pytest.approx(age, abs=2), name


def test_a_timeline_counts_the_silence_before_the_speech(model):
    plain, padded = (
        model.predict((np.pad(speech(3), seconds * RATE), RATE), timeline=True).timeline
        for seconds in (0, 7)
    )
    assert np.array(padded) == pytest.approx(np.add(plain, [7, 7, 0, 0, 0]))


@needs_data
def test_harder_audio_gets_a_wider_interval_and_length_no_certainty(model, people):
    def relative(samples, rate=RATE):
        results = [model.predict((x, rate), one_speaker=True) for x in samples]
        return np.mean([(r.upper + 15) / (r.lower + 15) - 1 for r in results if r.age])

    clips = people[0]
    assert relative([add_noise(x, np.resize(HISS, len(x)), 5) for x in clips]) > 1.1 * relative(
        clips
    )
    assert relative([telephone(x, RATE) for x in clips], 8000) > relative(clips)
    joined = np.concatenate(clips)
    assert relative([np.tile(joined, 4)]) == pytest.approx(relative([joined]), rel=0.1)


@needs_data
def test_two_people_are_never_blended(model, people):
    child, man = map(np.concatenate, people)
    turns = np.concatenate([x for pair in zip(*people, strict=True) for x in pair])
    assert model.predict((turns, RATE)).status == "multiple_speakers"
    assert model.predict((turns, RATE), one_speaker=True).status == "ok"
    call = np.stack([child[: 15 * RATE], man[: 15 * RATE]]), RATE
    assert model.predict(call).status == "multiple_speakers"
    left, right = model.predict_channels(call)
    assert (left.channel, right.channel) == (1, 2)
    assert right.age == model.predict(call, channel=2).age == model.predict((call[0][1], RATE)).age
    assert left.upper < right.lower
