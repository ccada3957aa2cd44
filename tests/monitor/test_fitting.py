import json
import shutil
from pathlib import Path

import made_posteriors as made
import numpy as np
import pytest

from uncertain_age import monitor
from uncertain_age.errors import InputError
from uncertain_age.monitor.cases import Case
from uncertain_age.monitor.fitting import fit_monitor
from uncertain_age.monitor.posteriors import Format
from uncertain_age.screening.bundled import BUNDLED
from uncertain_age.storage import bundle

HIDDEN = "hidden", "hidden_shift", "hidden_spread"
FORMAT_1 = Path(__file__).parent / "monitor_format_1"


@pytest.fixture(scope="module")
def fitted():
    posteriors, labels, _, _ = made.corpus(0, 150)
    return monitor.fit(posteriors, alignments=labels)


def coverage(scores, truths):
    return np.mean([s.lower <= truth <= s.upper for s, truth in zip(scores, truths, strict=True)])


def test_accuracy_is_predicted_and_the_interval_holds_at_any_level(fitted):
    posteriors, _, _, truths = made.corpus(1, 300)
    for level in (0.5, 0.9):
        scores = [fitted.score(p, level=level) for p in posteriors]
        assert coverage(scores, truths) == pytest.approx(level, abs=0.08)
    assert np.corrcoef([s.predicted_accuracy for s in scores], truths)[0, 1] > 0.93
    assert np.mean([s.upper - s.lower for s in scores]) < 0.3
    assert np.mean([s.unfamiliar for s in scores]) < 0.02
    assert (scores[0].unit, fitted.summary["silence"]) == ("frame", [0])


@pytest.mark.parametrize("filler", [0, 5])
def test_a_long_confident_silence_does_not_pass_for_accuracy(fitted, filler):
    """Not even where its class was never silence in fitting."""
    p = made.corpus(2, 1, (2, 2))[0][0]
    padding = np.tile(np.eye(made.CLASSES, dtype=np.float32)[filler], (3000, 1))
    plain, short, long = (
        fitted.score(np.vstack([padding[:n], p, padding[:n]])) for n in (0, 99, 3000)
    )
    assert long.measures["entropy"] < plain.measures["entropy"] / 10
    assert long.predicted_accuracy == pytest.approx(short.predicted_accuracy, abs=1e-6)
    assert long.predicted_accuracy == pytest.approx(plain.predicted_accuracy, abs=0.05)
    nothing = fitted.score(padding)
    assert (nothing.status, nothing.predicted_accuracy, nothing.upper) == ("no_speech", 0, 1)


def test_another_length_or_a_pause_changes_little_though_fitting_saw_none():
    posteriors, _, _, truths = made.corpus(18, 60, phones=45)
    fitted = monitor.fit([p[15:255] for p in posteriors], accuracies=truths)
    for p, _, _, truth in zip(*made.corpus(19, 5, (2, 5), phones=400), strict=True):
        paused = np.vstack([p[15:-15], p[:1].repeat(500, axis=0)])
        for score in map(fitted.score, (p[15:-15], paused)):
            assert (score.predicted_accuracy, score.unfamiliar) == (
                pytest.approx(truth, abs=0.1),
                False,
            )


def test_the_interval_holds_for_lengths_that_fitting_never_saw():
    def corpus(seed, count, phones):
        random = np.random.default_rng(seed)
        drawn = (random.uniform(2, 6, count), random.integers(*phones, count))
        found = [made.utterance(random, *own)[:2] for own in zip(*drawn, strict=True)]
        return [p for p, _ in found], [made.accuracy(*own) for own in found]

    posteriors, truths = corpus(0, 120, (15, 40))
    fitted = monitor.fit(posteriors, accuracies=truths)
    for phones, unfamiliar in (((80, 120), False), ((5, 9), True)):
        posteriors, truths = corpus(1, 50, phones)
        scores = list(map(fitted.score, posteriors))
        assert coverage(scores, truths) > 0.8
        assert {score.unfamiliar for score in scores} == {unfamiliar}


def test_a_window_does_not_take_the_start_of_a_stuck_class_for_speech(fitted):
    poor = made.corpus(2, 1, (2, 2), phones=60)[0][0][15:215]
    stuck = np.tile(np.eye(made.CLASSES)[5] * 0.988 + 0.001, (300, 1))
    scores = [score for *_, score in fitted.windows(np.vstack([poor, stuck]), 1, 0.25)]
    assert [score.measures["speech_seconds"] for score in scores[4:9]] == [1, 0.75, 0.5, 0.25, 0]
    assert max(score.lower for score in scores) < 0.5


def test_pruned_and_full_posteriors_do_not_pass_for_each_other(fitted):
    full, _, _, truths = made.corpus(20, 30)
    pruned = [p.round(4) for p in full]
    own = monitor.fit(pruned, accuracies=truths)
    for fit, posteriors, share in ((fitted, pruned, 1), (own, full, 1), (own, pruned, 0)):
        assert np.mean([fit.score(p).unfamiliar for p in posteriors]) == share


@pytest.mark.parametrize("form", [np.float16, lambda p: np.log(p).astype(np.float16), list])
def test_other_types_of_the_same_posteriors_score_alike(fitted, form):
    for p in made.corpus(21, 5)[0]:
        found, expected = fitted.score(form(p)), fitted.score(p)
        assert (found.lower, found.upper) == pytest.approx(
            (expected.lower, expected.upper), abs=0.02
        )


def test_one_frame_says_nothing(fitted):
    score = fitted.score(made.corpus(22, 1)[0][0][20:21])
    assert (score.lower, score.upper, score.measures["m_curve"]) == (0, 1, {})


def test_labels_go_by_position():
    class Sorted(list):
        """As a column of a sorted pandas table, which is indexed by its old row numbers."""

        def __getitem__(self, n):
            return super().__getitem__(-1 - n)

    posteriors, _, _, truths = made.corpus(23, 20)
    expected = monitor.fit(posteriors, accuracies=truths).summary
    assert monitor.fit(iter(posteriors), accuracies=Sorted(truths)).summary == expected
    with pytest.raises(InputError, match="not a mapping"):
        monitor.fit(posteriors, accuracies=dict(enumerate(truths)))


def test_a_hidden_layer_in_float16_does_not_overflow():
    posteriors, _, hidden, truths = made.corpus(24, 20)
    found = []
    for kind in (np.float16, np.float64):
        layers = [(9 * own).astype(kind) for own in hidden]
        fitted = monitor.fit(posteriors, accuracies=truths, hidden=layers)
        found.append([fitted.score(posteriors[0], layers[0]).measures[name] for name in HIDDEN])
    assert found[0] == pytest.approx(found[1], rel=0.01)


def test_posteriors_that_change_between_passes_are_refused():
    cases = [Case(str(n), p) for n, p in enumerate(made.corpus(25, 12)[0])]
    passes = iter([cases, cases, cases[1:]])
    with pytest.raises(InputError, match="changed while"):
        fit_monitor(passes.__next__, Format(columns=made.CLASSES))


def test_ctc_blanks_are_found_and_left_out():
    posteriors, _, _, truths = made.corpus(3, 120, blank=True)
    ctc = monitor.fit(posteriors, accuracies=truths, unit="character", frame_shift=0.02)
    poor = made.corpus(4, 1, (1, 1), blank=True)[0][0]
    score = ctc.score(poor)
    assert (ctc.summary["silence"], score.unit) == ([0], "character")
    assert score.measures["confidence"] > 0.75 > 0.45 > score.predicted_accuracy
    assert score.measures["m_delta"] is None


def test_unfamiliar_input_gets_no_interval_to_trust():
    posteriors, labels, _, _ = made.corpus(5, 60, (6, 7))
    clean_only = monitor.fit(posteriors, alignments=labels)
    babble = np.random.default_rng(0).dirichlet([0.01] * made.CLASSES, 300)  # sure, and senseless
    for strange in (made.corpus(6, 1, (1, 1))[0][0], babble):
        score = clean_only.score(strange)
        assert (score.unfamiliar, score.lower, score.upper) == (True, 0, 1)


def test_without_labels_there_is_drift_and_a_ranking():
    unlabelled = monitor.fit(made.corpus(7, 40, (6, 7))[0])
    scores = [unlabelled.score(made.corpus(8, 1, (s, s))[0][0]) for s in (6.5, 4, 1)]
    assert {(s.predicted_accuracy, s.lower, s.upper, s.unit) for s in scores} == {(None,) * 4}
    assert scores[0].drift < scores[1].drift < scores[2].drift
    assert scores[0].merit > scores[1].merit > scores[2].merit
    assert [s.unfamiliar for s in scores] == [False, True, True]


def test_windows_follow_a_change_and_are_calibrated(fitted):
    (good,), _, _, _ = made.corpus(9, 1, (6, 6), phones=60)
    (poor,), _, _, _ = made.corpus(9, 1, (1.5, 1.5), phones=60)
    windows = list(fitted.windows(np.vstack([good, poor]), 2, 1))
    assert [w[:2] for w in windows[:2]] == [(0, 2), (1, 3)]
    assert windows[-1][1] == pytest.approx((len(good) + len(poor)) / 100)
    assert windows[0][2].lower > 0.7 > 0.5 > windows[-1][2].upper
    scores, truths = [], []
    for p, labels in zip(*made.corpus(10, 80)[:2], strict=True):
        for start, end, score in fitted.windows(p, 1, 1):
            span = slice(round(100 * start), round(100 * end))
            scores.append(score)
            truths.append(made.accuracy(p[span], labels[span]))
    assert 0.82 < coverage(scores, truths) < 0.97


def test_a_speakers_interval_allows_for_errors_that_are_shared():
    def speakers(seed, count):
        posteriors, _, _, truths = made.corpus(seed, 6 * count, (2, 5), phones=12)
        accents = np.random.default_rng(seed).normal(0, 0.035, count)  # which no measure can see
        return posteriors, (truths + accents.repeat(6)).clip(0, 1)

    posteriors, truths = speakers(11, 60)
    names = np.arange(360) // 6
    fitted = monitor.fit(posteriors, accuracies=truths, speakers=names, conditions=["x"] * 360)
    posteriors, truths = speakers(12, 80)
    pools = [monitor.Pooled(fitted) for _ in range(80)]
    singles = [fitted.score(p) for p in posteriors]
    for n, score in enumerate(singles):
        pools[n // 6].add(score)
    scores = [pool.score() for pool in pools]
    assert coverage(scores, truths.reshape(80, 6).mean(axis=1)) >= 0.85
    assert np.median([s.upper - s.lower for s in scores]) < 0.9 * np.median(
        [s.upper - s.lower for s in singles]
    )
    assert scores[0].predicted_accuracy == pytest.approx(
        np.mean([s.predicted_accuracy for s in singles[:6]])
    )


def test_hidden_activations_are_used_and_then_required():
    posteriors, labels, hidden, _ = made.corpus(13, 30)
    fitted = monitor.fit(posteriors, alignments=labels, hidden=hidden)
    assert not fitted.score(posteriors[0], hidden[0]).unfamiliar
    assert fitted.score(posteriors[0], hidden[0] + 30).unfamiliar
    for wrong, cause in (
        (None, "12 units"),
        (hidden[0][1:], "frames"),
        (hidden[0] * np.nan, "NaN"),
    ):
        with pytest.raises(InputError, match=cause):
            fitted.score(posteriors[0], wrong)


def test_alignments_at_the_full_rate_fit_a_subsampled_model():
    posteriors, labels, _, _ = made.corpus(14, 20)
    own = monitor.fit(posteriors, alignments=labels, frame_shift=0.03)
    full = monitor.fit(posteriors, alignments=[a.repeat(3)[:-1] for a in labels], frame_shift=0.03)
    assert own.score(posteriors[0]) == full.score(posteriors[0])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda a: 2 * a + 1, "ids from 1 to .*transition ids"),
        (lambda a: (a + 1) % made.CLASSES, "match their alignments in only"),
        (lambda a: a[:-9], "frames, but its alignment has"),
    ],
)
def test_alignments_that_do_not_match_are_refused(change, cause):
    posteriors, labels, _, _ = made.corpus(15, 12, (5, 7))
    with pytest.raises(InputError, match=cause):
        monitor.fit(posteriors, alignments=[change(a) for a in labels])


def test_too_few_speakers_says_how_many_are_needed(fitted):
    posteriors, _, _, truths = made.corpus(16, 12)
    with pytest.raises(InputError, match="needs 9 labelled speakers, but there are 3"):
        monitor.fit(posteriors, accuracies=truths, speakers=np.arange(12) % 3)
    with pytest.raises(InputError, match="needs 999 calibration speakers, but there are 150"):
        fitted.score(posteriors[0], level=0.999)


def test_a_saved_monitor_scores_the_same(fitted, tmp_path):
    fitted.save(tmp_path)
    p = made.corpus(17, 1)[0][0]
    assert monitor.load(tmp_path).score(p) == fitted.score(p)


def test_format_1_still_opens():
    expected = json.loads((FORMAT_1 / "expected.json").read_text())
    found = monitor.load(FORMAT_1).score(np.array(expected.pop("posteriors"))).as_row()
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("model.safetensors", lambda data: data[:-9], "not the file"),
        ("model.json", lambda data: data[:40], "damaged JSON"),
        ("model.json", lambda data: data.replace(b'version": 1', b'version": 2'), "version 2"),
        ("model.json", lambda data: data.replace(b'"monitor"', b'"age"'), "not a monitor"),
        ("model.json", lambda data: data.replace(b'"unit"', b'"x"'), "lacks 'unit'"),
        ("model.json", lambda data: data.replace(b'ns": 12', b'ns": 13'), "do not match"),
        ("model.json", lambda data: data.replace(b"false", b'"false"'), "true or false"),
        ("model.json", lambda data: data.replace(b'ft": 0.01', b'ft": 0.03'), "do not match"),
        ("model.json", lambda data: data.replace(b'ft": 0.01', b'ft": "x"'), "damaged"),
    ],
)
def test_a_damaged_folder_is_one_clear_error(tmp_path, name, damage, cause):
    path = shutil.copytree(FORMAT_1, tmp_path / "m") / name
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=f"^{tmp_path}.*{cause}"):
        monitor.load(tmp_path / "m")


def test_no_array_of_the_wrong_shape_opens(tmp_path):
    description, weights = bundle.read_description(FORMAT_1), bundle.read_weights(FORMAT_1)
    for name, array in weights.items():
        bundle.save_bundle(tmp_path, description, weights | {name: array.ravel()[:1]})
        with pytest.raises(InputError, match="do not match"):
            monitor.load(tmp_path)


def test_an_age_model_neither_opens_nor_is_overwritten(fitted, tmp_path):
    shutil.copy(BUNDLED / "compact/model.json", tmp_path)
    for action in (monitor.load, fitted.save):
        with pytest.raises(InputError, match=r"(not a|is no) monitor"):
            action(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["model.json"]
