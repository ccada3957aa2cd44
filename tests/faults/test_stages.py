"""Each stage is killed, or finds the disk full, at each step that changes its folder."""

import errno
import itertools
import os
import random
import re
from unittest import mock

import pytest
from hypothesis import settings

from uncertain_age.corpora.folds import fold_dirs
from uncertain_age.errors import InputError
from uncertain_age.kaldi.archives import read_array
from uncertain_age.kaldi.datadir import read_data_dir
from uncertain_age.storage.bundle import read_description, read_weights

LONG = settings().max_examples > 1000
STAGES = [("paper", n) for n in range(1, 7)] + [("compact", n) for n in (2, 4, 5)]
every_stage = pytest.mark.parametrize(("study", "stage"), STAGES, indirect=["study"])
over_what = pytest.mark.parametrize("old", [6, 0] if LONG else [6], ids="after{}".format)


def some(points, count):
    """All of them under `--hypothesis-profile long`."""
    return points if LONG else random.Random(0).sample(points, min(count, len(points)))


def contents(folder, *names):
    return [(folder / name).read_bytes() if (folder / name).exists() else None for name in names]


def model(folder):
    description = read_description(folder)
    weights = {name: array.tobytes() for name, array in read_weights(folder).items()}
    return description, weights, contents(folder, "held_out.jsonl")


def finished(study, stage):
    """What the next stage, or a reader, would take for this one's result; None if nothing."""
    try:
        if stage == 1:
            return [(u.id, u.speaker, u.age, u.source) for u in read_data_dir(study.data)]
        if stage == 2 and (study.data / "feats.scp").exists():
            arrays = [read_array(x) for u in read_data_dir(study.data) for x in (u.feats, u.vad)]
            tables = contents(study.data, "utt2num_frames", "utt2dur", "frame_shift")
            return [array.tobytes() for array in arrays], tables
        if stage == 3:
            return [read_data_dir(d) for s in ("train", "test") for d in fold_dirs(study.folds, s)]
        if stage == 4:
            return [model(folder) for folder in fold_dirs(study.model)]
    except InputError as error:
        if not re.search("no utt2spk|half written|not a finished|no such folder", str(error)):
            raise
    if stage == 5 and (study.score / "predictions.jsonl").exists():
        return contents(study.score, "predictions.jsonl", "metrics.json")
    if stage == 6 and (study.score / "report.html").exists():
        return contents(study.score, "report.html", "mae_tau.svg")
    return None


class Trial:
    """Stage `stage` of the new version, over `old` stages of the old one."""

    def __init__(self, study, stage, old):
        self.study, self.stage, self.start = study, stage, (min(old, stage), stage - 1)
        study.go_to(0, stage)
        self.new = finished(study, stage)
        study.go_to(self.start[0], stage)
        assert finished(study, stage) == self.new is not None
        self.files = study.files()
        study.go_to(*self.start)
        self.old = finished(study, stage)
        assert self.old != self.new

    def assert_whole_or_nothing(self):
        assert finished(self.study, self.stage) in (self.old, self.new, None)

    def assert_rerun_mends_it(self):
        self.study.run(self.stage)
        found = self.study.files()
        assert [n for n in found | self.files if found.get(n) != self.files.get(n)] == []


@over_what
@every_stage
def test_fuzz_the_moment_of_a_kill(study, stage, old):
    """A kill leaves the folder as it is, so copy that before each rename and removal."""
    trial, moments = Trial(study, stage, old), []

    def watched(change):
        def call(path, *others, **options):
            if os.path.lexists(path):
                moments.append(study.snapshot())
            return change(path, *others, **options)

        return call

    with mock.patch.multiple(
        os, **{n: watched(getattr(os, n)) for n in ("replace", "rename", "unlink")}
    ):
        study.run(stage)
    assert len(moments) > 2
    for moment in moments:
        study.restore(moment)
        trial.assert_whole_or_nothing()
    for moment in some(moments, 1 if stage == 6 else 3):
        study.restore(moment)
        trial.assert_rerun_mends_it()


@over_what
@every_stage
def test_fuzz_the_write_at_which_the_disk_is_full(study, stage, old):
    trial, full = Trial(study, stage, old), (errno.ENOSPC, os.strerror(errno.ENOSPC))
    with mock.patch.object(os, "fsync") as writes:
        study.run(stage)
    for room in some(range(writes.call_count), 1):
        study.go_to(*trial.start)
        outcomes = itertools.chain([None] * room, (OSError(*full) for _ in itertools.count()))
        with mock.patch.object(os, "fsync", side_effect=outcomes):
            said = study.run(stage, status=1)
        (line,) = [line for line in said.splitlines() if "error" in line]
        assert said.endswith(f"{line}\n")
        assert f"{study.work}/" in line
        assert full[1] in line
        assert not list(study.work.rglob("*.partial"))
        trial.assert_whole_or_nothing()
        trial.assert_rerun_mends_it()
