"""A copy of a model, with its intervals refitted on a user's own speakers."""

import logging
import os
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from uncertain_age.age.forecast import Forecast
from uncertain_age.age.speech import weights_of
from uncertain_age.age.stored import StoredModel
from uncertain_age.errors import InputError, UsageError
from uncertain_age.kaldi.datadir import Utterance
from uncertain_age.storage.bundle import WEIGHTS, read_weights, save_bundle
from uncertain_age.storage.files import locked
from uncertain_age.storage.stamps import content_digest
from uncertain_age.uncertainty.conformal import Scores, speakers_needed

log = logging.getLogger(__name__)

_FACTORS = 1.08 ** np.arange(-12, 30)  # on σ, from 0.4 to 9


def check_folder(model: StoredModel, folder: Path) -> None:
    """It may hold only what a killed calibration of this model leaves."""
    left = [name for name in os.listdir(folder) if name[0] != "."] if folder.exists() else []
    if left and (left, content_digest(folder / WEIGHTS)) != (
        [WEIGHTS],
        model.description["weights_sha256"],
    ):
        raise UsageError(f"{folder}: is not empty; name a new folder")


def check_speakers(model: StoredModel, utterances: Sequence[Utterance], level: float) -> None:
    speakers = {u.speaker for u in utterances}
    if len(speakers) < speakers_needed(level):
        raise InputError(
            f"a level of {level:g} needs {speakers_needed(level)} speakers with an age and usable "
            f"speech, but there are {len(speakers)}"
        )
    if known := sorted(speakers & model.speakers):
        raise InputError(
            f"the model was trained on {len(known)} of these speakers, such as {known[0]}, so its "
            "intervals would come out too narrow. Leave them out, or rename them if they are "
            "other people"
        )


def recalibrate(
    model: StoredModel, cases: Sequence[tuple[Utterance, Forecast]], level: float, folder: Path
) -> None:
    """The estimates stay as they are; σ gets one factor, and the intervals new scores."""
    utterances, forecasts = [u for u, _ in cases], [forecast for _, forecast in cases]
    check_speakers(model, utterances, level)
    weights, truths = (
        weights_of(utterances),
        np.array([u.age.midpoint for u in utterances if u.age]),
    )

    def scaled(factor: float) -> list[tuple[Forecast, float]]:
        return [
            (replace(f, scale=f.scale * factor), t) for f, t in zip(forecasts, truths, strict=True)
        ]

    factor = float(
        max(_FACTORS, key=lambda k: weights @ np.log([f.density(t) + 1e-300 for f, t in scaled(k)]))
    )
    distances = np.array([f.score(truth) for f, truth in scaled(factor)])
    scores = Scores.of(distances, [u.speaker for u in utterances], [u.corpus for u in utterances])
    lower, upper = np.array([f.interval(level, scores) for f, _ in scaled(factor)]).T
    data = model.description["data"]
    description = dict(model.description) | {
        "intervals": {"scale": model.scale * factor, "scores": asdict(scores)},
        "data": data | {"calibration_speakers": sorted({u.speaker for u in utterances})},
    }
    with locked(folder):
        check_folder(model, folder)
        save_bundle(folder, description, read_weights(model.folder))
    log.info(
        "%s: calibrated on %d speakers. σ is scaled by %.2f, and at a level of %g their intervals "
        "are %.1f years wide",
        *(folder, scores.speakers, factor, level, weights @ (upper - lower)),
    )
