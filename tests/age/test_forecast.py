import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from uncertain_age.age.ensemble.errors import ErrorModel
from uncertain_age.age.ensemble.members import BINS, Evidence
from uncertain_age.age.ensemble.network import soft_label
from uncertain_age.age.forecast import Forecast, prior_tilt, training_prior, unwarp, warp
from uncertain_age.errors import UsageError
from uncertain_age.kaldi.labels import Age
from uncertain_age.uncertainty.conformal import Scores

LOGISTIC = Scores(stats.halflogistic.ppf(np.arange(1, 2000) / 2000).tolist(), [1] * 1999, 1999)
SKEWED = (-0.1, 0, 0.3), (0, 0.5, 1)
FLAT = [1 / 120] * 120


def test_a_forecast_agrees_with_draws_from_it():
    forecast, random = Forecast(float(warp(30)), 1.5, SKEWED), np.random.default_rng(0)
    own = random.uniform(0, 1, 400_000) * random.choice([-0.1, 0.3], 400_000)
    offsets = np.where(random.random(400_000) < 0.02, random.logistic(0, 0.15, 400_000), own)
    draws = unwarp(warp(30) + 1.5 * offsets).clip(0, 120)
    assert np.mean([forecast.score(age) for age in draws[:2000]] <= np.log(19)) == pytest.approx(
        0.9, abs=0.02
    )
    assert forecast.estimate() == pytest.approx((30, np.sqrt(np.mean((draws - 30) ** 2))), rel=0.01)
    assert forecast.interval(0.9, LOGISTIC) == pytest.approx(
        np.quantile(draws, [0.05, 0.95]), rel=0.01
    )
    assert forecast.probability(18, 40) == pytest.approx(
        np.mean((draws >= 18) & (draws < 40)), abs=0.003
    )


def test_a_prior_is_applied_by_bayes_rule():
    # The likelihood is N(30, 10) at ages 20 to 39; the model's own prior is flat.
    forecast = Forecast(30, 10, None, prior_tilt("20-29:1, 30-39:3", FLAT))
    assert forecast.probability(0, 30) == pytest.approx(0.25, abs=1e-3)
    inner = Forecast(30, 10, None, prior_tilt("20-39", FLAT))
    assert inner.interval(0.8, None) == pytest.approx(
        stats.truncnorm(-1, 1, 30, 10).interval(0.8), abs=0.02
    )


def test_an_even_prior_undoes_the_pull_of_the_training_ages():
    ages = np.random.default_rng(0).normal(45, 10, 2000).clip(5, 100)
    tilt = prior_tilt("1-119", training_prior(ages, np.ones(2000)))
    assert Forecast(35, 5, None, tilt).estimate()[0] < 34
    assert Forecast(55, 5, None, tilt).estimate()[0] > 56


@pytest.mark.parametrize(
    "text", ["", "adults", "30-20", "1-200", "13-17:0", "13-17:x", "13-17:0,5", "1-9:1e308"]
)
def test_a_prior_that_makes_no_sense_is_refused(text):
    with pytest.raises(UsageError, match="prior"):
        prior_tilt(text, FLAT)


@given(
    st.floats(1, 110),
    st.floats(0.4, 500),
    st.floats(0.05, 0.99),
    st.sampled_from([None, "5-9", "1-119"]),
)
def test_intervals_are_ordered_nested_and_possible(age, scale, level, prior):
    forecast = Forecast(float(warp(age)), scale, SKEWED, prior and prior_tilt(prior, FLAT))
    (low, high), (wide_low, wide_high) = (forecast.interval(p, LOGISTIC) for p in (level, 0.995))
    assert 0 <= wide_low <= low <= forecast.estimate()[0] <= high <= wide_high <= 120
    assert forecast.probability(0, 18) + forecast.probability(18, np.inf) == pytest.approx(1)


def test_a_range_is_spread_over_its_years():
    exact, decade = soft_label(Age(44.5, 44.5)), soft_label(Age(40, 49))
    assert unwarp(exact @ BINS) == pytest.approx(44.5, abs=0.1)
    assert unwarp(decade @ BINS) == pytest.approx(44.5, abs=0.3)
    assert decade.max() < exact.max()
    assert np.isfinite([soft_label(Age(age, age)) for age in (0.5, 120)]).all()


def evidence(centre=3.8, seconds=6, distance=1):
    """Networks that claim a σ of 0.15."""
    return Evidence.of(np.r_[0.5, 0, distance, -0.5 * ((BINS - centre) / 0.15) ** 2], seconds)


@pytest.fixture(scope="module")
def errors():
    """Fitted where the true σ is 0.3 / √seconds."""
    random = np.random.default_rng(0)
    cases = random.uniform([3.5, 1, 0.95], [4.1, 6, 1.05], (4000, 3))
    truths = random.normal(cases[:, 0] + 0.05, 0.3 / np.sqrt(cases[:, 1]))
    return ErrorModel.fit([evidence(*case) for case in cases], truths, np.ones(4000), 4000)


def test_the_error_model_finds_the_true_scale_and_shift(errors):
    for seconds in (1.5, 5):
        forecast, unfamiliar = errors.forecast(evidence(seconds=seconds))
        assert 0.15 * forecast.scale == pytest.approx(0.3 / np.sqrt(seconds), rel=0.1)
        assert forecast.centre == pytest.approx(3.85, abs=0.02)
        assert not unfamiliar


def test_length_brings_no_certainty_but_distance_and_discord_widen(errors):
    scale = errors.forecast(evidence())[0].scale
    assert errors.forecast(evidence(seconds=10_000))[0].scale == scale
    assert errors.forecast(evidence()._replace(disagreement=0.4))[0].scale > 2 * scale
    far, unfamiliar = errors.forecast(evidence(distance=2))
    assert unfamiliar
    assert far.scale > 2 * scale
