"""A request's audio to each speaker's speech, or to the reason why there is none to use."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from uncertain_age.age.listening import Estimator, Heard, Listener, Mapper
from uncertain_age.age.requests import Part, Request, Settings
from uncertain_age.age.result import Result
from uncertain_age.audio.decode import Audio, blocks_of, decode_blocks
from uncertain_age.audio.signal import distinct_channels, envelopes
from uncertain_age.errors import InputError
from uncertain_age.kaldi.sources import Source
from uncertain_age.screening.bundled import BUNDLED
from uncertain_age.screening.detector import Detector
from uncertain_age.screening.voices import Voices
from uncertain_age.storage.bundle import read_description, read_weights
from uncertain_age.threads import one_blas_thread

Found = tuple[Result, Heard | None]  # without speech to estimate from, the result says why
_LOWEST_RATE = 6000  # Hz
_LEAST_SECONDS = 0.4  # of speech
# In hours of music, the detector is bound to slip now and then.
_LEAST_SHARE, _ALWAYS_ENOUGH = 0.01, 10.0  # of a recording; seconds
_TWO_VOICES = (
    "more than one voice on this channel. For an age each, say who speaks when with --rttm or a "
    "data directory with segments; if it is one person, give --one-speaker true"
)


class Hearing:
    def __init__(self, estimator: Estimator, model_name: str) -> None:
        self._estimator, self._model_name = estimator, model_name
        self._detector = Detector(read_weights(BUNDLED / "detector"))
        self._voices = Voices(
            read_description(BUNDLED / "voices"), read_weights(BUNDLED / "voices")
        )

    def __call__(
        self, request: Request, settings: Settings, one_each: bool, threads: int
    ) -> list[Found]:
        """Each part's speech. With `one_each`, channels with different voices are a refusal."""
        if request.error:
            raise InputError(request.error)
        with one_blas_thread(), ThreadPoolExecutor(threads) as pool:
            return self._hear(request, settings, one_each, pool.map if threads > 1 else map)

    def _hear(
        self, request: Request, settings: Settings, one_each: bool, mapper: Mapper
    ) -> list[Found]:
        name = request.path or (
            request.audio.name if isinstance(request.audio, Source) else "samples"
        )
        listeners, width, seconds = self._listen(request, settings, name, mapper)
        found: list[Found] = []
        for part, own in zip(request.parts, listeners, strict=True):
            blank = self.blank(request, part, settings)
            try:
                if not 0 <= own[0].channel < width:
                    raise InputError(
                        f"{name}: channel {blank.channel} is wanted, but it has {width}"
                    )
                heard = {one.channel + 1: one.finish(name, seconds) for one in own}
            except InputError as error:
                if len(request.parts) == 1:
                    raise
                found.append((blank.declined("error", str(error)), None))
            else:
                found += self._screen(blank, heard, width > 1, one_each)
        return found

    def _listen(
        self, request: Request, settings: Settings, name: str, mapper: Mapper
    ) -> tuple[list[list[Listener]], int, float]:
        """Each part's listeners, the number of channels, and the recording's seconds."""
        with _opened(request.audio, name) as read:
            first = next(rest := read())
            blocks: Iterator[Audio] = itertools.chain([first], rest)
            if first.rate < _LOWEST_RATE:
                raise InputError(f"{name}: its rate of {first.rate} Hz is below {_LOWEST_RATE} Hz")
            width, distinct = len(first.samples), [0]
            if width > 1 and any(part.channel is None for part in request.parts):
                distinct = distinct_channels(np.hstack([envelopes(block) for block in blocks]))
                blocks = read()
            listeners = [self._listeners(p, distinct, settings, mapper) for p in request.parts]
            present, position = [one for own in listeners for one in own if one.channel < width], 0
            for block in blocks:
                for listener in present:
                    listener.push(block, position)
                position += block.samples.shape[1]
        return listeners, width, position / first.rate

    def _listeners(
        self, part: Part, distinct: list[int], settings: Settings, mapper: Mapper
    ) -> list[Listener]:
        voices = None if settings.one_speaker or part.spans is not None else self._voices
        spans = [(0, np.inf)] if part.spans is None else part.spans
        channels = distinct if part.channel is None else [part.channel]
        networks = self._detector, self._estimator, voices
        return [Listener(*networks, channel, spans, mapper) for channel in channels]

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

    def blank(self, request: Request, part: Part, settings: Settings) -> Result:
        return Result(
            id=part.id,
            path=request.path,
            channel=None if part.channel is None else part.channel + 1,
            level=settings.level,
            model=self._model_name,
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


@contextmanager
def _opened(audio: Source | Audio, name: str) -> Iterator[Callable[[], Iterator[Audio]]]:
    """Yield a function that gives the blocks, as often as it is called."""
    if isinstance(audio, Audio):
        yield lambda: blocks_of(audio)
    else:
        with audio.open() as file:
            yield lambda: decode_blocks(file, name)
