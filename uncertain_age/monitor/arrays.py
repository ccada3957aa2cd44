"""The Python interface on arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from uncertain_age.errors import InputError
from uncertain_age.monitor.fitting import Case, fit_monitor
from uncertain_age.monitor.measures import USUAL_SHIFT
from uncertain_age.monitor.model import Monitor
from uncertain_age.monitor.posteriors import Format, plain_measures


def measure(
    posteriors: np.ndarray,
    frame_shift: float = USUAL_SHIFT,
    class_map: Sequence[int] | None = None,
    softmax: bool = False,
) -> dict[str, Any]:
    """`entropy`, `confidence`, `m_measure` and `m_curve` of (frames, classes), over all frames."""
    form = _format(frame_shift, class_map, softmax)
    return plain_measures(form.probabilities(posteriors), frame_shift)


def fit(
    posteriors: Sequence[np.ndarray],
    *,
    alignments: Sequence[np.ndarray] | None = None,
    accuracies: Sequence[float] | None = None,
    unit: str = "word",
    hidden: Sequence[np.ndarray] | None = None,
    speakers: Sequence[str] | None = None,
    conditions: Sequence[str] | None = None,
    silence: Sequence[int] | None = None,
    frame_shift: float = USUAL_SHIFT,
    class_map: Sequence[int] | None = None,
    softmax: bool = False,
) -> Monitor:
    """Every sequence has one item for each utterance. `unit` is that of `accuracies`."""
    if alignments is not None and accuracies is not None:
        raise InputError("give alignments or accuracies, not both")
    given: dict[str, Sequence[Any] | None] = {
        "hidden": hidden,
        "alignment": alignments,
        "accuracy": accuracies,
        "speaker": None if speakers is None else list(map(str, speakers)),
        "condition": None if conditions is None else list(map(str, conditions)),
    }
    columns = {name: values for name, values in given.items() if values is not None}
    for name, values in columns.items():
        if len(values) != len(posteriors):
            raise InputError(f"{len(posteriors)} utterances, but {len(values)} values of {name}")
    cases = [
        Case(f"utterance {n}", matrix, **{name: values[n] for name, values in columns.items()})
        for n, matrix in enumerate(posteriors)
    ]
    return fit_monitor(lambda: cases, _format(frame_shift, class_map, softmax), unit, silence)


def _format(frame_shift: float, class_map: Sequence[int] | None, softmax: bool) -> Format:
    return Format(frame_shift, None if class_map is None else tuple(map(int, class_map)), softmax)
