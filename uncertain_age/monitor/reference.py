"""What a recogniser's output usually looks like, and how far new output is from that.

Every measure here leaves out silence and blanks, on which any recogniser is confident.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from uncertain_age.errors import InputError
from uncertain_age.monitor import measures

_MOST_CLASSES = 256  # in the coactivation matrix: the most frequent ones
_PAUSE = 0.25  # seconds on each side of speech; silence beyond them changes nothing
_LONGEST_PHONE = 0.6  # seconds
_SHRINKAGE = 0.01
_MOST_UNITS = 8192  # in a hidden layer


@dataclass(frozen=True)
class Output:
    """A recogniser's output for one stretch of speech."""

    posteriors: np.ndarray  # (frames, classes), floored
    hidden: np.ndarray | None = None  # (frames, units)
    labels: np.ndarray | None = None  # (frames,), the true classes

    def __post_init__(self) -> None:
        if self.hidden is None:
            return
        frames, shape = len(self.posteriors), np.shape(self.hidden)
        if len(shape) != 2 or shape[0] != frames or not 0 < shape[1] <= _MOST_UNITS:
            raise InputError(
                f"has {frames} frames, so its hidden activations must be ({frames}, at most "
                f"{_MOST_UNITS} units), not {shape}"
            )
        if not np.isfinite(self.hidden).all():
            raise InputError("its hidden activations hold NaN or infinite values")

    def __getitem__(self, frames: slice) -> "Output":
        hidden, labels = (None if a is None else a[frames] for a in (self.hidden, self.labels))
        return Output(self.posteriors[frames], hidden, labels)


@dataclass(frozen=True)
class Reference:
    frame_shift: float
    silent: np.ndarray  # (classes,), true for silence and blanks
    frequent: np.ndarray  # the classes of the coactivation matrix
    coactivation: np.ndarray
    curve: np.ndarray  # (delays,), NaN where no utterance was long enough
    threshold: float | None = None  # of the top probability; needs labels
    same: np.ndarray | None = None  # (delays,), the q of M-delta; needs alignments
    hidden_mean: np.ndarray | None = None
    hidden_whitener: np.ndarray | None = None
    hidden_spread: float = 1.0  # the units' mean standard deviation

    @classmethod
    def learn(
        cls,
        outputs: Iterable[Output],
        frame_shift: float,
        silent: np.ndarray,
        counts: np.ndarray,
        threshold: float | None,
        alignments: Iterable[np.ndarray] = (),
    ) -> "Reference":
        """In one pass. `counts` says how often each class comes out on top."""
        delays = measures.delays(frame_shift)
        frequent = np.sort(np.argsort(-counts, kind="stable")[:_MOST_CLASSES])
        matrix, frames = np.zeros((len(frequent),) * 2), 0
        curve, pairs = np.zeros(len(delays)), np.zeros(len(delays))
        moments = _Moments()
        for output in outputs:
            top = output.posteriors.argmax(axis=1)
            if not (speech := speech_frames(top, silent, frame_shift)).any():
                continue
            posteriors = output.posteriors[speech]
            logs = np.log(posteriors)
            matrix += len(logs) * measures.coactivation(logs[:, frequent])
            frames += len(logs)
            for n, (d, value) in enumerate(measures.m_curve(posteriors, logs, delays).items()):
                curve[n] += (len(logs) - d) * value
                pairs[n] += len(logs) - d
            if output.hidden is not None:
                moments.add(output.hidden[speech])
        if not frames:
            raise InputError("every frame is silence or blank; check --silence")
        curve = np.divide(curve, pairs, out=np.full(len(delays), np.nan), where=pairs > 0)
        shared = [measures.same_class_counts(a[~silent[a]], delays) for a in alignments]
        same = np.sum(shared, axis=0) if shared else None
        return cls(
            *(frame_shift, silent, frequent, (matrix / frames).astype(np.float32), curve),
            threshold,
            None if same is None else same[0] / np.maximum(same[1], 1),
            *moments.summary(),
        )

    def compare(self, output: Output) -> dict[str, float | None]:
        """Every measure by name; None where it cannot be computed."""
        top = output.posteriors.argmax(axis=1)
        speech = speech_frames(top, self.silent, self.frame_shift)
        found: dict[str, float | None] = dict.fromkeys(MEASURES)
        found["speech_seconds"] = round(int(speech.sum()) * self.frame_shift, 6)
        if not speech.any():
            return found
        posteriors = output.posteriors[speech]
        logs = np.log(posteriors)
        confidences = posteriors[np.arange(len(logs)), top[speech]]
        curve = measures.m_curve(posteriors, logs, measures.delays(self.frame_shift))
        values = np.array(list(curve.values()))
        ratios = np.log((values + 0.01) / (self.curve[: len(values)] + 0.01))
        ratios = ratios[np.isfinite(ratios)]
        frequent = logs if len(self.frequent) == len(self.silent) else logs[:, self.frequent]
        matrix = measures.coactivation(frequent)
        pause = _near(speech, round(_PAUSE / self.frame_shift)) & ~speech
        doubt = 1 - output.posteriors[pause, top[pause]]
        found |= {
            "speech_entropy": float(measures.entropies(posteriors, logs).mean()),
            "speech_confidence": float(confidences.mean()),
            "speech_m_measure": measures.m_measure(curve, self.frame_shift),
            "speech_m_next": curve.get(1),
            "m_curve_distance": float(np.sqrt(np.mean(ratios**2))) if len(ratios) else None,
            "coactivation": measures.coactivation_distance(matrix, self.coactivation),
            "change_rate": int((_onsets(top) & speech).sum()) / len(logs) / self.frame_shift,
            "speech_share": len(logs) / (len(logs) + int(pause.sum())),
            "pause_doubt": max(float(doubt.sum()), 0) / len(logs),
        }
        if self.threshold is not None:
            found["thresholded_confidence"] = float(np.mean(confidences > self.threshold))
        if self.same is not None:
            found["m_delta"] = measures.m_delta(values, self.same[: len(values)])
        if self.hidden_mean is not None and self.hidden_whitener is not None:
            if output.hidden is None or output.hidden.shape[1] != len(self.hidden_mean):
                raise InputError(f"needs hidden activations of {len(self.hidden_mean)} units")
            hidden, usual = output.hidden[speech], (self.hidden_mean, self.hidden_whitener)
            found["hidden"] = float(measures.mahalanobis(hidden, *usual).mean())
            found["hidden_shift"] = float(measures.mahalanobis(hidden.mean(axis=0), *usual))
            found["hidden_spread"] = float(
                output.hidden[speech | pause].std(axis=0).mean() / self.hidden_spread
            )
        return found


# Each measure, and whether a higher value is a good sign (1), a bad one (−1) or neither.
MEASURES = {
    "speech_seconds": 0,
    "speech_entropy": -1,
    "speech_confidence": 1,
    "thresholded_confidence": 0,
    "speech_m_measure": 1,
    "speech_m_next": 0,
    "m_curve_distance": -1,
    "m_delta": 0,
    "coactivation": -1,
    "hidden": 0,
    "hidden_shift": -1,
    "hidden_spread": 0,
    "change_rate": -1,
    "speech_share": 0,
    "pause_doubt": 0,
}


def speech_frames(top: np.ndarray, silent: np.ndarray, frame_shift: float) -> np.ndarray:
    """False for silent classes, and for any class that stays on top longer than a phone can."""
    run = _onsets(top).cumsum()
    return np.asarray(~silent[top] & (np.bincount(run)[run] * frame_shift <= _LONGEST_PHONE))


def frame_accuracy(
    top: np.ndarray, labels: np.ndarray, silent: np.ndarray, frame_shift: float
) -> float | None:
    """Silence that was rightly recognised does not count; None if there is nothing else."""
    right = (top == labels) | (silent[top] & silent[labels])
    counted = speech_frames(top, silent, frame_shift) | ~right
    return float(right[counted].mean()) if counted.any() else None


def _onsets(top: np.ndarray) -> np.ndarray:
    return np.concatenate([[True], top[1:] != top[:-1]])


def _near(speech: np.ndarray, reach: int) -> np.ndarray:
    summed = np.concatenate([np.zeros(reach + 1, int), speech, np.zeros(reach, int)]).cumsum()
    return np.asarray(summed[2 * reach + 1 :] > summed[: len(speech)])


class _Moments:
    def __init__(self) -> None:
        self._count, self._origin = 0, np.zeros(0)
        self._sums, self._products = np.zeros(0), np.zeros(0)

    def add(self, rows: np.ndarray) -> None:
        units = rows.shape[1]
        if not self._count:  # sums about a point near the mean keep their precision
            self._origin = rows.mean(axis=0)
            self._sums, self._products = np.zeros(units), np.zeros((units, units))
        if units != len(self._sums):
            raise InputError(f"hidden activations have {len(self._sums)} units, and then {units}")
        centred = rows - self._origin
        self._count += len(rows)
        self._sums += centred.sum(axis=0)
        self._products += centred.T @ centred

    def summary(self) -> tuple[np.ndarray | None, np.ndarray | None, float]:
        """Their mean, whitener and spread."""
        if not self._count:
            return None, None, 1.0
        offset = self._sums / self._count
        covariance = self._products / self._count - np.outer(offset, offset)
        whitener = measures.whitening(covariance, _SHRINKAGE)
        spread = max(float(np.sqrt(np.diag(covariance).clip(0)).mean()), 1e-12)
        return (self._origin + offset).astype(np.float32), whitener.astype(np.float32), spread
