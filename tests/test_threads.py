from support import RATE, speech
from threadpoolctl import threadpool_limits

import uncertain_age
from uncertain_age.screening.detector import Detector
from uncertain_age.threads import allowed_threads, one_blas_thread


def test_overlapping_calls_restore_the_users_setting():
    with threadpool_limits(2, "blas"):
        first, second = one_blas_thread(), one_blas_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert allowed_threads() == 1
        second.__exit__(None, None, None)
        assert allowed_threads() == 2


def test_a_prediction_keeps_blas_to_one_thread(monkeypatch):
    seen, detect = set(), Detector.__call__
    monkeypatch.setattr(Detector, "__call__", lambda *a: seen.add(allowed_threads()) or detect(*a))
    with threadpool_limits(2, "blas"):
        assert uncertain_age.load_model().predict((speech(2), RATE)).status == "ok"
        assert (seen, allowed_threads()) == ({1}, 2)
