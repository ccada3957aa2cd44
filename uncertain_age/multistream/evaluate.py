"""Testing every system in one condition."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import torch

from uncertain_age.audio.noise import CLEAN, Condition
from uncertain_age.kaldi.archives import open_writer
from uncertain_age.kaldi.tables import write_table
from uncertain_age.monitor import measures
from uncertain_age.monitor.reference import Output
from uncertain_age.multistream.adapt import adapt
from uncertain_age.multistream.bands import stream_name
from uncertain_age.multistream.develop import Choice
from uncertain_age.multistream.experiment import (
    CLEAN_ONLY,
    FIGURES,
    NETWORKS,
    Example,
    Experiment,
    monitor_dir,
)
from uncertain_age.multistream.recogniser import Heard, Recogniser, crop_of
from uncertain_age.multistream.selector import Selector, best_first
from uncertain_age.storage.files import write_bytes
from uncertain_age.training.device import Device

log = logging.getLogger(__name__)


class _Tester:
    def __init__(self, folder: Path, noise: str, device: torch.device) -> None:
        self.streams, self.conventional = (Recogniser.load(folder / n, device) for n in NETWORKS)
        self.monitor, self.clean_only = (
            Selector.load(monitor_dir(folder, n)) for n in (noise, CLEAN_ONLY)
        )
        self.choice = Choice.read(folder, noise)

    def errors(self, logs: np.ndarray, system: str, example: Example) -> int:
        return self.streams.decoder.errors(logs, self.choice.weights[system], example.phones)

    def figures(self, example: Example, heard: Heard) -> dict[str, Any]:
        """All that the results need of one utterance. Only the errors look at its labels."""
        table = heard.measure(self.monitor.reference)
        predicted = self.monitor.predict(table)
        chosen = best_first(predicted)[: self.choice.count]
        full_band = self.conventional.hear(example.features).logs[0]
        return {
            "table": table,
            "predicted": predicted,
            "clean_only": self.clean_only.predict(table),
            "chosen": chosen,
            "accuracies": heard.accuracies(example.labels),
            "frames": len(example.labels),
            "phones": len(example.phones),
            "conventional": self.errors(full_band, "conventional", example),
            "all_bands": self.errors(heard.logs[-1], "all_bands", example),
            "selected": self.errors(heard.fuse(chosen), "selected", example),
            "single": [self.errors(logs, "single", example) for logs in heard.logs],
        }

    def cropped(self, example: Example, heard: Heard, crop: slice) -> dict[str, Any]:
        """For the correlations on shorter stretches."""
        return {
            "crop_frames": crop.stop - crop.start,
            "crop_predicted": self.monitor.predict(heard[crop].measure(self.monitor.reference)),
            "crop_accuracies": heard[crop].accuracies(example.labels[crop]),
        }

    def pictures(self, speech: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        """The coactivation matrix and M curve of these posteriors, end to end."""
        if len(joined := np.concatenate(speech)) <= max(measures.delays()):
            return {}
        curve = measures.m_curve(joined, logs := np.log(joined), measures.delays())
        return {"coactivation": measures.coactivation(logs), "curve": np.array([*curve.values()])}


def evaluate(experiment: Experiment, training: str, condition: Condition, device: Device) -> None:
    stamp, options = experiment.test_stamp(training, condition), experiment.options
    tester = _Tester(experiment.folder / training, condition.noise, device.torch_device)
    folder, reference = stamp.directory, tester.monitor.reference
    examples = list(experiment.examples(experiment.corpus.sets["test"], condition))
    names = [stream_name(mask) for mask in tester.streams.masks] * options.write_streams
    found, speech = defaultdict(list), []
    stamp.clear()
    for earlier in folder.glob("*.ark"):  # of other networks, and perhaps of other streams
        earlier.unlink()
    with ExitStack() as stack:
        selected, *writers = (_writer(stack, folder, name) for name in ("selected", *names))
        for number, example in enumerate(examples):
            heard = tester.streams.hear(example.features)
            figures = tester.figures(example, heard)
            if training == CLEAN:
                figures |= tester.cropped(example, heard, crop_of(number, len(example.labels)))
            for name, value in figures.items():
                found[name].append(value)
            selected(example.utterance.id, heard.fuse(found["chosen"][-1]))
            for write, logs in zip(writers, heard.logs, strict=False):
                write(example.utterance.id, logs)
            speech.append(heard.posteriors[-1][reference.speech(Output(heard.posteriors[-1]))])
    arrays = {name: np.array(values) for name, values in found.items()} | tester.pictures(speech)
    if options.adapt_steps:
        arrays |= _adapted(tester, examples, arrays, options.adapt_steps)
    write_table(
        folder / "ali.txt", {e.utterance.id: " ".join(map(str, e.labels)) for e in examples}
    )
    write_bytes(folder / FIGURES, safetensors.numpy.save(arrays))
    stamp.write([folder / FIGURES], sealed=True)
    rates = (
        100 * arrays[name].sum() / arrays["phones"].sum() for name in ("conventional", "selected")
    )
    log.info("%s: phone error %.1f conventional, %.1f selected", condition, *rates)


def _writer(stack: ExitStack, folder: Path, name: str) -> Callable[[str, np.ndarray], None]:
    return stack.enter_context(open_writer(f"ark:{folder / name}.ark"))


def _adapted(
    tester: _Tester, examples: Sequence[Example], arrays: dict[str, np.ndarray], steps: int
) -> dict[str, np.ndarray]:
    features, chosen = [example.features for example in examples], list(arrays["chosen"])
    adapted, gain = adapt(
        tester.streams, tester.monitor, features, arrays["predicted"], tester.choice.count, steps
    )
    errors = arrays["selected"]
    if kept := adapted is not tester.streams:
        fused = (adapted.hear(*own).fuse(slice(None)) for own in zip(features, chosen, strict=True))
        errors = np.array(
            [tester.errors(logs, "selected", e) for logs, e in zip(fused, examples, strict=True)]
        )
    return {"adapted": errors, "adaptation_kept": np.array(kept), "adaptation_gain": np.array(gain)}
