"""One score for several utterances."""

import dataclasses

import numpy as np

from uncertain_age.errors import InputError
from uncertain_age.monitor.model import Monitor, Score
from uncertain_age.uncertainty.aggregate import pooled_sigma

COUNTS = ("utterances", "speech_seconds", "unfamiliar_utterances")  # a pooled score's measures


class Pooled:
    """The mean accuracy of several utterances, such as one speaker's, in constant memory."""

    def __init__(self, monitor: Monitor, level: float = 0.9) -> None:
        self._monitor, self._level = monitor, level
        self._count = self._spoken = self._unfamiliar = 0
        self._known = np.zeros(4)  # count, and the sums of accuracy, σ² and σ
        self._accuracy = self._drift = self._merit = self._seconds = 0.0

    def add(self, score: Score) -> None:
        self._count += 1
        self._unfamiliar += score.unfamiliar
        self._accuracy += score.predicted_accuracy or 0
        if score.drift is not None and score.merit is not None:
            self._spoken += 1
            self._drift += score.drift
            self._merit += score.merit
            self._seconds += score.measures["speech_seconds"]
        if score.sigma is not None:
            self._known += (1, score.predicted_accuracy or 0, score.sigma**2, score.sigma)

    def score(self) -> Score:
        """Utterances without an interval of their own may have any accuracy from 0 to 1."""
        if not self._count:
            raise InputError("there is nothing to pool: add a score first")
        known, accuracy, squares, sigmas = self._known.tolist()
        sigma = None
        if known and (predictor := self._monitor.predictor):
            sigma = float(pooled_sigma(squares, sigmas**2, predictor.rho)) / known
        spoken, count = self._spoken, self._count
        drift, merit = (total / spoken if spoken else None for total in (self._drift, self._merit))
        counts = dict(zip(COUNTS, (count, round(self._seconds, 6), self._unfamiliar), strict=True))
        score = self._monitor.verdict(
            *("ok" if spoken else "no_speech", accuracy / (known or 1), sigma, self._level),
            *(False, drift, merit, counts),
        )
        score = dataclasses.replace(score, unfamiliar=2 * self._unfamiliar > count)
        if score.lower is None or score.upper is None:
            return score
        return dataclasses.replace(
            score,
            predicted_accuracy=self._accuracy / count,
            lower=score.lower * known / count,
            upper=(score.upper * known + count - known) / count,
        )
