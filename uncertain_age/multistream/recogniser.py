"""A trained network with its decoder; measuring, selecting and fusing its streams."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from uncertain_age.audio.noise import seeded
from uncertain_age.monitor.measures import FLOOR
from uncertain_age.monitor.reference import Reference
from uncertain_age.multistream.bands import stream_masks
from uncertain_age.multistream.decoder import Decoder
from uncertain_age.multistream.experiment import CROPS
from uncertain_age.multistream.network import StreamNetwork
from uncertain_age.multistream.options import Options
from uncertain_age.multistream.selector import measure_streams
from uncertain_age.storage import bundle


@dataclass(frozen=True)
class Heard:
    """One utterance in several streams."""

    posteriors: np.ndarray  # (streams, frames, classes), floored
    hidden: np.ndarray  # (streams, frames, units)
    bands: np.ndarray  # (streams,), how many each has

    def __getitem__(self, frames: slice) -> "Heard":
        return Heard(self.posteriors[:, frames], self.hidden[:, frames], self.bands)

    @cached_property
    def logs(self) -> np.ndarray:
        return np.asarray(np.log(self.posteriors))

    def measure(self, reference: Reference) -> np.ndarray:
        return measure_streams(self.posteriors, self.logs, self.hidden, self.bands, reference)

    def accuracies(self, labels: np.ndarray) -> np.ndarray:
        """Each stream's share of frames that are right."""
        return np.asarray((self.posteriors.argmax(axis=2) == labels).mean(axis=1))

    def fuse(self, streams: Sequence[int] | np.ndarray | slice) -> np.ndarray:
        """Log-posteriors (frames, classes): the streams' geometric mean, renormalised."""
        mean = self.logs[streams].mean(axis=0)
        return np.asarray(mean - np.log(np.exp(mean).sum(axis=1, keepdims=True)))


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

    def hear(
        self, features: np.ndarray, streams: Sequence[int] | np.ndarray | None = None
    ) -> Heard:
        masks = self.masks if streams is None else self.masks[streams]
        posteriors, hidden = self.network.listen(features, masks)
        return Heard(np.maximum(posteriors, FLOOR, out=posteriors), hidden, masks.sum(axis=1))

    def save(self, folder: Path, description: dict[str, Any]) -> list[Path]:
        weights = {name: tensor.cpu().numpy() for name, tensor in self.network.state_dict().items()}
        bundle.save_bundle(folder, {"kind": "phones"} | description, weights | vars(self.decoder))
        return [folder / bundle.DESCRIPTION, folder / bundle.WEIGHTS]

    @classmethod
    def load(cls, folder: Path, device: torch.device) -> "Recogniser":
        description, weights = bundle.read_description(folder), bundle.read_weights(folder)
        with bundle.opening(folder):
            decoder = Decoder(weights.pop("bigram"))
            options = Options(**description["options"])
            network = StreamNetwork.build(description["network"], len(decoder.bigram) - 1, options)
            network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        decoder.compile()
        return cls(network.to(device).eval(), decoder)
