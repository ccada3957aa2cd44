"""Everything that is chosen on development utterances, for each noise without that noise."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from uncertain_age.audio.noise import CLEAN, Condition
from uncertain_age.kaldi.datadir import Utterance
from uncertain_age.monitor.learning import Learner, same_class_shares, threshold_of
from uncertain_age.monitor.measures import USUAL_SHIFT
from uncertain_age.monitor.reference import Output, Reference
from uncertain_age.monitor.silence import frame_accuracy, speech_frames
from uncertain_age.multistream.corpus import SILENCE
from uncertain_age.multistream.decoder import Weights
from uncertain_age.multistream.experiment import CLEAN_ONLY, NETWORKS, Experiment, monitor_dir
from uncertain_age.multistream.recogniser import Recogniser
from uncertain_age.multistream.selector import Selector, best_first
from uncertain_age.storage.bundle import DESCRIPTION, WEIGHTS
from uncertain_age.storage.files import read_json, write_json
from uncertain_age.training.device import Device
from uncertain_age.uncertainty.conformal import speakers_needed

log = logging.getLogger(__name__)

CHOICES = "choices.json"
_REFERENCE_UTTERANCES = 200
_PER_CONDITION = 33  # noisy utterances, about; the conditions take the development set in turn
_COUNTS = (1, 2, 3, 5, 8)  # of streams to fuse
_WEIGHTS = [Weights(language, penalty) for language in (1, 1.5, 2.5) for penalty in (0, 1.5, 3)]


@dataclass(frozen=True)
class Choice:
    count: int  # of streams to fuse
    weights: Mapping[str, Weights]  # for conventional, all_bands, single and selected

    @classmethod
    def read(cls, folder: Path, noise: str) -> "Choice":
        stored = read_json(folder / CHOICES)[noise]
        return cls(stored["count"], {name: Weights(**w) for name, w in stored["weights"].items()})


@dataclass(frozen=True)
class _Measured:
    condition: Condition
    utterances: Sequence[Utterance]
    tables: np.ndarray  # (utterances, streams, columns)
    accuracies: np.ndarray  # (utterances, streams)


def develop(experiment: Experiment, training: str, device: Device) -> None:
    stamp = experiment.development_stamp(training)
    folder, noises = stamp.directory, (CLEAN, *experiment.noises)
    streams, conventional = (Recogniser.load(folder / n, device.torch_device) for n in NETWORKS)
    reference = _reference(experiment, training, streams)
    measured = [_measure(experiment, streams, reference, c) for c in experiment.conditions]
    stamp.clear()
    selectors = {}
    for name in (*noises, CLEAN_ONLY):
        own = [m for m in measured if m.condition.noise == CLEAN or m.condition.noise != name]
        own = own[:1] if name == CLEAN_ONLY else own
        selectors[name] = _fit(reference, own)
        selectors[name].save(monitor_dir(folder, name), [str(m.condition) for m in own])
    errors: dict[str, list[np.ndarray]] = {noise: [] for noise in noises}
    for m in measured:
        # Clean speech is tuned for on clean speech, and each noise on that and the other noises.
        users = [
            n for n in noises if m.condition.noise == CLEAN or n not in (CLEAN, m.condition.noise)
        ]
        orders = {noise: best_first(selectors[noise].predict(m.tables)) for noise in users}
        if orders:
            for noise, counts in _errors(experiment, streams, conventional, m, orders).items():
                errors[noise].append(counts)
    write_json(folder / CHOICES, {noise: _choose(own) for noise, own in errors.items()})
    saved = (monitor_dir(folder, n) / file for n in selectors for file in (DESCRIPTION, WEIGHTS))
    stamp.write([folder / CHOICES, *saved], sealed=True)


def _reference(experiment: Experiment, training: str, streams: Recogniser) -> Reference:
    """Of the stream of all bands, on a sample of the training data."""
    own = experiment.corpus.sets["train"]
    sample = own[:: max(len(own) // _REFERENCE_UTTERANCES, 1)]
    silent = np.array(experiment.corpus.names) == SILENCE
    examples = list(experiment.training_examples(training, sample))
    alignments = [example.labels for example in examples]
    counts = np.bincount(np.concatenate(alignments), minlength=len(silent))
    learner, seen = Learner(USUAL_SHIFT, silent, counts), []
    for example in examples:
        heard = streams.hear(example.features, [-1])
        learner.add(output := Output(heard.posteriors[0], heard.hidden[0]))
        speech = speech_frames(output.top, silent, USUAL_SHIFT)
        accuracy = frame_accuracy(output.top, example.labels, silent, speech)
        seen.append((output.confidences[speech], accuracy))
    return learner.reference(threshold_of(seen), same_class_shares(alignments, silent, USUAL_SHIFT))


def _measure(
    experiment: Experiment, streams: Recogniser, reference: Reference, condition: Condition
) -> _Measured:
    utterances = experiment.corpus.sets["dev"]
    if number := experiment.conditions.index(condition):
        step = max(len(utterances) // _PER_CONDITION, 1)
        utterances = utterances[(number + number // step) % step :: step]
    tables, accuracies = [], []
    for example in experiment.examples(utterances, condition):
        heard = streams.hear(example.features)
        tables.append(heard.measure(reference))
        accuracies.append(heard.accuracies(example.labels))
    log.info(
        "%s: all bands get %.0f%% of frames right", condition, 100 * np.mean(accuracies, 0)[-1]
    )
    return _Measured(condition, utterances, np.array(tables), np.array(accuracies))


def _fit(reference: Reference, measured: Sequence[_Measured]) -> Selector:
    utterances = [u for m in measured for u in m.utterances]
    several = len({u.speaker for u in utterances}) >= speakers_needed(0.9)
    return Selector.fit(
        reference,
        np.concatenate([m.tables for m in measured]),
        np.concatenate([m.accuracies for m in measured]),
        [u.speaker if several else u.id for u in utterances],
    )


def _errors(
    experiment: Experiment,
    streams: Recogniser,
    conventional: Recogniser,
    measured: _Measured,
    orders: Mapping[str, np.ndarray],
) -> dict[str, np.ndarray]:
    """For each ranking: errors (systems, weights) of conventional, all bands and each N."""
    totals = {noise: np.zeros((2 + len(_COUNTS), len(_WEIGHTS))) for noise in orders}
    for n, example in enumerate(experiment.examples(measured.utterances, measured.condition)):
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
