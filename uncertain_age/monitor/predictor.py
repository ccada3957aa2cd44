"""From measures to an accuracy with an interval: kernel ridge regression, cross-fitted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from uncertain_age.errors import InputError
from uncertain_age.monitor.reference import MEASURES
from uncertain_age.uncertainty.conformal import conformal_quantile, speaker_weights, speakers_needed
from uncertain_age.uncertainty.distance import mahalanobis, whitening

_CENTRES = 160
_FOLDS = 10
_PENALTIES = 10.0 ** np.arange(-2, 3.5, 0.5)
_LEAST_SIGMA = 0.005
_USUAL_LEVEL = 0.9
_STRANGE = 0.995, 1.2  # beyond this quantile of the fitted cases' drift, times this margin
_LOGARITHMIC = {"coactivation", "hidden", "hidden_shift", "change_rate", "speech_m_next"}
_LOGARITHMIC |= {"pause_doubt", "m_curve_distance", "hidden_spread"}
_DISTANCES = np.isin(
    [*MEASURES], ["speech_seconds", "coactivation", "m_curve_distance", "hidden_shift"]
)
_LENGTHS = np.isin([*MEASURES], ["speech_seconds", "speech_share"])
_LEAST_SCALES = np.where(_LENGTHS, 0.1, 0.01)
_TOO_BRIEF = 1.1  # times the greatest brevity in fitting: about a fifth less speech
_SIGNS = np.array(list(MEASURES.values()))


def as_table(rows: Sequence[Mapping[str, float | None]]) -> np.ndarray:
    """(cases, measures), NaN where there is none, on scales without long tails.

    The first column is one over the root of the speech time, which long speech takes toward 0.
    """
    table = np.array([[row[name] for name in MEASURES] for row in rows], float)
    skewed = [name in _LOGARITHMIC for name in MEASURES]
    table[:, skewed] = np.log(table[:, skewed] + 0.01)
    table[:, 0] = (table[:, 0] + 0.1) ** -0.5
    return table


@dataclass(frozen=True)
class Spread:
    """Where the fitted cases lie among the measures; it needs no labels."""

    mean: np.ndarray
    scale: np.ndarray  # infinite for a measure that never varied
    floor: np.ndarray  # closer to the reference, or longer, than ever is not strange
    whitener: np.ndarray
    limit: float  # of drift, beyond which a case is unfamiliar
    merits: np.ndarray  # percentiles of `merit`
    lengths: np.ndarray | None = None  # (2, 2): the least and greatest of `_LENGTHS`

    @classmethod
    def fit(cls, table: np.ndarray) -> "Spread":
        known = np.ma.masked_invalid(table)
        mean, scale = known.mean(axis=0).filled(0), known.std(axis=0).filled(0)
        # A measure that hardly varies must not make much of a small change.
        scale = np.where(known.count(axis=0) > 0, np.maximum(scale, _LEAST_SCALES), np.inf)
        scores = np.nan_to_num((table - mean) / scale)
        floor = np.where(_DISTANCES, np.quantile(scores, 0.05, axis=0), -np.inf)
        scores = np.maximum(scores, floor)
        whitener = whitening(np.cov(scores.T, bias=True), 0.05)
        drifts = mahalanobis(scores, np.zeros(1), whitener)
        # Few cases lie closer to their own mean than new ones will.
        margin = _STRANGE[1] * (1 + table.shape[1] / len(table))
        limit = max(float(np.quantile(drifts, _STRANGE[0]) * margin), 1)
        merits = np.percentile(scores @ _SIGNS, range(101))
        lengths = np.quantile(table[:, _LENGTHS], [0, 1], axis=0)
        return cls(mean, scale, floor, whitener, limit, merits, lengths)

    def at_fitted_lengths(self, table: np.ndarray) -> np.ndarray:
        """Fitting cannot tell how accuracy or σ goes on beyond the lengths that it saw."""
        within = table.copy()
        if self.lengths is not None:
            within[:, _LENGTHS] = table[:, _LENGTHS].clip(*self.lengths)
        return within

    def too_brief(self, table: np.ndarray) -> np.ndarray:
        briefest = np.inf if self.lengths is None else self.lengths[1, 0]
        return np.asarray(table[:, 0] > _TOO_BRIEF * briefest)

    def standardise(self, table: np.ndarray) -> np.ndarray:
        return np.asarray(np.maximum(np.nan_to_num((table - self.mean) / self.scale), self.floor))

    def drift(self, scores: np.ndarray) -> np.ndarray:
        return mahalanobis(scores, np.zeros(1), self.whitener)

    def merit(self, scores: np.ndarray) -> np.ndarray:
        """Higher is better: 0 for the median fitted case, in units of their middle half."""
        low, median, high = self.merits[[25, 50, 75]]
        return np.asarray((scores @ _SIGNS - median) / max(high - low, 0.1))


@dataclass(frozen=True)
class Predictor:
    centres: np.ndarray  # (centres, measures)
    coefficients: np.ndarray
    variance: np.ndarray  # coefficients of `_variance_terms`
    rho: float  # correlation of the errors within a speaker
    errors: np.ndarray  # held-out, in units of σ
    weights: np.ndarray
    speakers: int

    @classmethod
    def fit(
        cls,
        scores: np.ndarray,
        brevity: np.ndarray,
        accuracies: np.ndarray,
        speakers: Sequence[str],
        sessions: Sequence[str] | None = None,
    ) -> tuple["Predictor", np.ndarray]:
        """Also returns each case's prediction by a fit that never saw its speaker.

        `sessions` name the cases that would be pooled; without them, pooling gains no precision.
        """
        from scipy.optimize import nnls

        names, speaker = np.unique(speakers, return_inverse=True)
        if len(names) < (needed := speakers_needed(_USUAL_LEVEL)):
            raise InputError(
                f"an interval needs {needed} labelled speakers, but there are {len(names)}; "
                "without --utt2spk, each utterance counts as one"
            )
        random = np.random.default_rng(0)
        centres = scores[random.permutation(len(scores))[: min(_CENTRES, len(scores) // 4)]]
        fold = (random.permutation(len(names)) % _FOLDS)[speaker]
        coefficients, held_out = _ridge(_basis(scores, centres), accuracies, fold)
        residuals, terms = accuracies - held_out, _variance_terms(held_out, brevity)
        variance = nnls(terms, residuals**2)[0]
        errors = residuals / np.sqrt(terms @ variance + _LEAST_SIGMA**2)
        rho = 1.0 if sessions is None else _correlation_within(errors, sessions)
        weights = speaker_weights(speakers)
        return cls(centres, coefficients, variance, rho, errors, weights, len(names)), held_out

    def predict(self, scores: np.ndarray, brevity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Accuracies, which may lie outside 0 to 1, and their σ."""
        raw = _basis(scores, self.centres) @ self.coefficients
        terms = _variance_terms(raw.clip(0, 1), brevity)
        return raw, np.sqrt(terms @ self.variance + _LEAST_SIGMA**2)

    def reach(self, level: float) -> float:
        """How many σ an interval of this level reaches to each side."""
        try:
            return conformal_quantile(np.abs(self.errors), self.weights, self.speakers, level)
        except ValueError as error:
            raise InputError(str(error)) from None


def _basis(scores: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """A constant, the measures, and Gaussian bumps; beyond the centres, only the line goes on."""
    within = scores.clip(centres.min(axis=0), centres.max(axis=0))
    squares = np.vecdot(within, within)[:, None] + np.vecdot(centres, centres)
    bumps = np.exp((2 * within @ centres.T - squares) / (2 * scores.shape[1]))
    return np.hstack([np.ones((len(scores), 1)), scores, bumps])


def _ridge(basis: np.ndarray, targets: np.ndarray, fold: np.ndarray) -> tuple[np.ndarray, ...]:
    """Coefficients at the penalty that cross-validates best, and the held-out predictions."""
    penalties = _PENALTIES[:, None, None] * np.diag([1e-9, *[1] * (basis.shape[1] - 1)])
    gram, moments = basis.T @ basis, basis.T @ targets
    held_out = np.empty((len(targets), len(_PENALTIES)))
    for own in (fold == k for k in np.unique(fold)):
        part = basis[own]
        fits = np.linalg.solve(gram - part.T @ part + penalties, moments - part.T @ targets[own])
        held_out[own] = (part @ fits.T).clip(0, 1)
    best = np.square(held_out - targets[:, None]).mean(axis=0).argmin()
    return np.linalg.solve(gram + penalties[best], moments), held_out[:, best]


def _variance_terms(accuracies: np.ndarray, brevity: np.ndarray) -> np.ndarray:
    """Errors are largest at middling accuracies, and on little speech."""
    middling = accuracies * (1 - accuracies)
    return np.stack([np.ones_like(middling), middling, brevity**2, middling * brevity**2], axis=1)


def _correlation_within(errors: np.ndarray, sessions: Sequence[str]) -> float:
    """The upper end of a 95% range, since too low a value would narrow pooled intervals."""
    session = np.unique(sessions, return_inverse=True)[1]
    sums, squares, counts = (np.bincount(session, v) for v in (errors, errors**2, None))
    if (several := counts > 1).sum() < speakers_needed(_USUAL_LEVEL) or not errors.any():
        return 1.0
    products = (sums**2 - squares)[several] / (counts * (counts - 1))[several]
    upper = products.mean() + 2 * products.std() / np.sqrt(len(products))
    return float(np.clip(upper / np.mean(errors**2), 0.1, 1))
