"""One channel, block by block, to windows of a few seconds of its speech."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import soxr

from uncertain_age.audio.signal import SilenceTrimmer
from uncertain_age.features.filterbank import Filterbank
from uncertain_age.screening.detector import CONTEXT, Detector

BANK = Filterbank()
FRAME_RATE = 100  # a second
_CHUNK = 6000  # frames that are decided at a time
_SURE_ODDS, _SURE_FRAMES, _SURE_REACH = 2.0, 36, 80  # speech needs sure frames near it
_MARGIN = CONTEXT + _SURE_REACH
_SHORTEST, LONGEST, _PAUSE = 120, 400, 20  # frames; a last window may be the sum of both
_GATED = 1e-7  # of the loudest frame; below it lies padding or a noise gate, not a room


@dataclass(frozen=True)
class Window:
    """Frames of speech, with the pauses between them cut out."""

    times: np.ndarray  # each frame's number, counted from the segmenter's origin
    powers: np.ndarray  # (frames, bins)
    inputs: np.ndarray  # (frames, width): what else the age model needs

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: slice | np.ndarray) -> "Window":
        return Window(self.times[rows], self.powers[rows], self.inputs[rows])

    def __add__(self, later: "Window") -> "Window":
        return Window(
            np.concatenate([self.times, later.times]),
            np.concatenate([self.powers, later.powers]),
            np.concatenate([self.inputs, later.inputs]),
        )


Framer = Callable[[np.ndarray, int], np.ndarray]  # samples at BANK.rate to this many rows


def own_samples(samples: np.ndarray, count: int) -> np.ndarray:
    """The samples in the middle of each frame, which together make audio again."""
    middle = (BANK.window - BANK.shift) // 2
    return samples[middle : middle + count * BANK.shift].reshape(count, BANK.shift)


class Segmenter:
    """Its memory is bounded, and its windows do not depend on how the samples are split."""

    def __init__(self, detector: Detector, rate: int, framer: Framer = own_samples) -> None:
        self._detector, self._framer = detector, framer
        self._trimmer, self._rate = SilenceTrimmer(), rate  # so that padding shifts no frame
        self._resampler = None if rate == BANK.rate else soxr.ResampleStream(rate, BANK.rate, 1)
        self._samples = np.empty(0, np.float32)  # from frame `_first` on
        self._first = 0
        self.frames = 0  # decided so far
        self._speech: Window | None = None  # not yet in a window

    @property
    def origin(self) -> float:
        """Seconds of digital silence before the first frame."""
        return self._trimmer.skipped / self._rate

    def push(self, samples: np.ndarray, last: bool = False) -> Iterator[Window]:
        for piece in self._trimmer.push(samples):
            yield from self._push(piece, last=False)
        if last:
            yield from self._push(samples[:0], last=True)

    def _push(self, samples: np.ndarray, last: bool) -> Iterator[Window]:
        if self._resampler:
            samples = self._resampler.resample_chunk(np.ascontiguousarray(samples), last)
        self._samples = np.concatenate([self._samples, samples])
        while len(self._samples) >= (size := self._span(self.frames + _CHUNK + _MARGIN)):
            self._decide(self._samples[:size], _CHUNK)
            yield from self._cut()
        if last and len(self._samples) >= self._span(self.frames + 1):
            self._decide(self._samples, _CHUNK + _MARGIN)
            yield from self._cut()
        if last and self._speech:
            yield self._speech

    def _span(self, stop: int) -> int:
        """How many of the kept samples the frames before `stop` need."""
        return (stop - self._first - 1) * BANK.shift + BANK.window

    def _decide(self, samples: np.ndarray, count: int) -> None:
        powers = BANK(samples)
        (present, active), energy = self._detector(powers), powers.sum(axis=1)
        sure = np.convolve(present > _SURE_ODDS, np.ones(2 * _SURE_REACH + 1, np.float32))
        speech = (present > -1) & (active > 0) & (sure[_SURE_REACH:-_SURE_REACH] >= _SURE_FRAMES)
        speech &= energy > _GATED * energy[speech].max(initial=0)
        skipped = self.frames - self._first
        rows = skipped + np.flatnonzero(speech[skipped : skipped + count])
        found = Window(self._first + rows, powers[rows], self._framer(samples, len(powers))[rows])
        self._speech = self._speech + found if self._speech else found
        self.frames += min(count, len(powers) - skipped)
        first = max(self.frames - _MARGIN, 0)
        self._samples, self._first = self._samples[(first - self._first) * BANK.shift :], first

    def _cut(self) -> Iterator[Window]:
        """At the first pause, where the speaker may change, or else at the quietest moment."""
        while (speech := self._speech) and len(speech) > 2 * _SHORTEST:
            stop = min(LONGEST, len(speech) - _SHORTEST)
            pauses = np.diff(speech.times[_SHORTEST - 1 : stop]) > _PAUSE
            if pauses.any():
                at = _SHORTEST + int(pauses.argmax())
            elif stop == LONGEST:
                energy = speech.powers[2 * _SHORTEST : stop].sum(axis=1)
                at = 2 * _SHORTEST + 5 + int(np.convolve(energy, np.ones(10), "valid").argmin())
            else:
                return
            yield speech[:at]
            self._speech = speech[at:]
