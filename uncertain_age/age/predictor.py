"""A loaded model: from audio to an age with its interval, or to a reason why there is none."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from uncertain_age.age.forecast import Forecast, prior_tilt
from uncertain_age.age.listening import Estimator, Heard, Listener, check_block
from uncertain_age.age.requests import Part, Request
from uncertain_age.age.result import Moment, Result
from uncertain_age.age.stored import StoredModel
from uncertain_age.audio.decode import Audio, blocks_of, decode_blocks, from_array
from uncertain_age.audio.signal import distinct_channels, envelopes
from uncertain_age.errors import InputError, UsageError
from uncertain_age.kaldi.sources import Source
from uncertain_age.screening.bundled import BUNDLED
from uncertain_age.screening.detector import Detector
from uncertain_age.screening.voices import Voices
from uncertain_age.storage.bundle import opening, read_description, read_weights

AudioLike = str | os.PathLike[str] | tuple[Any, int]  # a file, or samples and their rate
_LEAST_SECONDS = 0.4  # of speech
# In hours of music, the detector is bound to slip now and then.
_LEAST_SHARE, _ALWAYS_ENOUGH = 0.01, 10.0  # of a recording; seconds
_MOMENT_WINDOWS = 3
_TWO_VOICES = (
    "more than one voice on this channel. For an age each, say who speaks when with --rttm or a "
    "data directory with segments; if it is one person, give --one-speaker true"
)


@dataclass(frozen=True)
class Settings:
    level: float = 0.9  # of the interval
    max_sigma: float | None = None  # years; above it, the result is `too_uncertain`
    prior: str | None = None  # such as "13-17:1,18-60:3", instead of the training ages
    one_speaker: bool = False  # skip the check for a second voice
    timeline: bool = False  # also estimate each stretch of about eight seconds


Found = tuple[Result, Heard | None]  # without speech to estimate from, the result says why


class Model:
    def __init__(self, folder: Path, device: str = "auto") -> None:
        self.stored = StoredModel.open(folder)
        with opening(folder):
            self._estimator = _estimator(self.stored, device)
        self._detector = Detector(read_weights(BUNDLED / "detector"))
        self._voices = Voices(
            read_description(BUNDLED / "voices"), read_weights(BUNDLED / "voices")
        )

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

    def hear(self, request: Request, settings: Settings, one_each: bool = False) -> list[Found]:
        """Each part's speech. With `one_each`, channels with different voices are a refusal."""
        try:
            return self._hear(request, settings, one_each)
        except InputError as error:
            blanks = (self._blank(request, part, settings) for part in request.parts)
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

    def _hear(self, request: Request, settings: Settings, one_each: bool = False) -> list[Found]:
        if request.error:
            raise InputError(request.error)
        name = request.path or (
            request.audio.name if isinstance(request.audio, Source) else "samples"
        )
        listeners: list[list[Listener]] = []
        position = 0
        with _opened(request.audio, name) as blocks:
            distinct = _distinct(blocks) if any(p.channel is None for p in request.parts) else None
            for block in blocks():
                check_block(block, name)
                listeners = listeners or [
                    self._listeners(p, distinct, settings) for p in request.parts
                ]
                for listener in (one for own in listeners for one in own):
                    if listener.channel < len(block.samples):
                        listener.push(block, position)
                position += block.samples.shape[1]
        found: list[Found] = []
        for part, own in zip(request.parts, listeners, strict=True):
            blank, width = self._blank(request, part, settings), len(block.samples)
            try:
                if not 0 <= own[0].channel < width:
                    raise InputError(
                        f"{name}: channel {blank.channel} is wanted, but it has {width}"
                    )
                heard = {one.channel + 1: one.finish(name, position / block.rate) for one in own}
            except InputError as error:
                if len(request.parts) == 1:
                    raise
                found.append((blank.declined("error", str(error)), None))
                continue
            found += self._screen(blank, heard, width > 1, one_each)
        return found

    def _listeners(
        self, part: Part, distinct: list[int] | None, settings: Settings
    ) -> list[Listener]:
        voices = None if settings.one_speaker or part.spans is not None else self._voices
        spans = [(0, np.inf)] if part.spans is None else part.spans
        channels = (distinct or []) if part.channel is None else [part.channel]
        return [Listener(self._detector, self._estimator, voices, c, spans) for c in channels]

    def _screen(
        self, blank: Result, channels: Mapping[int, Heard], stereo: bool, one_each: bool
    ) -> Iterator[Found]:
        live = {n: heard for n, heard in channels.items() if _enough(heard)}
        if not live:
            most = max(heard.seconds for heard in channels.values())
            message = f"only {most:.1f} s sound like speech" if most else "no speech was found"
            yield replace(blank, speech_seconds=most).declined("no_speech", message), None
        elif len(live) > 1 and one_each:
            numbers = " and ".join(map(str, live))
            message = f"channels {numbers} hold different speech; say which channel is meant"
            yield blank.declined("multiple_speakers", message), None
        else:
            for n, heard in live.items():
                result = replace(
                    blank,
                    id=f"{blank.id}-{n}" if len(live) > 1 else blank.id,
                    channel=n if stereo else blank.channel,
                    speech_seconds=heard.seconds,
                )
                if heard.voices and self._voices.several(heard.voices):
                    yield result.declined("multiple_speakers", _TWO_VOICES), None
                else:
                    yield result, heard

    def _blank(self, request: Request, part: Part, settings: Settings) -> Result:
        return Result(
            id=part.id,
            path=request.path,
            channel=None if part.channel is None else part.channel + 1,
            level=settings.level,
            model=self.stored.name,
            speaker=part.speaker,
        )


def pooled(speaker: str, found: Sequence[Found]) -> Found:
    """One speaker's recordings as one. Those that gave no estimate are left out, and named."""
    kept = [heard for _, heard in found if heard]
    paths, channels = ({getattr(r, name) for r, _ in found} for name in ("path", "channel"))
    result = replace(
        next((r for r, heard in found if heard), found[0][0]),
        id=speaker,
        path=paths.pop() if len(paths) == 1 else None,
        channel=channels.pop() if len(channels) == 1 else None,
    )
    if not kept:
        return result, None
    whole = Heard()
    for heard in kept:
        shift = whole.duration  # the recordings follow one another
        whole.spans += [(start + shift, stop + shift) for start, stop in heard.spans]
        whole.frames += heard.frames
        whole.readings += heard.readings
        whole.duration = max(shift + heard.duration, whole.spans[-1][1])
    left_out = ", ".join(f"{r.id} ({r.status})" for r, heard in found if not heard)
    message = f"left out: {left_out}" if left_out else None
    return replace(result, speech_seconds=whole.seconds, message=message), whole


def _enough(heard: Heard) -> bool:
    return heard.seconds >= max(_LEAST_SECONDS, min(_LEAST_SHARE * heard.duration, _ALWAYS_ENOUGH))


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


@contextmanager
def _opened(audio: Source | Audio, name: str) -> Iterator[Callable[[], Iterator[Audio]]]:
    """Yield a function that gives the blocks, as often as it is called."""
    if isinstance(audio, Audio):
        yield lambda: blocks_of(audio)
    else:
        with audio.open() as file:
            yield lambda: decode_blocks(file, name)


def _distinct(blocks: Callable[[], Iterator[Audio]]) -> list[int]:
    levels = []
    for block in blocks():
        if len(block.samples) == 1:
            return [0]
        levels.append(envelopes(block))
    return distinct_channels(np.hstack(levels))
