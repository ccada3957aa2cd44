"""Each measure against a direct transcription of its formula."""

import made_posteriors as made
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial import distance

from uncertain_age import monitor
from uncertain_age.errors import InputError
from uncertain_age.monitor import measures
from uncertain_age.monitor.learning import Learner, same_class_shares
from uncertain_age.monitor.reference import Output
from uncertain_age.monitor.silence import frame_accuracy

DELAYS = [1, 2, 3, 4, 5, *range(10, 81, 5)]


def direct_curve(p, delays=DELAYS):
    p = np.maximum(p.astype(float), 1e-10)

    def kl(a, b):
        return np.sum(a * np.log(a / b), axis=1)

    return {d: np.mean(kl(p[:-d], p[d:]) + kl(p[d:], p[:-d])) for d in delays if d < len(p)}


def direct_coactivation(p):
    return sum(np.outer(row**0.1, row**0.1) for row in p.astype(float)) / len(p)


@given(
    st.integers(1, 130),
    st.sampled_from([2, 40, 1100]),
    st.sampled_from([0.01, 1.0]),
    st.sampled_from([(np.float32, 1e-4), (np.float64, 1e-9)]),
)
def test_plain_measures(frames, classes, sharpness, precision):
    p = np.random.default_rng(frames).dirichlet([sharpness] * classes, frames).astype(precision[0])
    found, curve = monitor.measure(p), direct_curve(p)
    floored, close = np.maximum(p.astype(float), 1e-10), {"rel": precision[1], "abs": precision[1]}
    assert found["m_curve"] == pytest.approx(curve, **close)
    long = [value for d, value in curve.items() if d >= 20]
    assert found["m_measure"] == (pytest.approx(np.mean(long), **close) if frames > 20 else None)
    assert found["entropy"] == pytest.approx(-np.sum(floored * np.log(floored)) / frames, **close)
    assert found["confidence"] == pytest.approx(p.max(axis=1).mean(), **close)


@pytest.mark.parametrize("shift", [0.005, 0.01, 0.03])
def test_many_classes_at_any_frame_shift(shift):
    p = np.random.default_rng(0).dirichlet([0.1] * 1100, 411)
    curve = monitor.measure(p, shift)["m_curve"]
    assert curve == pytest.approx(direct_curve(p, measures.delays(shift)), rel=1e-9)


def test_an_hour_in_float32_keeps_its_precision():
    p = np.random.default_rng(0).dirichlet([0.3] * 8, 360_000).astype(np.float32)
    assert monitor.measure(p)["m_curve"][80] == pytest.approx(direct_curve(p, [80])[80], rel=1e-5)


def test_a_constant_output_has_a_flat_curve():
    curve = monitor.measure(np.tile(np.float32([0.7, 0.2, 0.1]), (200, 1)))["m_curve"]
    assert all(0 <= value < 1e-5 for value in curve.values())


def test_delays_keep_their_time_at_another_frame_shift():
    p = made.corpus(0, 1)[0][0]
    found = monitor.measure(p, frame_shift=0.03)
    long = [7, 8, 10, 12, 13, 15, 17, 18, 20, 22, 23, 25, 27]
    assert list(found["m_curve"]) == [1, 2, 3, 5, *long]
    assert found["m_measure"] == pytest.approx(np.mean([*direct_curve(p, long).values()]), rel=1e-4)


def test_fitted_measures():
    (*training, p), (*alignments, _), (*layers, hidden), _ = made.corpus(1, 9, (5, 6))
    silent = np.arange(made.CLASSES) == 0
    outputs = list(map(Output, training, layers))
    learner = Learner(0.01, silent, np.ones(len(silent)))
    for output in outputs:
        learner.add(output)
    reference = learner.reference(0.6, same_class_shares(alignments, silent, 0.01))
    found = reference.compare(Output(p, hidden))

    speech = [o.posteriors[o.posteriors.argmax(axis=1) > 0] for o in outputs]
    spread = hidden.std(axis=0).mean()  # its pauses are short, so every frame counts
    hidden, p = hidden[p.argmax(axis=1) > 0], p[p.argmax(axis=1) > 0]
    assert found["speech_seconds"] == pytest.approx(len(p) / 100)
    assert found["speech_entropy"] == pytest.approx(stats.entropy(p, axis=1).mean(), rel=1e-4)
    assert found["speech_confidence"] == pytest.approx(p.max(axis=1).mean())
    assert found["thresholded_confidence"] == pytest.approx(np.mean(p.max(axis=1) > 0.6))

    usual = direct_coactivation(np.concatenate(speech))
    assert reference.coactivation == pytest.approx(usual, rel=1e-4)
    differences = direct_coactivation(p) - usual
    assert found["coactivation"] == pytest.approx(np.sqrt(np.mean(differences**2)), rel=1e-3)

    curve = np.array([*direct_curve(p).values()])
    assert found["speech_m_measure"] == pytest.approx(curve[7:].mean(), rel=1e-4)
    assert found["speech_m_next"] == pytest.approx(curve[0], rel=1e-4)
    pairs = [[len(own) - d for d in DELAYS] for own in speech]
    usual = np.average([[*direct_curve(own).values()] for own in speech], 0, pairs)
    ratios = np.log((curve + 0.01) / (usual + 0.01))
    assert found["m_curve_distance"] == pytest.approx(np.sqrt(np.mean(ratios**2)), rel=1e-3)

    spoken = [a[a > 0] for a in alignments]
    q = np.array(
        [np.mean([a[i] == a[i + d] for a in spoken for i in range(len(a) - d)]) for d in DELAYS]
    )
    within, across = np.linalg.lstsq(np.stack([q, 1 - q], axis=1), curve)[0]
    assert found["m_delta"] == pytest.approx(across - within, rel=1e-4)

    rows = np.concatenate([o.hidden[o.posteriors.argmax(axis=1) > 0] for o in outputs])
    covariance = np.cov(rows.T, bias=True)
    inverse = np.linalg.inv(covariance + 0.01 * np.diag(covariance).mean() * np.eye(12)) / 12
    distances = [distance.mahalanobis(row, rows.mean(axis=0), inverse) for row in hidden]
    assert found["hidden"] == pytest.approx(np.mean(distances), rel=1e-4)
    assert found["hidden_spread"] == pytest.approx(spread / rows.std(axis=0).mean(), rel=1e-4)
    shift = distance.mahalanobis(hidden.mean(axis=0), rows.mean(axis=0), inverse)
    assert found["hidden_shift"] == pytest.approx(shift, rel=1e-3)


def test_the_measures_of_changes_and_pauses():
    def peaked(top):
        return Output(np.eye(3)[top] * 0.85 + 0.05)

    silent = np.array([True, False, False])
    learner = Learner(0.01, silent, np.array([3, 2, 1]))
    learner.add(peaked([1, 1, 2]))
    found = learner.reference(None, None).compare(peaked([0] * 40 + [1, 1, 1, 2] + [0] * 5))
    assert found["change_rate"] == pytest.approx(2 / 0.04)
    assert found["speech_share"] == pytest.approx(4 / (25 + 4 + 5))
    assert found["pause_doubt"] == pytest.approx(30 * 0.1 / 4)
    assert found["m_delta"] is found["hidden"] is found["speech_m_measure"] is None


def test_the_threshold_lets_as_many_frames_through_as_are_right():
    confidences = np.random.default_rng(0).random(1000)
    assert np.mean(confidences > measures.confidence_threshold(confidences, 0.8)) == 0.8


def test_rightly_recognised_silence_is_no_accuracy():
    silent = np.array([True, False, False])
    top, labels = np.array([0, 0, 0, 1, 1, 0, 2]), np.array([0, 0, 0, 1, 2, 1, 0])
    assert frame_accuracy(top, labels, silent, top > 0) == 1 / 4
    assert frame_accuracy(top[:3], labels[:3], silent, top[:3] > 0) is None


def test_every_form_of_the_same_posteriors_measures_the_same():
    p = made.corpus(2, 1)[0][0]
    states = np.hstack([0.25 * p, 0.75 * p[:, ::-1]])
    for other in (
        monitor.measure(np.log(p)),
        monitor.measure(np.log(p) + 7, softmax=True),
        monitor.measure(np.asfortranarray(p)),
        monitor.measure(states, class_map=[*range(12), *range(11, -1, -1)]),
    ):
        assert other["m_curve"] == pytest.approx(monitor.measure(p)["m_curve"], rel=1e-3)
    assert monitor.measure(np.array([[0, -np.inf]] * 3))["entropy"] == pytest.approx(0, abs=1e-8)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ([[3.0, -2.0]], "if they are logits"),
        ([[-40.0, -52.0]], "exponentials of frame 0 sum to"),
        ([[0.5, 0.5], [0.9, 0.9]], "frame 1 sum to 1.8"),
        ([[0.0, 0.0]], "sum to 0"),
        ([[np.nan, 1.0]], "NaN"),
        ([0.5, 0.5], r"\(frames, classes\)"),
        ([[1.0]], "two classes"),
        (np.empty((0, 3)), "has no frames"),
    ],
)
def test_what_is_no_posterior_is_told_why(values, cause):
    with pytest.raises(InputError, match=cause):
        monitor.measure(np.array(values))


@pytest.mark.parametrize("softmax", [False, True])
@pytest.mark.parametrize("form", [np.asarray, np.log, np.float16])
def test_transposed_posteriors_are_refused(form, softmax):
    with pytest.raises(InputError, match="transpose it"):
        monitor.measure(form(made.corpus(0, 1)[0][0]).T, softmax=softmax)


def test_rounded_probabilities_get_no_softmax():
    with pytest.raises(InputError, match="probabilities already"):
        monitor.measure(made.corpus(0, 1)[0][0].round(2), softmax=True)


def test_a_class_map_over_the_limit_is_refused_before_allocating():
    with pytest.raises(InputError, match="100,000 frames of 1,000,001 classes are over the limit"):
        monitor.measure(np.full((100_000, 2), 0.5), class_map=[0, 10**6])
