"""On the simulated corpus, which tests the code and says nothing about real speech."""

import csv
import errno
import itertools
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from support import ROOT, cli, lines, run, write_audio, write_files

from uncertain_age.audio.noise import Condition
from uncertain_age.cli import multistream as command
from uncertain_age.cli.parser import build_parser
from uncertain_age.errors import InputError
from uncertain_age.kaldi.readers import parse_matrix, read_entries
from uncertain_age.multistream import adapt
from uncertain_age.multistream.develop import Choice
from uncertain_age.multistream.recogniser import Recogniser
from uncertain_age.multistream.results import correlations
from uncertain_age.multistream.selector import COLUMNS, Selector

CONFIG = """--bands=3
--band-units=16
--fusion-units=32
--epochs=6
--learning-rate=0.01
--snrs=0
--most-train=60
--most-dev=9
--most-test=9
--adapt-steps=2
--training-noise=narrowband
--write-streams=true
"""
NOISE = "=<b>$hum$"  # a user's name for it


def in_this_process(words):
    """Run the experiment without a launcher, which is quicker; return the jobs that it ran."""
    ran = []

    def run_jobs(args, name, log_dir, pending, unfinished):
        for job in pending:
            ran.append(name)
            command.run(build_parser().parse_args([*args.argv, "--job", str(job)]))
        assert not unfinished()

    args = build_parser().parse_args(words)
    args.argv = words
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(command, "run_jobs", run_jobs)
        patch.setattr("uncertain_age.training.device.tune_process", lambda: None)
        patch.setattr("os.environ", dict(os.environ))
        command.run(args)
    return ran


@pytest.fixture(scope="module")
def words(tmp_path_factory):
    folder = write_files(tmp_path_factory.mktemp("phones"), conf=CONFIG)
    write_audio(folder / f"noise/{NOISE}.wav", 0.1 * np.sin(1.7 * np.arange(9999) ** 1.01))
    cli("prepare", "simulated", "--speakers", 120, folder / "data/simulated")
    options = [
        "multistream",
        "--config",
        folder / "conf",
        "--noise-dir",
        folder / "noise",
        "--nj",
        3,
    ]
    options += ["--noises", f"narrowband,{NOISE}", "--only", "snr_db=35", folder / "data/simulated"]
    return [*map(str, options), str(folder / "exp/own")]


@pytest.fixture(scope="module")
def experiment(words):
    assert len(in_this_process(words)) == 4 + 2 + 3
    return command._experiment(build_parser().parse_args(words))


def table(folder, name="results.tsv"):
    with (folder / name).open() as stream:
        return {row["noise"]: row for row in csv.DictReader(stream, delimiter="\t")}


def test_phones_are_learnt_and_the_monitor_ranks_streams(experiment):
    rows = table(experiment.folder)
    assert list(rows) == ["clean", "narrowband", f"'{NOISE}"]  # which is no formula
    assert list(rows["clean"]) == [
        "noise",
        "snr_db",
        "conventional",
        "all_bands",
        "selected",
        "oracle",
        "adapted",
    ]
    assert float(rows["clean"]["conventional"]) < 50
    assert list(table(experiment.folder, "results_noisy_training.tsv")) == list(rows)
    clean = json.loads((experiment.folder / "metrics.json").read_text())["trainings"]["clean"]
    assert clean["correlations"]["fitted"]["streams"] > 0.3
    assert clean["rows"][1]["fletcher"] == pytest.approx(
        np.prod(clean["rows"][1]["band_errors"]) / 1e4, abs=0.01
    )


def test_the_table_follows_from_the_archives(experiment):
    folder = experiment.folder / "clean"
    decoder = Recogniser.load(folder / "streams", torch.device("cpu")).decoder
    weights = Choice.read(folder, "narrowband").weights
    truths = {u.id: experiment.corpus.sequence(u) for u in experiment.corpus.sets["test"]}

    def errors(name, system):
        found = read_entries(f"ark:{folder}/test/narrowband_0dB/{name}.ark", parse_matrix)
        counts = [decoder.errors(logs, weights[system], truths[key]) for key, logs in found]
        return 100 * np.array(counts) / sum(map(len, truths.values()))

    row = table(experiment.folder)["narrowband"]
    assert float(row["selected"]) == pytest.approx(errors("selected", "selected").sum(), abs=0.01)
    assert float(row["all_bands"]) == pytest.approx(errors("111", "all_bands").sum(), abs=0.01)
    best = np.min([errors(f"{n:03b}", "single") for n in range(1, 8)], axis=0)
    assert float(row["oracle"]) == pytest.approx(best.sum(), abs=0.01)
    assert list(lines(folder / "test/narrowband_0dB/ali.txt")) == list(truths)


def test_no_monitor_saw_the_noise_that_it_is_tested_in(experiment):
    folder = experiment.folder / "clean/monitors"
    assert {
        path.name: json.loads((path / "model.json").read_text())["fitted_in"]
        for path in folder.iterdir()
    } == {
        "all_noises": ["clean", "narrowband_0dB", f"{NOISE}_0dB"],
        "without_narrowband": ["clean", f"{NOISE}_0dB"],
        f"without_{NOISE}": ["clean", "narrowband_0dB"],
        "clean_only": ["clean"],
    }


def test_the_report_keeps_names_as_text(experiment):
    page = (experiment.folder / "report.html").read_text()
    assert (page.count("<img"), "<b>" in page, "&lt;b&gt;$hum$" in page) == (4, False, True)
    assert "These voices are simulated" in page


def test_a_full_disk_in_each_step_costs_only_what_is_unfinished(words, experiment, monkeypatch):
    def files():
        found = (path for path in experiment.folder.rglob("*") if path.is_file())
        return {path: path.read_bytes() for path in found}

    def failing(partial, target):
        if target.name == full and next(writes) == after:
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace(partial, target)

    before, replace, noisy = files(), Path.replace, experiment.folder / "noisy"
    (noisy / "streams/checkpoint").touch()  # as after a kill
    assert in_this_process(words) == []
    shutil.rmtree(noisy / "conventional")
    (noisy / "choices.json").write_text("{}")
    (noisy / "test/clean/figures.safetensors").write_bytes(b"")
    (noisy / "test/clean/11111.ark").touch()  # as from a run with more bands
    monkeypatch.setattr(Path, "replace", failing)
    for full, after in (("checkpoint", 3), ("model.json", 2), ("ali.txt", 0), ("metrics.json", 0)):  # noqa: B007
        writes = itertools.count()
        with pytest.raises(OSError, match="No space"):
            in_this_process(words)
        assert not list(experiment.folder.glob("re*"))  # results and the report
    full = None
    assert (in_this_process(words), files() == before) == ([], True)


@pytest.mark.parametrize(
    "line", ["--most-dev=3", "--most-test=1", "--band-units=100000", "--epoks=3", "--snrs=0;5"]
)
def test_a_bad_option_is_named_before_any_training(tmp_path, line):
    config = write_files(tmp_path, conf=line) / "conf"
    with pytest.raises(InputError, match=line.partition("=")[0]):
        in_this_process(["multistream", "--config", str(config), "data", str(tmp_path)])


@pytest.mark.parametrize("gain", [0.1, 0, -0.1])
def test_adaptation_is_undone_unless_the_monitor_sees_a_gain(experiment, monkeypatch, gain):
    folder = experiment.folder / "clean"
    recogniser = Recogniser.load(folder / "streams", torch.device("cpu"))
    monitor = Selector.load(folder / "monitors/without_narrowband")
    examples = experiment.examples(experiment.corpus.sets["test"], Condition("narrowband", 0))
    features = [example.features for example in examples]

    def entropy(own):
        tables = np.array([own.hear(f).measure(monitor.reference) for f in features])
        return np.nanmean(tables[:, -1, COLUMNS.index("speech_entropy")])

    before = entropy(recogniser)
    monkeypatch.setattr(Selector, "predict", lambda _, tables: np.full(tables.shape[:2], gain))
    result, seen = adapt.adapt(recogniser, monitor, features, np.zeros((9, 7)), 1, 10)
    assert (seen, entropy(recogniser)) == (pytest.approx(gain), before)
    assert entropy(result) < before if gain > 0 else result is recogniser


def test_the_three_correlations_are_apart():
    random = np.random.default_rng(0)
    condition, utterance, stream = (
        random.normal(size=s) for s in ((40, 1, 1), (40, 50, 1), (40, 50, 31))
    )
    truth = 9 * condition + 3 * utterance + stream
    assert correlations(9 * condition - 3 * utterance - stream, truth) == pytest.approx(
        {"conditions": 1, "utterances": -1, "streams": -1}, abs=0.02
    )
    assert correlations(stream - 9 * utterance, truth)["streams"] == 1


def test_stage_7_runs_on_the_simulated_corpus(words, monkeypatch):
    """All but one job is done here first, since each process takes seconds to load torch."""
    work = Path(words[-1]).parent.parent
    folder = work / "exp/simulated_paper/multistream"
    monkeypatch.setattr(command, "_write_results", lambda _: [folder / "results.tsv"])
    monkeypatch.setattr(command, "read_text", lambda _: "")
    config = str(ROOT / "conf/multistream_quick.conf")
    in_this_process(["multistream", "--config", config, *words[-4:-1], str(folder)])
    shutil.rmtree(folder / "clean/test/car_0dB")
    done = run(ROOT / "run.sh", "--stage", 7, "--nj", 1, "--work-dir", work)
    assert [path.name for path in (folder / "log").glob("*.log")] == ["phones_test.1.log"]
    rows = table(folder)
    assert done.stdout == (folder / "results.tsv").read_text()
    assert float(rows["car"]["snr_db"]) == 0
    assert float(rows["clean"]["selected"]) < 40


def test_stage_7_says_why_it_is_skipped(tmp_path):
    said = run(ROOT / "run.sh", "--corpus", "crema_d", "--stage", 7, "--work-dir", tmp_path).stderr
    assert said.splitlines()[1:] == [
        "Skipped: this corpus has no phone alignments; see --ctm and --ali-dir"
    ]
