import pytest

from uncertain_age.age.evaluation import Case, evaluate
from uncertain_age.age.forecast import Forecast
from uncertain_age.age.paper.rows import Calibration, estimate_all
from uncertain_age.kaldi.datadir import Utterance
from uncertain_age.kaldi.labels import Age
from uncertain_age.report.page import render
from uncertain_age.uncertainty.aggregate import Pool

FITTED = Calibration(3, 4, 0.5, 0.25, 2, [(20, 1), (40, 3)], 5, 1, 1)


def case(key, corpus, low, high, estimate, sigma):
    pool = Pool(estimate, sigma**2 / 4, sigma**2 / 4)  # FITTED doubles σ again
    utterance = Utterance(key, key[0], age=Age(low, high), slices={"corpus": corpus})
    estimates = estimate_all(pool, pool, pool, estimate, FITTED)
    return Case(utterance, 1.0, estimates, Forecast(estimate, sigma), None, FITTED.tau)


CASES = [
    case("a1", "x", 20, 20, 22, 4),
    case("a2", "x", 20, 20, 26, 3),
    case("b1", "x", 60, 69, 54.5, 8),
    case("c1", "y", 25, 25, 26, 6),
]


def test_each_row_takes_its_own_mean_and_sigma():
    rows = estimate_all(Pool(10, 49, 49), Pool(30, 4, 100), Pool(50, 16, 64), 70, FITTED)
    assert {name: (age, round(sigma**2, 6)) for name, (age, sigma) in rows.items()} == {
        "homo_train": (70, 9),
        "homo_val": (70, 16),
        "last_frame": (10, 49),
        "frame_rho_1": (30, 100),
        "frame_rho_0.75": (30, 76),
        "frame_rho_0": (30, 4),
        "frame_rho_fitted": (30, 52),
        "chunk_rho_1": (50, 64),
        "chunk_rho_0.75": (50, 52),
        "chunk_rho_0": (50, 16),
        "chunk_rho_fitted": (50, 28),
        "scaled": (30, 400),
        "by_age": (30, 4),
    }


def test_the_protocol_worked_by_hand():
    metrics = evaluate(CASES, 0.9, [])  # weights of 1/8, 1/8, 1/4 and 1/2
    assert metrics["mae"] == pytest.approx(2 / 8 + 6 / 8 + 10 / 4 + 1 / 2)
    assert metrics["coverage"] == pytest.approx(7 / 8)
    assert metrics["slices"]["corpus"]["x"]["mae"] == pytest.approx(7)
    assert metrics["slices"]["age band"]["20–29"]["mae"] == pytest.approx(1.5 / 0.75)
    assert metrics["slices"]["age band"]["60 and over"]["bias"] == pytest.approx(-10)
    assert metrics["carried_tau"] == pytest.approx({"kept": 0.25, "mae": 4})
    assert metrics["mae_tau"]["mae"] == pytest.approx([6, 4, 2, 4])


def test_a_single_case_still_gives_a_page():
    context = {
        "system": "s",
        "kind": "paper",
        "folds": 1,
        "epochs": 1,
        "trained_on": [],
        "statuses": {},
    }
    metrics = context | {"unlabelled": 0, "fitted": vars(FITTED)} | evaluate(CASES[:1], 0.9, [])
    assert "<b>2.00</b>" in render(metrics)[0]
