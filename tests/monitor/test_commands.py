import json
import os
import threading
import tracemalloc

import kaldiio
import made_posteriors as made
import numpy as np
import pytest
from support import (
    ROOT,
    assert_valid_for_kaldi,
    cli,
    needs_kaldi,
    run,
    speech,
    write_audio,
    write_files,
)

from uncertain_age import monitor
from uncertain_age.kaldi.datadir import read_data_dir
from uncertain_age.kaldi.sources import AudioLoader
from uncertain_age.monitor.inputs import read_accuracies
from uncertain_age.monitor.scoring import Scorer

POSTERIORS, LABELS, HIDDEN, TRUTHS = made.corpus(0, 24, phones=12)
STEP = ROOT / "steps/monitor_posteriors.sh"


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """A monitor's folder, and the archive that it was fitted on, through a pipe."""
    folder = tmp_path_factory.mktemp("monitor")
    ark = made.write_ark(folder / "post.ark", POSTERIORS)
    alignments = made.write_alignments(folder / "ali", LABELS)
    cli("monitor", "fit", "--alignments", alignments, f"ark:cat {folder}/post.ark |", folder / "m")
    return folder / "m", ark


def rows(text):
    return [json.loads(line) for line in text.splitlines()]


def test_measure_reads_every_form_alike(command, tmp_path):
    states = [np.hstack([p / 2, p / 2]) for p in POSTERIORS[:2]]
    phones = write_files(tmp_path, map="".join(f"{n} ph{n % 12}\n" for n in range(24))) / "map"
    expected = monitor.measure(POSTERIORS[1])
    for words in (
        [made.write_ark(tmp_path / "a.ark", POSTERIORS[:2])],
        [made.write_ark(tmp_path / "b.ark", map(np.log, POSTERIORS[:2]), text=True)],
        [made.write_sparse(tmp_path / "c.ark", POSTERIORS[:2])],
        ["--class-map", phones, made.write_ark(tmp_path / "d.ark", states)],
    ):
        row = rows(command("measure", "--format", "jsonl", *words).out)[1]
        assert (row["id"], row["entropy"]) == ("u001", pytest.approx(expected["entropy"], rel=1e-4))
        assert row["m_curve"]["20"] == pytest.approx(expected["m_curve"][20], rel=1e-4)


def test_the_command_agrees_with_python(command, fitted):
    found = rows(command("score", "--format", "jsonl", *fitted).out)
    expected = monitor.fit(POSTERIORS, alignments=LABELS).score(POSTERIORS[3])
    assert [row["id"] for row in found] == [f"u{n:03d}" for n in range(24)]
    assert found[3]["predicted_accuracy"] == expected.predicted_accuracy
    stored = monitor.load(fitted[0]).score(POSTERIORS[3]).as_row()
    assert found[3] == json.loads(json.dumps({"id": "u003", **stored, "message": None}))


def test_one_bad_utterance_costs_only_itself_and_ids_stay_text(command, fitted, tmp_path):
    made.write_ark(tmp_path / "x.ark", [POSTERIORS[0], 3 * POSTERIORS[1], POSTERIORS[2][:, :5]])
    (tmp_path / "x.scp").write_text("=" + (tmp_path / "x.scp").read_text())
    said = command("score", "--format", "tsv", fitted[0], f"scp:{tmp_path}/x.scp", status=1)
    header, *body = (line.split("\t") for line in said.out.splitlines())
    assert [row[:2] for row in body] == [["'=u000", "ok"], ["u001", "error"], ["u002", "error"]]
    assert {len(row) for row in body} == {len(header)}
    assert "x.scp: u001: not posteriors: the probabilities of frame 0 sum to 3" in said.err
    table = command("score", fitted[0], f"scp:{tmp_path}/x.scp", status=1).out.splitlines()
    assert table[0].split()[:4] == ["id", "status", "predicted_accuracy", "lower"]


def test_error_rates_sparse_input_and_hidden_layers(command, tmp_path):
    sparse = made.write_sparse(tmp_path / "post", POSTERIORS, least=0.001)
    hidden = "--hidden", made.write_ark(tmp_path / "hidden.ark", HIDDEN)
    errors = made.write_lines(tmp_path / "wer", [1.3, *(1 - TRUTHS[1:20])])
    command("fit", "--error-rate", errors, "--unit", "phone", *hidden, sparse, tmp_path / "m")
    found = rows(command("score", "--format", "jsonl", *hidden, tmp_path / "m", sparse).out)
    assert np.corrcoef([row["predicted_accuracy"] for row in found], TRUTHS)[0, 1] > 0.7
    assert (found[0]["unit"], found[0]["m_delta"], found[0]["hidden"] > 0) == ("phone", None, True)
    assert "needs it" in command("score", tmp_path / "m", sparse, status=2).err


def test_training_posteriors_are_the_reference(command, fitted, tmp_path):
    training = made.corpus(1, 5, (9, 9))[0]
    command(
        "fit",
        "--reference",
        made.write_ark(tmp_path / "t.ark", training),
        fitted[1],
        tmp_path / "m",
    )
    found = rows(command("score", "--format", "jsonl", tmp_path / "m", fitted[1]).out)
    assert found[0]["predicted_accuracy"] is found[0]["unit"] is None
    assert np.corrcoef([row["m_curve_distance"] for row in found], TRUTHS)[0, 1] < -0.7


@pytest.mark.parametrize(
    ("option", "text", "cause"),
    [
        ("--accuracy", "u000 85\n", "t:1: u000: 85 is not a fraction"),
        ("--accuracy", "utt acc\nu000 0.5\n", "t:1: utt: 'acc' is not one number"),
        ("--accuracy", "u000;0,5\n", "t:1: separate the two fields"),
        ("--accuracy", "u000 nan\n", "t:1: u000: 'nan' is not one number"),
        ("--accuracy", "x 0.5\n", "no utterance has a label"),
        ("--error-rate", "u000 0\nu001 12\nu002 30\n", "percentages"),
        ("--error-rate", "u000 0\nu001 0\nu002 30\nu003 0\nu004 25\n", "percentages"),
        ("--accuracy", "u000 -31.5\nu001 -40\n", "mostly negative"),
        ("--accuracy", "u000 0.5\nu000 0.6\n", "t:2: u000: listed twice"),
        ("--class-map", "0 1\n1 99999999\n", "numbers below 1,048,576"),
        ("--class-map", "0 a\n2 b\n", "'2' is not a column from 0 to 1"),
        ("--utt2spk", "u000 a\n", "--utt2spk lacks u001"),
    ],
)
def test_a_bad_table_is_named_and_nothing_is_written(
    command, fitted, tmp_path, option, text, cause
):
    table = write_files(tmp_path, t=text) / "t"
    assert cause in command("fit", option, table, fitted[1], tmp_path / "m", status=1).err
    assert not list(tmp_path.glob("m/[!.]*"))


def test_accuracies_as_people_save_them(tmp_path):
    text = "\ufeff007\t0,85\r\n\r\nb  85 %\r\né .85 \r\nd 8.5E-01\r\ne -0.2\r\n"
    (path := tmp_path / "t").write_bytes(text.encode())
    expected = {"007": 0.85, "b": 0.85, "é": 0.85, "d": 0.85, "e": 0}
    assert read_accuracies(path, errors=False) == pytest.approx(expected)


def test_error_rates_do_not_pass_for_accuracies(command, fitted, tmp_path):
    for option, values in (("--accuracy", 1 - TRUTHS), ("--error-rate", TRUTHS)):
        table = made.write_lines(tmp_path / "t", values)
        said = command("fit", option, table, fitted[1], tmp_path / "m", status=1)
        assert "the accuracies fall as the recogniser grows surer" in said.err


def test_an_id_that_comes_twice_is_refused(command, fitted, tmp_path):
    post, ali = (
        f"ark:cat {path} {path} |" for path in map(fitted[0].with_name, ("post.ark", "ali"))
    )
    for words in (
        ["measure", post],
        ["score", "--window", 0.5, fitted[0], post],
        ["fit", post, tmp_path],
        ["fit", "--alignments", ali, fitted[1], tmp_path],
    ):
        (line,) = command(*words, status=1).err.splitlines()
        assert line.endswith(" |: has u000 twice")


def test_with_a_class_map_silence_goes_by_name(command, fitted, tmp_path):
    phones = "".join(f"{n} {'sil' if n == 0 else f'p{n}'}\n" for n in range(12))
    words = "--class-map", write_files(tmp_path, map=phones) / "map", fitted[1], tmp_path / "m"
    assert "silence or blank: sil;" in command("fit", *words).err
    assert "silence or blank: p3, sil;" in command("fit", "--silence", "sil:p3", *words).err
    assert "give phones" in command("fit", "--silence", 0, *words, status=2).err


def test_transposed_logits_show_by_their_sizes(command, tmp_path):
    ark = made.write_ark(tmp_path / "t.ark", [logits.T for logits in HIDDEN[:3]])
    assert "u001: has" in command("measure", "--softmax", "true", ark, status=1).err


def test_a_speaker_whose_utterances_all_fail_keeps_a_row(command, fitted, tmp_path):
    ark = made.write_ark(tmp_path / "x.ark", [np.empty((0, 0), np.float32), *POSTERIORS[:2]])
    speakers = made.write_lines(tmp_path / "utt2spk", ["\x1b[2Ja", "b", "b"])
    words = "--utt2spk", speakers, fitted[0], ark
    said = command("score", "--format", "jsonl", *words, status=1)
    failed, pooled = rows(said.out)
    assert (failed["status"], pooled["utterances"], list(failed)) == ("error", 2, list(pooled))
    assert "u000: has no frames" in said.err
    assert command("score", *words, status=1).out.splitlines()[1].startswith("\\x1b[2Ja ")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["measure", "--frame-shift", 30, "ark:x"], "0.001 to 0.2 seconds"),
        (["measure", "--classes", 10**9, "ark:x"], "2 to 1,048,576 classes"),
        (["measure", "--sofmax", "true", "ark:x"], "--softmax"),
        (["measure", "post.npy"], "not a Kaldi specifier"),
        (["score", "--level", 90, "m", "ark:x"], "such as 0.9"),
        (["score", "--hop", 1, "m", "ark:x"], "needs --window"),
        (["fit", "--utt2condition", "c", "ark:x", "m"], "needs --utt2spk"),
    ],
)
def test_wrong_usage_is_one_line(command, words, cause):
    (line,) = command(*words, status=2).err.splitlines()
    assert cause in line


@pytest.mark.parametrize("numbers", [(1, 2, 4), (0, 1, 2), ()])
def test_no_file_of_a_job_is_passed_over(command, fitted, tmp_path, numbers):
    write_files(tmp_path / "[x]", **{f"post.{n}.ark": "" for n in numbers})
    said = command("jobs", fitted[0], f"ark:{tmp_path}/[x]/post.JOB.ark", tmp_path, status=1)
    assert said.err.endswith(f"found {', '.join(map(str, numbers)) or 'none'}\n")


def test_a_named_pipe_is_read_by_one_job(command, fitted, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    data = fitted[0].with_name("post.ark").read_bytes()
    threading.Thread(target=pipe.write_bytes, args=[data], daemon=True).start()
    command("jobs", "--nj", 2, fitted[0], f"ark:{pipe}", tmp_path)
    assert len(rows((tmp_path / "scores.jsonl").read_text())) == 24


def test_a_damaged_or_empty_archive_is_one_line(command, fitted, tmp_path):
    for size, cause in ((9000, "u001: truncated"), (0, "holds no utterances")):
        (tmp_path / "x").write_bytes((fitted[0].parent / "post.ark").read_bytes()[:size])
        (line,) = command("score", fitted[0], f"ark:{tmp_path}/x", status=1).err.splitlines()
        assert f"{tmp_path}/x: {cause}" in line


def test_memory_does_not_grow_with_the_archive(fitted, tmp_path):
    def peak(count):
        ark = made.write_ark(tmp_path / "x.ark", POSTERIORS[:1] * count)
        tracemalloc.start()
        assert sum(1 for _ in scorer.utterances(ark)) == count
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    scorer = Scorer(monitor.load(fitted[0]), 0.9)
    assert peak(20) + 100_000 > peak(200)  # 200 hold 1.2 MB


def test_jobs_give_the_same_rows_and_are_not_repeated(command, fitted, tmp_path):
    speakers = "--utt2spk", made.write_lines(tmp_path / "utt2spk", np.arange(24) // 8)
    out = tmp_path / "my JOB's $out; é"
    words = STEP, "--nj", 2, *speakers, *fitted, out
    assert "2 job(s)" in run(*words).stderr
    for name, options in (("scores", ()), ("speakers", speakers)):
        expected = command("score", "--format", "jsonl", *options, *fitted).out
        assert (out / f"{name}.jsonl").read_text() == expected
    assert [row["utterances"] for row in rows(expected)] == [8, 8, 8]
    worst = [line.split("\t") for line in (out / "worst.tsv").read_text().splitlines()[1:]]
    predicted = [float(row[2]) for row in worst]
    assert (len(worst), predicted) == (24, sorted(predicted))
    assert np.corrcoef(predicted, [TRUTHS[int(row[0][1:])] for row in worst])[0, 1] > 0.9
    next((out / "parts").glob("2-*")).unlink()
    assert "1 job(s)" in run(*words).stderr


def test_an_installed_step_runs_kaldi_style_jobs_through_the_users_launcher(fitted, tmp_path):
    queue = '#!/bin/sh\necho "$1 $2 $3 $4 $5" >>calls\nexec uncertain-age launch "$@"'
    egs = write_files(tmp_path, **{"cmd.sh": "train_cmd=./queue.pl", "queue.pl": queue})
    (egs / "queue.pl").chmod(0o755)
    for job in (1, 2):
        kaldiio.save_ark(str(egs / f"post.{job}.ark"), {f"u{job}": POSTERIORS[job]})
    cli("install-recipe", egs)
    words = "--window", 1, "--hop", 9, "--nj", 2, fitted[0], "ark:cat post.JOB.ark |", "out"
    run("age/steps/monitor_posteriors.sh", *words, cwd=egs)
    assert (egs / "calls").read_text() == "--mem 4G --num-threads 1 JOBX=1:2\n"
    ends = [row["end"] for row in rows((egs / "out/scores.jsonl").read_text())]
    assert ends == [1, len(POSTERIORS[1]) / 100, 1, len(POSTERIORS[2]) / 100]


def test_degraded_copies_have_their_snr_speaker_and_alignment(tmp_path):
    clean = [0.3 * speech(0.6, seed) for seed in range(2)]
    paths = [write_audio(tmp_path / f"{n}.wav", samples) for n, samples in enumerate(clean)]
    write_audio(tmp_path / "noise/Hum.flac", 0.1 * np.sin(np.arange(999)), 8000)
    data = write_files(
        tmp_path / "dev",
        wav_scp=f"a/1 {paths[0]}\na/1-x {paths[1]}\n",
        utt2spk="a/1 a\na/1-x b\n",
        text="a/1 YES\na/1-x NO\n",
        ali="a/1 1 2\n",
    )
    options = "--noise-dir", tmp_path / "noise", "--noises", "hum,babble", "--snrs", "-5,10"
    run(
        ROOT / "steps/degrade_data.sh",
        *options,
        "--alignments",
        f"ark:{data}/ali",
        data,
        tmp_path / "out",
    )
    assert_valid_for_kaldi(tmp_path / "out")
    copies = read_data_dir(tmp_path / "out")
    assert [(u.speaker, u.text) for u in copies] == [("a", "YES")] * 4 + [("b", "NO")] * 4
    assert len({u.slices["condition"] for u in copies}) == 5
    for u in copies:
        original = clean[u.speaker == "b"]
        noise = AudioLoader().load(u.source)[0] - original
        snr, named = 10 * np.log10(np.sum(original**2) / np.sum(noise**2)), u.slices["condition"]
        assert (
            snr > 60
            if named == "clean"
            else snr == pytest.approx(float(named.split("_")[1][:-2]), abs=0.05)
        )
    assert (tmp_path / "out/ali.txt").read_text() == "".join(f"{u.id} 1 2\n" for u in copies[:4])


@needs_kaldi
def test_transition_ids_are_converted_by_kaldi(command, tmp_path):
    model = made.kaldi_model(tmp_path, LABELS)
    alignments = "--alignments", f"ark:gunzip -c {tmp_path}/ali.*.gz |"
    ark = made.write_ark(tmp_path / "post.ark", POSTERIORS)
    assert "transition ids" in command("fit", *alignments, ark, tmp_path / "a", status=1).err
    command("fit", *alignments, "--kaldi-model", model, ark, tmp_path / "a")
    command(
        "fit", "--alignments", made.write_alignments(tmp_path / "ali", LABELS), ark, tmp_path / "b"
    )
    assert (tmp_path / "a/model.json").read_text() == (tmp_path / "b/model.json").read_text()
    said = command(
        "fit",
        *alignments,
        "--kaldi-model",
        model,
        "--kaldi-ids",
        "phone",
        ark,
        tmp_path / "c",
        status=1,
    )
    assert "has 12 classes, but 13 are expected" in said.err


NNET3 = """input-node name=input dim=12
component name=softmax type=LogSoftmaxComponent dim=12
component-node name=softmax component=softmax input=input
"""


@needs_kaldi
def test_the_manuals_kaldi_commands(tmp_path):
    """Toy networks whose features are already the logits, and lattices of one path."""
    model = made.kaldi_model(tmp_path, LABELS)
    made.write_ark(tmp_path / "feats.ark", HIDDEN)
    for name, outputs in (
        ("nnet3", {"output": "softmax"}),
        ("chain", {"output": "input", "output-xent": "softmax"}),
    ):
        nodes = "".join(f"output-node name={n} input={source}\n" for n, source in outputs.items())
        folder = write_files(tmp_path / name, config=NNET3 + nodes)
        run("nnet3-init", folder / "config", folder / "raw")
        run("nnet3-am-init", model, folder / "raw", folder / "final.mdl")
    words = f"ark:{made.write_lines(tmp_path / 'words', [1] * len(LABELS))}"
    for job, half in ((1, "head"), (2, "tail")):
        ids, lattices = f"ark:{half} -12 ids |", f"ark:| gzip >lat.{job}.gz"
        run("linear-to-nbest", ids, words, "", "", lattices, cwd=tmp_path)
    (tmp_path / "steps").symlink_to(ROOT / "steps")
    section = (ROOT / "docs/monitoring.md").read_text().partition("## Kaldi")[2]
    script = section.partition("```bash")[2].partition("```")[0]
    run("bash", "-ec", f"ali_dir=. dir=nnet3 chain=chain decode=.\n{script}", cwd=tmp_path)
    for name in ("nnet3", "chain"):
        fitted = monitor.load(tmp_path / f"exp/monitor_{name}").summary["accuracy_range"]
        assert fitted == pytest.approx(np.percentile(TRUTHS, [5, 95]), abs=0.12)
    scores = rows((tmp_path / "exp/scores/scores.jsonl").read_text())
    assert [row["predicted_accuracy"] for row in scores] == pytest.approx([1] * 24, abs=1e-3)
