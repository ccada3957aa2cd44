"""Commands that write several files: killed at each step, and on a full disk."""

import contextlib
import os
import resource
import shutil
from pathlib import Path

import kaldiio
import pytest
from in_process import step
from support import speech, write_audio, write_files

from uncertain_age.corpora.folds import fold_dirs
from uncertain_age.errors import InputError
from uncertain_age.kaldi.datadir import read_data_dir, read_recordings
from uncertain_age.kaldi.manifests import read_manifests

OUT = Path("out")


def data_dir():
    phones = OUT / "phones.ctm"
    return read_recordings(OUT), phones.exists() and phones.read_text()


def folds():
    return [read_data_dir(d) for part in ("train", "test") for d in fold_dirs(OUT, part)]


def archive():
    return {key: m.tobytes() for key, m in kaldiio.load_scp_sequential("out/f.scp")}


# An earlier run's arguments, the interrupted run's, and how the next stage reads the output.
CASES = {
    "prepare": ("prepare kaldi a out", "prepare kaldi b out", data_dir),
    "combine": ("prepare kaldi a out", "combine a b out", data_dir),
    "folds": ("folds --folds 3 a out", "folds --folds 2 b out", folds),
    "to-lhotse": ("to-lhotse a out", "to-lhotse b out", lambda: read_manifests([OUT])),
    "from-lhotse": ("prepare kaldi a out", "from-lhotse m out", data_dir),
    "features": (
        "features --segments a/segments scp:a/wav.scp ark,scp:out/f.ark,out/f.scp",
        "features --segments b/segments scp:b/wav.scp ark,scp:out/f.ark,out/f.scp",
        archive,
    ),
}


@pytest.fixture(params=CASES)
def case(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # it takes most of the time
    for seed, name in enumerate("ab"):
        keys = [f"{name}{n}" for n in range(3)]
        write_files(
            Path(name),
            wav_scp=f"{name} {write_audio(tmp_path / f'{name}.wav', speech(1, seed))}\n",
            segments="".join(f"{key} {name} 0.{n + 2} 0.{n + 3}\n" for n, key in enumerate(keys)),
            utt2spk="".join(f"{key} {key}\n" for key in keys),
        )
        Path(name, "phones.ctm").write_text(f"{name}0 1 0 0.1 {name}\n")
    step("to-lhotse", "b", "m")
    earlier, words, read = CASES[request.param]
    step(*earlier.split())
    return words.split(), read


def visible_files():
    paths = (p for p in OUT.rglob("*") if not any(part[0] == "." for part in p.parts))
    return {path: path.is_file() and path.read_bytes() for path in paths}


def test_a_kill_leaves_the_old_the_new_or_a_refusal(case, monkeypatch):
    words, read = case
    old, states = read(), {}

    def after_a_copy(change):
        def changing(*names, **options):
            if (seen := repr((visible_files(), list(OUT.rglob(".unfinished"))))) not in states:
                states[seen] = shutil.copytree(OUT, f"state{len(states)}")
            return change(*names, **options)

        return changing

    with monkeypatch.context() as patch:
        for name in ("replace", "rename", "unlink", "rmdir"):
            patch.setattr(os, name, after_a_copy(getattr(os, name)))
        step(*words)
    new, files = read(), visible_files()
    assert new != old
    assert len(states) > 2
    for state in states.values():
        shutil.rmtree(OUT)
        os.rename(state, OUT)
        with contextlib.suppress(InputError, FileNotFoundError):
            assert read() in (old, new), state
        step(*words)
        assert (read(), visible_files()) == (new, files), state


def test_a_full_disk_is_one_line_and_keeps_the_old_output(case):
    words, read = case
    old, limits = read(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (30, limits[1]))  # bytes; some tables are smaller
    try:
        said = step(*words, status=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert said.count("\n") == 1
    assert "/out/" in said
    assert read() == old
