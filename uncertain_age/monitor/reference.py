"""What a recogniser's output usually looks like, and how far new output is from that.

Every measure here leaves out silence and blanks.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from uncertain_age.errors import InputError
from uncertain_age.monitor import measures
from uncertain_age.monitor.silence import onsets, speech_frames
from uncertain_age.uncertainty.distance import mahalanobis

_PAUSE = 0.25  # seconds on each side of speech; silence beyond them changes nothing
_MOST_UNITS = 8192  # in a hidden layer
_LARGEST_ACTIVATION = 1e9  # sums of squares then stay within float32


@dataclass(frozen=True)
class Output:
    """A recogniser's output for one stretch of speech."""

    posteriors: np.ndarray  # (frames, classes), floored
    hidden: np.ndarray | None = None  # (frames, units)
    labels: np.ndarray | None = None  # (frames,), the true classes

    @classmethod
    def of(
        cls, posteriors: np.ndarray, hidden: np.ndarray | None, labels: np.ndarray | None = None
    ) -> "Output":
        """With a user's hidden activations, which are checked."""
        if hidden is None:
            return cls(posteriors, None, labels)
        frames, shape = len(posteriors), (hidden := np.asarray(hidden)).shape
        if len(shape) != 2 or shape[0] != frames or not 0 < shape[1] <= _MOST_UNITS:
            raise InputError(
                f"has {frames} frames, so its hidden activations must be ({frames}, at most "
                f"{_MOST_UNITS} units), not {shape}"
            )
        if hidden.dtype.kind not in "fiu" or not float(np.abs(hidden).max()) <= _LARGEST_ACTIVATION:
            raise InputError("its hidden activations hold NaN, or values beyond a billion")
        # In float16, their squares would overflow.
        wide = np.promote_types(hidden.dtype, np.float32)
        return cls(posteriors, hidden.astype(wide, copy=False), labels)

    def __getitem__(self, frames: slice) -> "Output":
        hidden, labels = (None if a is None else a[frames] for a in (self.hidden, self.labels))
        return Output(self.posteriors[frames], hidden, labels)

    @cached_property
    def top(self) -> np.ndarray:
        return np.asarray(self.posteriors.argmax(axis=1))

    @property
    def confidences(self) -> np.ndarray:
        return np.asarray(self.posteriors[np.arange(len(self.top)), self.top])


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

    def speech(self, output: Output) -> np.ndarray:
        return speech_frames(output.top, self.silent, self.frame_shift)

    def compare(self, output: Output, speech: np.ndarray | None = None) -> dict[str, float | None]:
        """Every measure by name, or None. For part of an utterance, say which frames are speech."""
        top, speech = output.top, self.speech(output) if speech is None else speech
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
            "change_rate": int((onsets(top) & speech).sum()) / len(logs) / self.frame_shift,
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
            found["hidden"] = float(mahalanobis(hidden, *usual).mean())
            found["hidden_shift"] = float(mahalanobis(hidden.mean(axis=0), *usual))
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


def _near(speech: np.ndarray, reach: int) -> np.ndarray:
    summed = np.concatenate([np.zeros(reach + 1, int), speech, np.zeros(reach, int)]).cumsum()
    return np.asarray(summed[2 * reach + 1 :] > summed[: len(speech)])
