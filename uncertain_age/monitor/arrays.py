"""The Python interface on arrays."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from uncertain_age.errors import InputError
from uncertain_age.monitor.cases import Case
from uncertain_age.monitor.fitting import fit_monitor
from uncertain_age.monitor.measures import USUAL_SHIFT
from uncertain_age.monitor.model import Monitor
from uncertain_age.monitor.posteriors import Format, plain_measures
from uncertain_age.threads import one_blas_thread


@one_blas_thread()
def measure(
    posteriors: np.ndarray,
    frame_shift: float = USUAL_SHIFT,
    class_map: Sequence[int] | None = None,
    softmax: bool = False,
) -> dict[str, Any]:
    """`entropy`, `confidence`, `m_measure` and `m_curve` of (frames, classes), over all frames."""
    form = _format(frame_shift, class_map, softmax)
    return plain_measures(form.probabilities(posteriors), frame_shift)


@one_blas_thread()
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
    given: dict[str, Iterable[Any] | None] = {
        "posteriors": posteriors,
        "hidden": hidden,
        "alignment": alignments,
        "accuracy": accuracies,
        "speaker": speakers,
        "condition": conditions,
    }
    columns: dict[str, list[Any]] = {}
    for name, values in given.items():
        if isinstance(values, Mapping):
            raise InputError(f"{name}: give a list in the order of the utterances, not a mapping")
        if values is not None:
            # By position: indexing a sorted pandas column would go by its labels.
            columns[name] = list(map(str, values) if name in ("speaker", "condition") else values)
            if (found := len(columns[name])) != (count := len(columns["posteriors"])):
                raise InputError(f"{count} utterances, but {found} values of {name}")
    digits = len(str(count))  # so that the ids sort in their order
    cases = [
        Case(f"utterance {n:0{digits}}", **{name: values[n] for name, values in columns.items()})
        for n in range(count)
    ]
    return fit_monitor(lambda: cases, _format(frame_shift, class_map, softmax), unit, silence)


def _format(frame_shift: float, class_map: Sequence[int] | None, softmax: bool) -> Format:
    classes = None if class_map is None else tuple(map(int, class_map))
    return Format(float(frame_shift), classes, softmax)
