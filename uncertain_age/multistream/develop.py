"""Everything that is chosen on development utterances, for each noise without that noise."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from uncertain_age.audio.noise import CLEAN, Condition
from uncertain_age.monitor.fitting import calibrated, threshold_of
from uncertain_age.monitor.measures import USUAL_SHIFT
from uncertain_age.monitor.model import Monitor
from uncertain_age.monitor.posteriors import Format
from uncertain_age.monitor.predictor import Spread
from uncertain_age.monitor.reference import Output, Reference, frame_accuracy
from uncertain_age.multistream.corpus import SILENCE
from uncertain_age.multistream.decoder import Weights
from uncertain_age.multistream.experiment import CLEAN_ONLY, NETWORKS, Experiment, monitor_dir
from uncertain_age.multistream.recogniser import Recogniser, best_first, crop_of
from uncertain_age.storage.bundle import DESCRIPTION
from uncertain_age.storage.files import read_json, write_json
from uncertain_age.training.device import Device
from uncertain_age.uncertainty.conformal import speakers_needed

log = logging.getLogger(__name__)

CHOICES = "choices.json"
_REFERENCE_UTTERANCES = 200
_COUNTS = (1, 2, 3, 5, 8)  # of streams to fuse
_WEIGHTS = [Weights(a, b, c) for a in (2, 5) for b in (0, 4) for c in (0, 1)]


@dataclass(frozen=True)
class Choice:
    count: int  # of streams to fuse
    weights: Mapping[str, Weights]  # for conventional, all_bands, single and selected

    @classmethod
    def read(cls, folder: Path, noise: str) -> "Choice":
        stored = read_json(folder / CHOICES)[noise]
        return cls(stored["count"], {name: Weights(**w) for name, w in stored["weights"].items()})


def develop(experiment: Experiment, training: str, device: Device) -> None:
    stamp = experiment.development_stamp(training)
    folder, conditions = stamp.directory, experiment.conditions
    streams, conventional = (Recogniser.load(folder / name, device.torch_device) for name in NETWORKS)
    reference = _reference(experiment, training, streams)
    tables, accuracies = zip(*(_measure(experiment, streams, reference, c) for c in conditions), strict=True)
    allowed = {
        noise: [n for n, c in enumerate(conditions) if c.noise == CLEAN or c.noise != noise]
        for noise in (CLEAN, *experiment.noises)
    }
    monitors = {
        noise: _fit(experiment, reference, np.array(tables)[own], np.array(accuracies)[own])
        for noise, own in (allowed | {CLEAN_ONLY: [0]}).items()
    }
    errors: dict[str, list[np.ndarray]] = {noise: [] for noise in allowed}
    for n, (condition, table) in enumerate(zip(conditions, tables, strict=True)):
        whole = table[:, 0]
        orders = {
            noise: best_first(monitors[noise].rank(np.vstack(whole)).reshape(whole.shape[:2]))
            for noise in allowed
            if n in allowed[noise]
        }
        for noise, counts in _errors(experiment, streams, conventional, condition, orders).items():
            errors[noise].append(counts)
    stamp.clear()
    for noise, monitor in monitors.items():
        monitor.save(monitor_dir(folder, noise))
    write_json(folder / CHOICES, {noise: _choose(own) for noise, own in errors.items()})
    stamp.write([folder / CHOICES, *(monitor_dir(folder, name) / DESCRIPTION for name in monitors)])


def _reference(experiment: Experiment, training: str, streams: Recogniser) -> Reference:
    """Of the stream of all bands, on a sample of the training data."""
    own = experiment.corpus.sets["train"]
    sample = own[:: max(len(own) // _REFERENCE_UTTERANCES, 1)]
    silent = np.array(experiment.corpus.names) == SILENCE
    outputs, seen = [], []
    for example in experiment.training_examples(training, sample):
        heard = streams.hear(example.features, [-1])
        outputs.append(Output(posteriors := heard.posteriors[0], heard.hidden[0], example.labels))
        top = posteriors.argmax(axis=1)
        seen.append((top, posteriors.max(axis=1), frame_accuracy(top, example.labels, silent, USUAL_SHIFT)))
    alignments = [output.labels for output in outputs if output.labels is not None]
    counts = np.bincount(np.concatenate(alignments), minlength=len(silent))
    threshold = threshold_of(seen, silent, USUAL_SHIFT)
    return Reference.learn(outputs, USUAL_SHIFT, silent, counts, threshold, alignments)


def _measure(
    experiment: Experiment, streams: Recogniser, reference: Reference, condition: Condition
) -> tuple[np.ndarray, np.ndarray]:
    """(utterances, 2, streams, measures) and the true accuracies: whole, and then cropped."""
    log.info("measuring the streams in %s", condition)
    tables, accuracies = [], []
    for n, example in enumerate(experiment.examples("dev", condition)):
        heard, spans = streams.hear(example.features), (slice(None), crop_of(n, len(example.labels)))
        tables.append([heard[span].measure(reference) for span in spans])
        accuracies.append([heard[span].accuracies(example.labels[span], reference)[1] for span in spans])
    return np.array(tables), np.array(accuracies)


def _fit(
    experiment: Experiment, reference: Reference, tables: np.ndarray, accuracies: np.ndarray
) -> Monitor:
    own = experiment.corpus.sets["dev"]
    several = len({u.speaker for u in own}) >= speakers_needed(0.9)
    names = np.array([u.speaker if several else u.id for u in own])
    usable = np.isfinite(accuracies) & np.isfinite(tables[..., 1])
    speakers = np.broadcast_to(names[:, None, None], accuracies.shape)[usable].tolist()
    summary = {"utterances": len(own), "conditions": len(tables)}
    form, table = Format(columns=len(reference.silent)), tables[usable]
    monitor = Monitor(form, reference, Spread.fit(table), summary=summary)
    return calibrated(monitor, table, accuracies[usable], speakers, "frame")


def _errors(
    experiment: Experiment,
    streams: Recogniser,
    conventional: Recogniser,
    condition: Condition,
    orders: Mapping[str, np.ndarray],
) -> dict[str, np.ndarray]:
    """For each monitor's ranking: errors (systems, weights) of conventional, all bands and each N."""
    log.info("tuning the decoder in %s", condition)
    totals = {noise: np.zeros((2 + len(_COUNTS), len(_WEIGHTS))) for noise in orders}
    for n, example in enumerate(experiment.examples("dev", condition)):
        wanted = {
            noise: [(len(streams.masks) - 1,), *(tuple(sorted(order[n, :k])) for k in _COUNTS)]
            for noise, order in orders.items()
        }
        subsets = {subset for own in wanted.values() for subset in own}
        used = sorted({stream for subset in subsets for stream in subset})
        heard = streams.hear(example.features, used)
        logs = {subset: heard.fuse(np.searchsorted(used, subset)) for subset in subsets}
        logs[()] = conventional.hear(example.features).logs[0]
        counts = {
            subset: [streams.decoder.errors(own, weights, example.phones) for weights in _WEIGHTS]
            for subset, own in logs.items()
        }
        for noise, own_subsets in wanted.items():
            totals[noise] += [counts[subset] for subset in ((), *own_subsets)]
    return totals


def _choose(errors: Sequence[np.ndarray]) -> dict[str, Any]:
    """By the geometric mean over conditions, so that the noisiest do not decide alone."""
    cost = np.log(np.array(errors) + 1).mean(axis=0)
    best = int(cost[2:].min(axis=1).argmin())
    rows = {"conventional": 0, "all_bands": 1, "single": 2, "selected": 2 + best}
    weights = {name: _WEIGHTS[cost[row].argmin()] for name, row in rows.items()}
    return dataclasses.asdict(Choice(_COUNTS[best], weights))
