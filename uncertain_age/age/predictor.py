"""A loaded model: from audio to an age with its interval, or to a reason why there is none."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from uncertain_age.age.forecast import Forecast, prior_tilt
from uncertain_age.age.hearing import Found, Hearing, pooled
from uncertain_age.age.listening import Estimator, Heard
from uncertain_age.age.requests import Part, Request, Settings
from uncertain_age.age.result import Moment, Result
from uncertain_age.age.stored import StoredModel
from uncertain_age.audio.decode import from_array
from uncertain_age.errors import InputError, UsageError
from uncertain_age.kaldi.sources import Source
from uncertain_age.screening.levels import relative_logs
from uncertain_age.screening.windows import BANK, Window
from uncertain_age.storage.bundle import opening
from uncertain_age.threads import allowed_threads, one_blas_thread

AudioLike = str | os.PathLike[str] | tuple[Any, int]  # a file, or samples and their rate
_MOMENT_WINDOWS = 3


class Model:
    def __init__(self, folder: Path, device: str = "auto") -> None:
        self.stored = StoredModel.open(folder)
        with opening(folder), one_blas_thread():
            self._estimator = _estimator(self.stored, device)
            self._try_out()
        self._hearing = Hearing(self._estimator, self.stored.name)

    def _try_out(self) -> None:
        """So that a damaged description fails now, and not amid a user's results."""
        samples = np.random.default_rng(0).normal(0, 0.1, BANK.rate // 4).astype(np.float32)
        powers = BANK(samples)
        window = Window(np.arange(len(powers)), powers, self._estimator.frame(samples, len(powers)))
        heard = Heard([], [len(window)], [self._estimator.read(window, relative_logs(powers))])
        with np.errstate(all="ignore"):
            forecast = self._forecast(heard, slice(None), Settings())[0]
            (age, sigma), bounds = forecast.estimate(), forecast.interval(0.5, self.stored.scores)
        if not (forecast.scale > 0 and sigma >= 0 and bounds[0] <= age <= bounds[1]):
            raise ValueError("its calibration gives no interval")

    def predict(self, audio: AudioLike, channel: int | None = None, **settings: Any) -> Result:
        """One result. `channel` counts from 1, and `settings` are those of `Settings`.

        Unreadable audio raises InputError.
        """
        chosen = self.check(Settings(**settings))
        return self.conclude(self._hear_one(audio, channel, chosen), chosen)

    def predict_channels(self, audio: AudioLike, **settings: Any) -> list[Result]:
        """A result for each channel that has a voice of its own."""
        chosen = self.check(Settings(**settings))
        return [self.conclude(f, chosen) for f in self._hear(_request(audio, None), chosen)]

    def predict_speaker(self, recordings: Iterable[AudioLike], **settings: Any) -> Result:
        """One result from several recordings of one person."""
        chosen = self.check(Settings(**settings))
        if isinstance(recordings, str | os.PathLike) or not (recordings := list(recordings)):
            raise UsageError("predict_speaker takes a list of one or more recordings")
        found = [self._hear_one(audio, None, chosen) for audio in recordings]
        return self.conclude(pooled("speaker", found), chosen)

    def check(self, settings: Settings) -> Settings:
        self.stored.check_level(settings.level)
        if settings.max_sigma is not None and not settings.max_sigma > 0:
            raise UsageError("the largest σ must be positive")
        if settings.prior is not None:
            prior_tilt(settings.prior, self.stored.prior)
        return settings

    def hear(
        self, request: Request, settings: Settings, one_each: bool = False, threads: int = 1
    ) -> list[Found]:
        """Each part's speech. With `one_each`, channels with different voices are a refusal."""
        try:
            return self._hear(request, settings, one_each, threads)
        except InputError as error:
            blanks = (self._hearing.blank(request, part, settings) for part in request.parts)
            return [(blank.declined("error", str(error)), None) for blank in blanks]

    def conclude(self, found: Found, settings: Settings) -> Result:
        result, heard = found
        if heard is None:
            return result
        forecast, unfamiliar = self._forecast(heard, slice(None), settings)
        result = replace(result, unfamiliar=unfamiliar)
        if unfamiliar and not result.message:
            result = replace(result, message="unlike the training audio: the interval may not hold")
        limit = settings.max_sigma
        if limit is not None and (sigma := forecast.estimate()[1]) > limit:
            return result.declined("too_uncertain", f"σ is {sigma:.1f} years, above {limit:g}")
        if settings.timeline:
            result = replace(result, timeline=list(self._moments(heard, settings)))
        return result.estimated(forecast, self.stored.scores)

    def _forecast(
        self, heard: Heard, part: slice, settings: Settings
    ) -> tuple[Forecast, bool | None]:
        forecast, unfamiliar = self._estimator.forecast(*heard.average(part))
        tilt = None if settings.prior is None else prior_tilt(settings.prior, self.stored.prior)
        return replace(forecast, scale=forecast.scale * self.stored.scale, tilt=tilt), unfamiliar

    def _moments(self, heard: Heard, settings: Settings) -> Iterator[Moment]:
        for n, span in enumerate(heard.spans):
            part = slice(max(n - _MOMENT_WINDOWS // 2, 0), n + _MOMENT_WINDOWS // 2 + 1)
            forecast = self._forecast(heard, part, settings)[0]
            yield (
                *span,
                forecast.estimate()[0],
                *forecast.interval(settings.level, self.stored.scores),
            )

    def _hear_one(self, audio: AudioLike, channel: int | None, settings: Settings) -> Found:
        return self._hear(_request(audio, channel), settings, one_each=True)[0]

    def _hear(
        self,
        request: Request,
        settings: Settings,
        one_each: bool = False,
        threads: int | None = None,
    ) -> list[Found]:
        """Threads share a recording's windows, except under torch, which has its own."""
        threads = (threads or allowed_threads()) if self.stored.kind == "compact" else 1
        return self._hearing(request, settings, one_each, threads)


def _estimator(stored: StoredModel, device: str) -> Estimator:
    if stored.kind != "paper":
        from uncertain_age.age.ensemble.estimator import EnsembleEstimator

        return EnsembleEstimator(stored, device)
    from uncertain_age.age.paper.estimator import PaperEstimator

    return PaperEstimator(stored, device)


def _request(audio: AudioLike, channel: int | None) -> Request:
    if channel is not None and channel < 1:
        raise UsageError("channels count from 1")
    index = None if channel is None else channel - 1
    if isinstance(audio, str | os.PathLike):
        path = os.fspath(audio)
        return Request(Source.literal(Path(path)), path, (Part(path, channel=index),))
    if not (isinstance(audio, tuple) and len(audio) == 2):
        raise UsageError("audio is a file's name, or (samples, sample_rate)")
    return Request(from_array(*audio), None, (Part("samples", channel=index),))
