"""A trained network with its decoder; measuring, selecting and fusing its streams."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from uncertain_age.audio.noise import seeded
from uncertain_age.errors import InputError
from uncertain_age.monitor.measures import FLOOR
from uncertain_age.monitor.predictor import as_table
from uncertain_age.monitor.reference import Output, Reference, frame_accuracy
from uncertain_age.multistream.bands import stream_masks
from uncertain_age.multistream.decoder import Decoder
from uncertain_age.multistream.experiment import CROPS
from uncertain_age.multistream.network import StreamNetwork
from uncertain_age.multistream.options import Options
from uncertain_age.storage import bundle



@dataclass(frozen=True)
class Heard:
    """One utterance in several streams."""

    posteriors: np.ndarray  # (streams, frames, classes), floored
    hidden: np.ndarray  # (streams, frames, units)

    def __getitem__(self, frames: slice) -> "Heard":
        return Heard(self.posteriors[:, frames], self.hidden[:, frames])

    @cached_property
    def logs(self) -> np.ndarray:
        return np.asarray(np.log(self.posteriors))

    def measure(self, reference: Reference) -> np.ndarray:
        """(streams, measures), as a monitor ranks them."""
        outputs = map(Output, self.posteriors, self.hidden)
        return as_table([reference.compare(output) for output in outputs])

    def accuracies(self, labels: np.ndarray, reference: Reference) -> np.ndarray:
        """(2, streams): over all frames, and as the monitor counts them, without silence."""
        tops = self.posteriors.argmax(axis=2)
        counted = [frame_accuracy(t, labels, reference.silent, reference.frame_shift) for t in tops]
        return np.array([(tops == labels).mean(axis=1), counted], float)

    def fuse(self, streams: Sequence[int] | np.ndarray | slice) -> np.ndarray:
        """Log-posteriors (frames, classes): the streams' geometric mean, renormalised."""
        mean = self.logs[streams].mean(axis=0)
        return np.asarray(mean - np.log(np.exp(mean).sum(axis=1, keepdims=True)))


def best_first(ranks: np.ndarray) -> np.ndarray:
    """Ties go to the later streams, of which the last has all bands."""
    return np.argsort(ranks, kind="stable")[..., ::-1]


def crop_of(number: int, frames: int) -> slice:
    """The same in every condition. A short utterance gives all that it has."""
    size = min(CROPS[number % len(CROPS)], frames)
    return slice(start := int(seeded(str(number)).integers(frames - size + 1)), start + size)


@dataclass(frozen=True)
class Recogniser:
    network: StreamNetwork
    decoder: Decoder

    @cached_property
    def masks(self) -> np.ndarray:
        return stream_masks(self.network.bands)

    def hear(self, features: np.ndarray, streams: Sequence[int] | np.ndarray | None = None) -> Heard:
        masks = self.masks if streams is None else self.masks[streams]
        posteriors, hidden = self.network.listen(features, masks)
        return Heard(np.maximum(posteriors, FLOOR, out=posteriors), hidden)

    def save(self, folder: Path, description: dict[str, Any]) -> list[Path]:
        weights = {name: tensor.cpu().numpy() for name, tensor in self.network.state_dict().items()}
        bundle.save_bundle(folder, {"kind": "phones"} | description, weights | vars(self.decoder))
        return [folder / bundle.DESCRIPTION, folder / bundle.WEIGHTS]

    @classmethod
    def load(cls, folder: Path, device: torch.device) -> "Recogniser":
        description, weights = bundle.read_description(folder), bundle.read_weights(folder)
        try:
            decoder = Decoder(weights.pop("bigram"), weights.pop("priors"))
            options = Options(**description["options"])
            network = StreamNetwork.build(description["network"], len(decoder.priors), options)
            network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        except (KeyError, TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"{folder}: damaged phone recogniser: {error!r}") from None
        decoder.compile()
        return cls(network.to(device).eval(), decoder)
