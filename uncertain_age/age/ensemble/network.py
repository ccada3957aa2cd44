"""A member in training: the network, and what only its losses need."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.special import ndtr
from torch import nn
from torch.nn import functional

from uncertain_age.age.ensemble.members import BINS
from uncertain_age.age.forecast import unwarp, warp
from uncertain_age.kaldi.labels import Age
from uncertain_age.tdnn.graph import Layer
from uncertain_age.tdnn.trainable import Trainable
from uncertain_age.training.dropout import ByteDropout

_BLUR = 0.09  # of a label, on the warped scale: 2 years at age 8, and 7 at age 60
_STATISTICS_DROPOUT = 0.75  # an encoder gives more numbers than there are speakers
_COSINE_SCALE, _MARGIN = 20, 0.1


class Member(Trainable):
    def __init__(self, width: int, layers: Sequence[Layer], embedding: int, speakers: int) -> None:
        super().__init__(width, layers, embedding, len(BINS))
        self.dropout = ByteDropout(0 if layers else _STATISTICS_DROPOUT)
        self.speakers = nn.Parameter(torch.randn(speakers, embedding) / 20)

    def hidden(self, frames: torch.Tensor) -> torch.Tensor:
        return super().hidden(self.dropout(frames))

    def speaker_loss(self, embeddings: torch.Tensor, speakers: torch.Tensor) -> torch.Tensor:
        """Softmax with an additive margin. Keeping voices apart also slows overfitting to age."""
        cosines = functional.normalize(embeddings) @ functional.normalize(self.speakers).T
        margins = _MARGIN * functional.one_hot(speakers, len(self.speakers))
        return functional.cross_entropy(_COSINE_SCALE * (cosines - margins), speakers)


def soft_label(age: Age) -> np.ndarray:
    """A distribution over BINS: even over the label's range, with blurred edges."""
    low, high = warp([age.low - 0.5, age.high + 0.5]).clip(BINS[0] - _BLUR, BINS[-1] + _BLUR)
    mass = ndtr((high + 1e-3 - BINS) / _BLUR) - ndtr((low - BINS) / _BLUR)
    return np.asarray(mass / mass.sum(), np.float32)


def mean_age(chances: torch.Tensor) -> torch.Tensor:
    return chances @ torch.as_tensor(unwarp(BINS), dtype=chances.dtype, device=chances.device)
