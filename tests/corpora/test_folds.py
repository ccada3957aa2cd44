from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from in_process import step
from support import assert_valid_for_kaldi

from uncertain_age.corpora.combining import combine
from uncertain_age.corpora.folds import deal_folds, fold_dirs, write_folds
from uncertain_age.errors import InputError
from uncertain_age.kaldi.datadir import Utterance, read_data_dir, write_data_dir
from uncertain_age.kaldi.labels import Age


def corpus(ages, slices=lambda n: {}):
    return [
        Utterance(f"s{n:03d}-{take}", f"s{n:03d}", age=Age(age, age), slices=slices(n))
        for n, age in enumerate(ages)
        for take in range(1 + n % 3)
    ]


@given(st.lists(st.integers(5, 90), min_size=6, max_size=60), st.integers(2, 6), st.integers(0, 9))
def test_each_speaker_is_tested_once_and_never_trained_on_there(ages, count, seed):
    utterances = corpus(ages)
    folds = deal_folds(utterances, count, seed)
    assert sorted(u.id for _, test in folds for u in test) == [u.id for u in utterances]
    for train, test in folds:
        assert len(train) + len(test) == len(utterances)
        assert not {u.speaker for u in train} & {u.speaker for u in test}
    assert np.ptp([len({u.speaker for u in test}) for _, test in folds]) <= 1
    again = deal_folds(utterances[::-1], count, seed)
    assert [test[::-1] for _, test in again] == [test for _, test in folds]


def test_folds_have_like_ages():
    folds = deal_folds(corpus(np.random.default_rng(0).integers(5, 90, 150).tolist()), 15, 0)
    means = [np.mean([*{u.speaker: u.age.low for u in test}.values()]) for _, test in folds]
    assert np.std(means) < 2  # dealt at random, it is about 8


def test_a_split_that_shares_a_speaker_is_refused(tmp_path):
    utterances = corpus([20, 30])
    with pytest.raises(InputError, match="both the training and the test set: s001"):
        write_folds(tmp_path, [(utterances[:2], utterances[2:])])


def test_fifteen_folds_by_default_and_fewer_leave_none_behind(tmp_path):
    write_data_dir(tmp_path / "d", corpus(range(20, 50)))
    step("folds", tmp_path / "d", tmp_path / "f")
    assert len(fold_dirs(tmp_path / "f")) == 15
    assert_valid_for_kaldi(tmp_path / "f/15/train")
    step("folds", "--folds", 2, tmp_path / "d", tmp_path / "f")
    assert sorted(p.name for p in (tmp_path / "f").glob("[!.]*")) == ["1", "2", "num_folds"]
    assert "would be replaced" in step("folds", tmp_path / "f/1/train", tmp_path / "f", status=2)


def test_a_corpus_keeps_its_own_split_and_may_train_on_a_part(tmp_path):
    def slices(n):
        return {"split": "test" if n < 2 else "train", "corpus": "ab"[n % 2]}

    write_data_dir(tmp_path / "d", corpus(range(20, 26), slices))
    step("folds", "--train-on", "corpus=a", tmp_path / "d", tmp_path / "f")
    assert {u.speaker for u in read_data_dir(tmp_path / "f/1/train")} == {"s002", "s004"}
    assert {u.speaker for u in read_data_dir(tmp_path / "f/1/test")} == {"s000", "s001"}


def test_combining_never_trains_on_a_test_set_and_tests_a_fifth_of_the_rest(tmp_path):
    everyone = corpus(range(20, 42), lambda n: {"split": "test"} if n < 10 else {})
    parts = {"test": range(10), "unsplit": range(10, 20), "tiny": range(20, 22)}
    given = {
        tmp_path / name: [u for u in everyone if int(u.speaker[1:]) in numbers]
        for name, numbers in parts.items()
    }
    tested = {u.speaker: u.corpus for u in combine(given, None) if u.slices["split"] == "test"}
    assert Counter(tested.values()) == {"test": 10, "unsplit": 2}
