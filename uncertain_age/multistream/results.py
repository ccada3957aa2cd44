"""From each condition's figures to the experiment's results."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import safetensors.numpy

from uncertain_age.audio.noise import CLEAN, Condition
from uncertain_age.monitor import measures
from uncertain_age.monitor.cases import correlation
from uncertain_age.multistream.bands import stream_masks
from uncertain_age.multistream.experiment import (
    CLEAN_ONLY,
    CROPS,
    FIGURES,
    NETWORKS,
    Experiment,
    monitor_dir,
)
from uncertain_age.multistream.selector import COLUMNS, Selector
from uncertain_age.storage.bundle import read_description

SYSTEMS = ("conventional", "all_bands", "selected", "oracle", "adapted")
_POOLS = (1, 4, 16)  # utterances
_POINTS = 3000
Figures = Mapping[str, np.ndarray]


def results(experiment: Experiment) -> dict[str, Any]:
    """Plain values, for metrics.json and the report."""
    corpus, folder = experiment.corpus, experiment.folder / experiment.trainings[0]
    return {
        "corpora": sorted({u.corpus for u in corpus.sets["test"]} - {""}),
        "utterances": {name: len(own) for name, own in corpus.sets.items()},
        "speakers": len({u.speaker for own in corpus.sets.values() for u in own}),
        "phones": list(corpus.names),
        "band_edges": [round(edge) for edge in experiment.bands.edges],
        "made_noises": [name for name in experiment.noises if name not in experiment.recordings],
        "training_noise": experiment.options.training_noise,
        "parameters": {name: read_description(folder / name)["parameters"] for name in NETWORKS},
        "delays": measures.delays(),
        "trainings": {name: _training(experiment, name) for name in experiment.trainings},
    }


def table(rows: Sequence[Mapping[str, Any]]) -> Iterator[dict[str, Any]]:
    """The rows of results.tsv: phone error in percent. Clean speech has an infinite SNR."""
    for row in rows:
        snr = row["snr_db"]
        yield {
            "noise": row["noise"],
            "snr_db": "inf" if snr is None else int(snr) if snr.is_integer() else snr,
            **{name: f"{row[name]:.2f}" for name in SYSTEMS if name in row},
        }


def _training(experiment: Experiment, training: str) -> dict[str, Any]:
    every = {c: _read(experiment, training, c) for c in experiment.conditions}
    masks = stream_masks(experiment.options.bands)
    reference = Selector.load(monitor_dir(experiment.folder / training, CLEAN_ONLY)).reference
    noisy = [figures for c, figures in every.items() if c.snr_db is not None]

    def stacked(name: str) -> np.ndarray:
        """(conditions, utterances, ...), of the noisy ones."""
        return np.array([figures[name] for figures in noisy])

    truth, measured = stacked("accuracies"), stacked("table")
    predicted = stacked("predicted").clip(0, 1)
    predictors = {"fitted": predicted, CLEAN_ONLY: stacked(CLEAN_ONLY).clip(0, 1)}
    predictors |= {name: measured[..., n] for n, name in enumerate(COLUMNS) if n}
    crops = map(stacked, ("crop_frames", "crop_predicted", "crop_accuracies"))
    sample = np.random.default_rng(0).permutation(truth.size)[:_POINTS]
    return {
        "rows": [_row(condition, figures, masks) for condition, figures in every.items()],
        "correlations": {name: correlations(values, truth) for name, values in predictors.items()},
        "by_length": [
            *(_short(*crops) if training == CLEAN else ()),
            *_long(float(stacked("frames").mean()), predicted, truth),
        ],
        "points": [_rounded(1 - values.ravel()[sample]) for values in (predicted, truth)],
        "coactivation": _rounded(reference.coactivation),
        "curve": _rounded(np.nan_to_num(reference.curve)),
    }


def _read(experiment: Experiment, training: str, condition: Condition) -> Figures:
    return safetensors.numpy.load_file(
        experiment.test_stamp(training, condition).directory / FIGURES
    )


def _row(condition: Condition, figures: Figures, masks: np.ndarray) -> dict[str, Any]:
    errors = {**figures, "oracle": figures["single"].min(axis=1)}
    percent = 100 / figures["phones"].sum()
    bands = (figures["single"][:, masks.sum(axis=1) == 1].sum(axis=0) * percent).clip(max=100)
    predicted, truth = figures["predicted"].clip(0, 1), figures["accuracies"]
    extras = ("coactivation", "curve", "adaptation_gain")
    return {
        "noise": condition.noise,
        "snr_db": condition.snr_db,
        **{name: _rounded(errors[name].sum() * percent) for name in SYSTEMS if name in errors},
        "band_errors": _rounded(bands),
        "fletcher": _rounded(100 * np.prod(bands / 100)),
        "fused": figures["chosen"].shape[1],
        "band_use": _rounded(masks[figures["chosen"]].mean(axis=(0, 1))),
        "across_streams": _mean(map(correlation, predicted, truth)),
        "adaptation_kept": bool(figures.get("adaptation_kept")),
        **{name: _rounded(figures[name]) if name in figures else None for name in extras},
    }


def correlations(values: np.ndarray, truth: np.ndarray) -> dict[str, float | None]:
    """Three correlations of arrays (conditions, utterances, streams).

    The first two take the last stream, which has all bands; the last two are means.
    """
    own, true = np.ma.masked_invalid(values[..., -1]), np.ma.masked_invalid(truth[..., -1])
    streams = (array.reshape(-1, truth.shape[2]) for array in (values, truth))
    return {
        "conditions": correlation(
            own.mean(axis=1).filled(np.nan), true.mean(axis=1).filled(np.nan)
        ),
        "utterances": _mean(map(correlation, values[..., -1], truth[..., -1])),
        "streams": _mean(map(correlation, *streams)),
    }


def _short(frames: np.ndarray, predicted: np.ndarray, truth: np.ndarray) -> list[dict[str, Any]]:
    return [
        {"seconds": size * measures.USUAL_SHIFT}
        | correlations(predicted[:, own].clip(0, 1), truth[:, own])
        for size in CROPS
        if (own := frames[0] == size).any()
    ]


def _long(frames: float, predicted: np.ndarray, truth: np.ndarray) -> list[dict[str, Any]]:
    """Means over several utterances."""
    found = []
    for size in _POOLS:
        if groups := truth.shape[1] // size:
            shape = len(truth), groups, size, -1
            means = (a[:, : groups * size].reshape(shape).mean(axis=2) for a in (predicted, truth))
            seconds = round(size * frames * measures.USUAL_SHIFT, 2)
            found.append({"seconds": seconds} | correlations(*means))
    return found


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return round(sum(known) / len(known), 4) if known else None


def _rounded(values: Any) -> Any:
    return np.round(np.asarray(values, float), 4).tolist()
