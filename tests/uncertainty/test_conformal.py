import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from uncertain_age.uncertainty.conformal import Scores, conformal_quantile, speaker_weights


@given(st.integers(19, 200), st.integers(1, 95))
def test_with_one_clip_each_it_is_the_textbook_order_statistic(count, percent):
    scores = np.random.default_rng(count).random(count)
    rank = -(-(count + 1) * percent // 100)
    found = conformal_quantile(scores, np.ones(count), count, percent / 100)
    assert found == np.sort(scores)[rank - 1]


def test_it_covers_new_speakers_where_counting_clips_does_not():
    random, covered = np.random.default_rng(0), []
    for _ in range(1500):
        own = np.abs(random.normal(size=12))
        speakers = np.repeat(np.arange(12), np.where(own < 1, 20, 2))  # easy speakers talk more
        scores = own[speakers] + 0.05 * random.random(len(speakers))
        limits = (
            conformal_quantile(scores, speaker_weights(speakers), 12, 0.8),
            np.quantile(scores, 0.8),
        )
        covered.append(abs(random.normal()) + 0.05 * random.random() <= np.array(limits))
    by_speaker, by_clip = np.mean(covered, axis=0)
    assert 0.78 < by_speaker < 0.88
    assert by_clip < 0.65


def test_too_few_speakers_is_an_error_that_says_how_many():
    scores = Scores.of(np.arange(90.0), list("abcdefghi" * 10), [""] * 90)
    assert scores.quantile(0.9) == 89
    with pytest.raises(ValueError, match="needs 19 calibration speakers, but there are 9"):
        scores.quantile(0.95)
