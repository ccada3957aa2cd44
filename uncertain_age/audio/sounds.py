"""Random sounds that are not speech, to train on: noises, tones, music, machines and calls."""

from collections.abc import Callable

import numpy as np
import scipy.fft

RATE = 16000  # Hz
Random = np.random.Generator


def random_sound(kind: int, size: int, random: Random) -> np.ndarray:
    """`size` float32 samples of the kind `KINDS[kind]`, at any level."""
    return KINDS[kind](size, random).astype(np.float32)


def _between(random: Random, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def _wander(size: int, knots: float, random: Random) -> np.ndarray:
    """A line through about this many standard normal values."""
    values = random.standard_normal(int(knots) + 2)
    return np.interp(np.linspace(0, len(values) - 1, size), np.arange(len(values)), values)


def _colour(samples: np.ndarray, random: Random, resonances: int = 0) -> np.ndarray:
    size = scipy.fft.next_fast_len(len(samples), real=True)
    hertz = np.geomspace(20, RATE / 2, 200)
    octaves = np.log2(hertz / 1000)
    decibels = random.uniform(-7, 2) * octaves + random.uniform(0, 8) * _wander(200, 8, random)
    for _ in range(resonances):
        distance = (hertz - _between(random, 250, 5000)) / _between(random, 60, 400)
        decibels += random.uniform(10, 28) / (1 + distance**2)
    gains = np.interp(scipy.fft.rfftfreq(size, 1 / RATE), hertz, 10 ** (decibels / 20))
    result = scipy.fft.irfft(scipy.fft.rfft(samples, size) * gains, size)[: len(samples)]
    return np.asarray(result / (result.std() + 1e-9))


def _harmonics(pitch: np.ndarray, random: Random, most: int, slope: float) -> np.ndarray:
    orders = np.arange(1, max(1, min(most, int(RATE / 2 / pitch.max()))) + 1)
    partials = np.zeros(1025)
    partials[orders] = orders ** -float(slope) * random.lognormal(0, 0.5, len(orders))
    cycle = scipy.fft.irfft(partials)
    return np.asarray(cycle[(np.cumsum(pitch) * (2048 / RATE)).astype(int) % 2048] / cycle.std())


def _events(
    size: int, random: Random, make: Callable[[], np.ndarray], period: float, jitter: float
) -> np.ndarray:
    """What `make` gives, about every `period` seconds."""
    result, start = np.zeros(size), int(random.uniform(0, min(period * RATE, size / 2)))
    while start < size:
        event = make()[: size - start]
        result[start : start + len(event)] += event
        start += int(period * RATE * random.lognormal(0, jitter)) + 1
    return result


def _envelope(size: int, attack: float, decay: float) -> np.ndarray:
    time = np.arange(size) / RATE
    return np.asarray(np.minimum(np.minimum(time, time[::-1]) / attack, 1) * np.exp(-time / decay))


def _noise(size: int, random: Random) -> np.ndarray:
    layers = [
        _colour(random.standard_normal(size), random, int(random.integers(3)))
        * np.exp(random.uniform(0, 1.1) ** 2 * _wander(size, _between(random, 1, 50), random))
        for _ in range(random.integers(1, 3))
    ]
    return np.asarray(sum(layers))


def _tones(size: int, random: Random) -> np.ndarray:
    """Dial tones, beeps, sirens and sweeps."""
    seconds, most = _between(random, 0.05, 6), random.choice([1, 1, 4, 60])
    time = np.arange(min(int(seconds * RATE), size)) / RATE
    sweep = random.choice([0, 0, 0.3, 1]) * np.sin(_between(random, 0.5, 40) * time)
    pitches = [[_between(random, 50, 2800) for _ in range(random.integers(1, 3))] for _ in range(5)]
    pitches = pitches[: random.choice([1, 2, 5])]

    def beep() -> np.ndarray:
        chord = pitches[random.integers(len(pitches))]
        return np.asarray(sum(_harmonics(f * np.exp(sweep), random, most, 1) for f in chord))

    return _events(size, random, beep, seconds * random.uniform(1, 2.5), random.choice([0, 0.3]))


def _instrument(size: int, beat: float, random: Random) -> np.ndarray:
    root, most = _between(random, 55, 600), int(_between(random, 2, 50))
    attack, decay = _between(random, 0.003, 0.1), _between(random, 0.1, 5)
    slope, vibrato = random.uniform(0.3, 2), random.choice([0, 0, 0.01, 0.03])
    period, voices = beat * random.choice([0.5, 1, 1, 2]), random.choice([1, 1, 3])
    time = np.arange(int(period * RATE * random.uniform(0.6, 2))) / RATE
    bend = 1 + vibrato * np.sin(35 * time) - random.choice([0, 0, 0.1]) * np.exp(-time / 0.05)

    def note() -> np.ndarray:
        steps = random.choice([0, 2, 4, 5, 7, 9, 11, 12, 14, 16], voices)
        chord = sum(_harmonics(root * 2 ** (n / 12) * bend, random, most, slope) for n in steps)
        return np.asarray(chord * _envelope(len(time), attack, decay) * random.lognormal(0, 0.3))

    return _colour(_events(size, random, note, period, random.choice([0, 0.4])), random, 2)


def _music(size: int, random: Random) -> np.ndarray:
    beat = _between(random, 0.18, 0.7)
    parts = [_instrument(size, beat, random) for _ in range(random.choice([1, 1, 2, 3]))]
    drums = random.choice([0, 0.3, 1]) * _knocks(size, random, beat)
    return np.asarray(sum(parts) + drums)


def _knocks(size: int, random: Random, beat: float = 0) -> np.ndarray:
    """Clicks, steps, barks of noise and drums."""
    decay, attack = _between(random, 0.003, 0.2), _between(random, 0.001, 0.03)
    length = int(RATE * (5 * decay + 2 * attack))
    hits = [
        _colour(random.standard_normal(length), random, 3) * _envelope(length, attack, decay)
        for _ in range(random.integers(1, 4))
    ]

    def hit() -> np.ndarray:
        return np.asarray(hits[random.integers(len(hits))] * random.lognormal(0, 0.6))

    return _events(size, random, hit, beat or _between(random, 0.04, 1), 0 if beat else 0.6)


def _machine(size: int, random: Random) -> np.ndarray:
    revs = random.uniform(0, 0.6) ** 2 * _wander(size, _between(random, 1, 12), random)
    pitch = _between(random, 8, 400) * np.exp(revs + 0.01 * _wander(size, size / 200, random))
    hum = _harmonics(pitch, random, 500, random.uniform(0, 1))
    rattle = _between(random, 0.02, 2) * random.standard_normal(size) * (1 + np.abs(hum))
    return _colour((hum + rattle) * np.exp(revs), random, int(random.integers(5)))


def _calls(size: int, random: Random) -> np.ndarray:
    """Animals: glides through a vocal tract that hardly moves."""
    base, seconds = _between(random, 90, 3500), _between(random, 0.07, 1.6)
    glide, rough, breath = (
        random.uniform(0.03, 0.35),
        *(_between(random, 0.002, x) for x in (0.1, 1)),
    )
    trill, depth = _between(random, 30, 400), random.choice([0, 0, 0.5, 1])
    slope = random.uniform(0, 1.5)

    def call() -> np.ndarray:
        length = min(int(seconds * random.lognormal(0, 0.4) * RATE), size)
        arch = np.sin(np.linspace(0, np.pi, length))
        melody = glide * (arch + 0.6 * _wander(length, int(random.integers(5)), random))
        pitch = base * np.exp(melody + rough * _wander(length, length / 80, random))
        sound = _harmonics(pitch, random, 80, slope) + breath * random.standard_normal(length)
        shake = 1 + depth * np.sin(trill * np.arange(length) / RATE)
        return np.asarray(sound * np.abs(arch) ** 0.5 * shake * random.lognormal(0, 0.4))

    calls = _events(size, random, call, seconds * random.uniform(1.1, 3), 0.3)
    share = 1 / (1 + np.exp(2 * _wander(size, _between(random, 1, 15), random)))
    return np.asarray(share * _colour(calls, random, 3) + (1 - share) * _colour(calls, random, 3))


KINDS = (_noise, _machine, _knocks, _music, _tones, _calls)
BACKGROUNDS = 4  # the first kinds, which are often heard behind speech
