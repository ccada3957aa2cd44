"""Features of separate frequency bands, and the streams that they make."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from uncertain_age.features.filterbank import Filterbank
from uncertain_age.multistream.options import Options

_RANGE = 1e-4  # a floor 40 dB below each bin's own mean power


def stream_masks(bands: int) -> np.ndarray:
    """(2^bands − 1, bands): every subset but the empty one. The last has all the bands."""
    return np.asarray(np.arange(1, 2**bands)[:, None] >> np.arange(bands) & 1, bool)


def stream_name(mask: np.ndarray) -> str:
    """Such as 01101, from the lowest band to the highest."""
    return "".join(str(int(on)) for on in mask)


@dataclass(frozen=True)
class BandFeatures:
    """Bands of equal width in mel. The filter that would straddle two bands is left out."""

    options: Options

    @cached_property
    def _filterbank(self) -> Filterbank:
        o = self.options
        bins = o.bands * (o.bins_per_band + 1) - 1
        return Filterbank(o.sample_frequency, bins, high=0.475 * o.sample_frequency)

    @property
    def edges(self) -> list[float]:
        """Of the bands, in Hz."""
        bank, width = self._filterbank, self.options.bins_per_band
        return [bank.low, *bank.centres[width :: width + 1].tolist(), bank.high]

    def times(self, frames: int) -> np.ndarray:
        """The centre of each frame, in seconds."""
        bank = self._filterbank
        return np.asarray((np.arange(frames) * bank.shift + bank.window / 2) / bank.rate)

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """(frames, bands × bins): log powers, each bin normalised by itself."""
        width = self.options.bins_per_band
        powers = np.delete(self._filterbank(samples), slice(width, None, width + 1), axis=1)
        if not len(powers) or not self.options.normalise_utterances:
            return np.asarray(np.log(powers + 1e-10))
        logs = np.log(powers + _RANGE * powers.mean(axis=0) + 1e-20)
        return np.asarray((logs - logs.mean(axis=0)) / (logs.std(axis=0) + 0.1))
