"""A voice as the bytes of many kinds of audio file."""

import io

import av
import soundfile
from support import RATE, speech

from uncertain_age.audio.signal import resample

VOICE = speech(1.5)


def with_sndfile(kind, subtype, samples=VOICE, rate=RATE):
    buffer = io.BytesIO()
    soundfile.write(buffer, samples, rate, subtype, format=kind)
    return buffer.getvalue()


def with_ffmpeg(kind, codec, samples=VOICE):
    buffer = io.BytesIO()
    with av.open(buffer, "w", format=kind) as container:
        stream = container.add_stream(codec, rate=48000, layout="mono")
        frame = av.AudioFrame.from_ndarray(resample(samples, RATE, 48000)[None], "flt", "mono")
        frame.sample_rate, frame.pts = 48000, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return buffer.getvalue()
