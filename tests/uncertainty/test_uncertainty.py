import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from uncertain_age.uncertainty.aggregate import Pool
from uncertain_age.uncertainty.calibration import fit_rho, fit_scale, fit_sigma_by_mean
from uncertain_age.uncertainty.metrics import (
    balanced_weights,
    bootstrap,
    half_width,
    kept_means,
    log_likelihood,
)


@given(st.lists(st.floats(0.1, 30), min_size=1, max_size=20), st.floats(0, 1))
def test_pooled_variance_is_that_of_a_mean_under_the_full_covariance(sigmas, rho):
    sigmas = np.array(sigmas)
    covariance = np.outer(sigmas, sigmas) * np.where(np.eye(len(sigmas)), 1, rho)
    assert Pool.of(sigmas, sigmas).sigma(rho) ** 2 == pytest.approx(covariance.mean())


@pytest.mark.parametrize("rho", [0.05, 0.4, 0.8])
def test_rho_is_recovered(rho):
    random = np.random.default_rng(0)
    shared, own = random.normal(size=(4000, 1)), random.normal(size=(4000, 8))
    sigmas = random.uniform(2, 9, own.shape)
    draws = sigmas * (np.sqrt(rho) * shared + np.sqrt(1 - rho) * own)
    pools = [Pool.of(*pair) for pair in zip(draws, sigmas, strict=True)]
    assert fit_rho(draws.mean(axis=1), pools, np.ones(4000)) == pytest.approx(rho, abs=0.04)


def test_single_predictions_say_nothing_of_rho_so_it_stays_cautious():
    pools = [Pool.of(np.zeros(1), np.array([sigma])) for sigma in (1.1, 2.3, 7.7)]
    assert fit_rho(np.array([0.1, 0.2, 0.3]), pools, np.ones(3)) == 1


def test_scales_are_recovered():
    random = np.random.default_rng(0)
    means = random.uniform(10, 70, 20000)
    errors, weights = random.normal(0, means / 5), np.ones(20000)
    assert fit_scale(errors, means, weights) == pytest.approx(0.2, rel=0.02)
    for mean, sigma in fit_sigma_by_mean(errors, means, weights):
        assert sigma == pytest.approx(mean / 5, rel=0.06)


def test_gaussian_formulas():
    errors, sigmas = np.array([-3.0, 0, 11]), np.array([2.0, 5, 0.5])
    np.testing.assert_allclose(log_likelihood(errors, sigmas), stats.norm.logpdf(errors, 0, sigmas))
    assert half_width(0.9) == pytest.approx(stats.norm.interval(0.9)[1])


def test_speakers_then_corpora_count_equally():
    weights = balanced_weights(["a", "a", "a", "b", "a"], ["x", "x", "x", "x", "y"])
    np.testing.assert_allclose(weights, [1 / 12, 1 / 12, 1 / 12, 1 / 4, 1 / 2])


@given(
    st.lists(st.tuples(st.sampled_from("abcdefg"), st.floats(0.1, 9), st.floats(0, 9)), min_size=1)
)
def test_the_bootstrap_gives_the_weighted_mean_and_limits_only_for_enough_speakers(cases):
    speakers, weights, values = map(np.array, zip(*cases, strict=True))
    mean, limits = bootstrap(values[:, None], weights, speakers, draws=5)
    assert mean[0] == pytest.approx(np.average(values, weights=weights))
    assert (limits is None) == (len(set(speakers)) < 5)


def test_bootstrap_limits_hold_although_a_speakers_clips_are_alike():
    random, speakers, held = np.random.default_rng(0), np.repeat(np.arange(60), 10), 0
    for _ in range(200):
        values = random.normal(size=60)[speakers] + 0.1 * random.normal(size=600)
        _, (low, high) = bootstrap(values[:, None], np.ones(600), speakers, draws=300)
        held += low[0] < 0 < high[0]
    assert 0.89 <= held / 200 <= 0.98  # redrawing clips instead would give about 0.45


def test_mae_tau_is_the_papers_equation_10():
    errors, sigmas = np.array([1.0, 8, 3, 20]), np.array([2.0, 6, 2, 9])
    maes, kept = kept_means(errors, sigmas, np.ones(4), np.array([2.0, 7, 9]))
    assert (maes.tolist(), kept.tolist()) == ([2, 4, 8], [0.5, 0.75, 1])
