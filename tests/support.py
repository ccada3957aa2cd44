"""Helpers that several test files share."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from uncertain_age.corpora.voices import RATE, Voice

ROOT = Path(__file__).resolve().parent.parent
DATA = Path(os.environ.get("UNCERTAIN_AGE_DATA", ROOT.parent / "shared")).resolve()
needs_data = pytest.mark.skipif(not (DATA / "speech").is_dir(), reason="no $UNCERTAIN_AGE_DATA")
needs_kaldi = pytest.mark.skipif(not shutil.which("compute-mfcc-feats"), reason="no Kaldi on PATH")
COMMAND = [sys.executable, "-m", "uncertain_age"]
ENVIRONMENT = os.environ | {
    "UNCERTAIN_AGE_PYTHON": sys.executable,
    "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    "LC_ALL": "C",
}


def run(*words, status=0, cwd=None):
    done = subprocess.run(
        [str(word) for word in words], capture_output=True, text=True, cwd=cwd, env=ENVIRONMENT
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def cli(*words, **options):
    return run(*COMMAND, *words, **options)


def speech(seconds=1.0, seed=0, age=40):
    """A simulated voice at RATE, in a little noise."""
    random = np.random.default_rng(seed)
    samples, _ = Voice.of_age(age, bool(seed % 2), random).speak(seconds, random)
    return (0.5 * samples + 0.001 * random.standard_normal(len(samples))).astype(np.float32)


def write_audio(path, samples=None, rate=RATE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, speech(0.5) if samples is None else samples, rate, **options)
    return path


def write_files(folder, **files):
    """`wav_scp="..."` writes wav.scp."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name.replace("_scp", ".scp")).write_text(text)
    return folder


def lines(path):
    return dict(line.split(maxsplit=1) for line in path.read_text().splitlines())


def assert_valid_for_kaldi(folder):
    """The rules of Kaldi's validate_data_dir.sh --no-text, with the same `sort` calls."""

    def keys(name):
        return [line.split()[0] for line in (folder / name).read_text().splitlines()]

    utt2spk = (folder / "utt2spk").read_text()
    assert all(len(line.split()) == 2 for line in utt2spk.splitlines())
    assert run("sort", "-k2", folder / "utt2spk").stdout == utt2spk
    expanded = [f"{u} {s}\n" for s, own in lines(folder / "spk2utt").items() for u in own.split()]
    assert "".join(expanded) == utt2spk
    utterances = recordings = keys("utt2spk")
    if (folder / "segments").exists():
        segments = [value.split() for value in lines(folder / "segments").values()]
        assert all(len(s) == 3 and float(s[2]) > float(s[1]) for s in segments)
        recordings = sorted({s[0] for s in segments})
    expected = {"wav.scp": recordings, "spk2utt": keys("spk2utt"), "spk2gender": keys("spk2utt")}
    names = (
        "utt2spk",
        "segments",
        "text",
        "feats.scp",
        "vad.scp",
        "utt2dur",
        "utt2num_frames",
        "utt2lang",
    )
    for name, wanted in (expected | dict.fromkeys(names, utterances)).items():
        if (folder / name).exists():
            assert keys(name) == wanted, name
            assert run("sort", "-k1,1", "-u", folder / name).stdout == (folder / name).read_text()
    if (folder / "spk2gender").exists():
        assert set(lines(folder / "spk2gender").values()) <= {"m", "f"}
