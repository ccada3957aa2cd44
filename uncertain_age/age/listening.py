"""One pass over a recording, which leaves a few numbers for each window of speech."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from uncertain_age.age.forecast import Forecast
from uncertain_age.age.requests import Span
from uncertain_age.audio.decode import Audio
from uncertain_age.errors import InputError
from uncertain_age.kaldi.sources import overshoots
from uncertain_age.screening.detector import Detector
from uncertain_age.screening.levels import relative_logs
from uncertain_age.screening.voices import Piece, Voices
from uncertain_age.screening.windows import FRAME_RATE, Segmenter, Window

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]  # `map`, or a pool's


class Estimator(Protocol):
    """A system's part in a prediction."""

    def frame(self, samples: np.ndarray, count: int) -> np.ndarray:
        """What a window must carry for `read`: a row for each frame."""

    def read(self, window: Window, logs: np.ndarray) -> np.ndarray:
        """Numbers that may be averaged over windows."""

    def forecast(self, reading: np.ndarray, seconds: float) -> tuple[Forecast, bool | None]:
        """From an average of readings; and whether the speech is unfamiliar, if that is known."""


@dataclass
class Heard:
    """The windows of one speaker's speech."""

    spans: list[Span] = field(default_factory=list)
    frames: list[int] = field(default_factory=list)
    readings: list[np.ndarray] = field(default_factory=list)
    voices: list[Piece] = field(default_factory=list)
    duration: float = 0.0  # seconds that were listened to, speech or not

    @property
    def seconds(self) -> float:
        return sum(self.frames) / FRAME_RATE

    def average(self, part: slice = slice(None)) -> tuple[np.ndarray, float]:
        frames = np.array(self.frames[part])
        return frames @ np.array(self.readings[part]) / frames.sum(), frames.sum() / FRAME_RATE


class Listener:
    """Follows one channel of a recording, within some spans of it."""

    def __init__(
        self,
        detector: Detector,
        estimator: Estimator,
        voices: Voices | None,
        channel: int,
        spans: Sequence[Span],
        mapper: Mapper,
    ) -> None:
        self._detector, self._estimator, self._voices = detector, estimator, voices
        self.channel, self.heard, self._map = channel, Heard(), mapper
        self._spans, self._next = np.array(sorted(spans), float).reshape(-1, 2), 0
        self._before = np.r_[0, np.cumsum(np.diff(self._spans[:-1], axis=1))]  # seconds, by span
        self._segmenter: Segmenter | None = None

    def push(self, block: Audio, position: int) -> None:
        """`position` is the number of the block's first sample."""
        samples = block.samples[self.channel]
        while self._next < len(self._spans):
            start, stop = np.rint(self._spans[self._next] * block.rate) - position
            if start >= len(samples):
                return
            own = samples[int(max(start, 0)) : int(min(stop, len(samples)))]
            self.heard.duration += len(own) / block.rate
            if not self._segmenter:
                self._segmenter = Segmenter(self._detector, block.rate, self._estimator.frame)
            self._take(self._segmenter.push(own))
            if stop > len(samples):
                return
            self._next += 1
        self._flush()

    def finish(self, name: str, seconds: float) -> Heard:
        for start, stop in self._spans:
            if overshoots(start, stop, seconds):
                raise InputError(
                    f"{name}: lasts {seconds:.2f} s, less than {start:g} to {stop:g} s"
                )
        self._flush()
        return self.heard

    def _flush(self) -> None:
        if self._segmenter:
            self._take(self._segmenter.push(np.empty(0, np.float32), last=True))
        self._segmenter = None

    def _take(self, windows: Iterator[Window]) -> None:
        heard = self.heard
        for window, reading, pieces in self._map(self._read, windows):
            heard.spans.append((self._time(window.times[0]), self._time(window.times[-1])))
            heard.frames.append(len(window))
            heard.readings.append(reading)
            heard.voices += pieces

    def _read(self, window: Window) -> tuple[Window, np.ndarray, list[Piece]]:
        pieces = self._voices.embed(window.times, window.powers) if self._voices else ()
        return window, self._estimator.read(window, relative_logs(window.powers)), list(pieces)

    def _time(self, frame: int) -> float:
        """In the recording, of a frame that was counted within the spans."""
        assert self._segmenter is not None
        seconds = self._segmenter.origin + frame / FRAME_RATE
        n = np.searchsorted(self._before, seconds, "right") - 1
        return float(self._spans[n, 0] + seconds - self._before[n])
