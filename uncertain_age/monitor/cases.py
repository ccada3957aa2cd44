"""The utterances that a monitor is fitted on, and checks that their labels are theirs."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from uncertain_age.errors import InputError
from uncertain_age.kaldi.readers import Sparse
from uncertain_age.monitor.measures import USUAL_SHIFT
from uncertain_age.monitor.posteriors import Format, Raw
from uncertain_age.monitor.reference import Output

_SLACK = 3  # frames by which an alignment may differ in length
_MISMATCH = (
    "Kaldi's ali.*.gz hold transition ids: give --kaldi-model final.mdl to convert them, from "
    "the model that made the posteriors"
)


@dataclass(frozen=True)
class Case:
    id: str
    posteriors: Raw
    hidden: np.ndarray | None = None
    alignment: np.ndarray | None = None  # a column of the posteriors for each frame
    accuracy: float | None = None
    speaker: str | None = None
    condition: str | None = None

    def output(self, form: Format) -> Output:
        try:
            if self.accuracy is not None and not 0 <= self.accuracy <= 1:
                raise InputError(f"an accuracy of {self.accuracy} is not from 0 to 1")
            posteriors = form.probabilities(self.posteriors)
            if self.alignment is None:
                return Output.of(posteriors, self.hidden)
            labels = _labels(np.asarray(self.alignment), len(posteriors), form)
            return Output.of(posteriors, self.hidden, labels)
        except InputError as error:
            raise InputError(f"{self.id}: {error}") from None


Cases = Callable[[], Iterable[Case]]  # the same ones on every call


def with_columns(form: Format, *sources: Cases | None) -> Format:
    """Sparse posteriors do not state their size, so the highest id decides."""
    if form.width:
        return form
    highest = 1
    for case in (case for source in sources if source for case in source()):
        if not isinstance(case.posteriors, Sparse):
            first = Case(case.id, case.posteriors).output(form)
            return dataclasses.replace(form, columns=first.posteriors.shape[1])
        highest = max(highest, int(case.posteriors.ids.max(initial=0)))
    return dataclasses.replace(form, columns=highest + 1)


def _labels(ids: np.ndarray, frames: int, form: Format) -> np.ndarray:
    if ids.ndim != 1 or ids.dtype.kind not in "iu" or not len(ids):
        raise InputError("its alignment is not one whole number for each frame")
    if ids.min() < 0 or ids.max() >= (form.width or 0):
        raise InputError(
            f"its alignment has ids from {ids.min()} to {ids.max()}, but the posteriors have "
            f"{form.width} classes. {_MISMATCH}; for sparse posteriors, see --classes"
        )
    # A subsampled model may have been aligned at the full frame rate.
    step = max(round(form.frame_shift / USUAL_SHIFT), 1)
    own = min(ids, ids[::step], key=lambda labels: abs(len(labels) - frames))
    if abs(len(own) - frames) > _SLACK:
        raise InputError(
            f"has {frames} frames, but its alignment has {len(ids)}; see --frame-shift"
        )
    own = own[np.minimum(np.arange(frames), len(own) - 1)]
    return (form.class_of[own] if form.class_map else own).astype(np.int32)


def check_agreement(accuracies: Sequence[float], frames: Sequence[int], classes: int) -> None:
    """Ids of another kind can be in range; the output then agrees with them only by chance."""
    if not accuracies:
        raise InputError("the alignments hold only silence; check --silence")
    best = np.argsort(accuracies)[-max(len(accuracies) // 4, 1) :]
    agreement = np.average(np.take(accuracies, best), weights=np.take(frames, best))
    if agreement < max(min(2 / classes, 0.55), 0.1):
        raise InputError(
            f"even the best utterances match their alignments in only {agreement:.0%} of frames, "
            f"so the ids are not the posteriors' classes. {_MISMATCH}"
        )


def check_direction(confidences: np.ndarray, accuracies: np.ndarray) -> None:
    """Error rates that are taken for accuracies fit just as well, and reverse every answer."""
    found = correlation(confidences, accuracies)
    if found is not None and found < -max(0.3, 3 / np.sqrt(len(accuracies) + 1)):
        raise InputError(
            f"the accuracies fall as the recogniser grows surer (a correlation of {found:.2f}); "
            "--accuracy takes the share that is right, and --error-rate the share that is wrong"
        )


def correlation(first: np.ndarray, second: np.ndarray) -> float | None:
    """Pearson's, over the pairs in which both are finite; None if either never varies."""
    known = np.isfinite(first) & np.isfinite(second)
    if known.sum() < 3 or not np.ptp(first[known]) or not np.ptp(second[known]):
        return None
    return round(float(np.corrcoef(first[known], second[known])[0, 1]), 4)
