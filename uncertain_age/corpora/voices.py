"""A small source-filter voice whose age is known. It tests code; it is no model of ageing."""

from dataclasses import dataclass

import numpy as np
from scipy import signal

RATE = 16000  # Hz

# phone: resonances in Hz for an adult man, level of voicing, level of friction
PHONES = {
    "aa": ((730, 1090, 2440), 1.0, 0.0),
    "ae": ((660, 1720, 2410), 1.0, 0.0),
    "eh": ((530, 1840, 2480), 0.9, 0.0),
    "er": ((490, 1350, 1690), 0.8, 0.0),
    "iy": ((270, 2290, 3010), 0.7, 0.0),
    "ow": ((500, 850, 2400), 0.9, 0.0),
    "uw": ((300, 870, 2240), 0.7, 0.0),
    "l": ((360, 1200, 2800), 0.5, 0.0),
    "m": ((250, 1000, 2100), 0.35, 0.0),
    "n": ((250, 1600, 2600), 0.35, 0.0),
    "z": ((300, 4200, 5500), 0.2, 0.15),
    "f": ((1400, 3600, 5600), 0.0, 0.1),
    "s": ((3900, 4800, 5800), 0.0, 0.25),
    "sh": ((2300, 3000, 4200), 0.0, 0.3),
}
_VOWELS, _CONSONANTS = list(PHONES)[:7], list(PHONES)[7:]
_PAUSE = 0.15  # seconds, before and after

Alignment = list[tuple[str, float, float]]  # phone, start and duration in seconds


@dataclass(frozen=True)
class Voice:
    pitch: float  # Hz
    tract: float  # factor on the resonances
    phone_seconds: float
    tremor: float  # relative depth
    breath: float  # level of noise in voiced sounds

    @classmethod
    def of_age(cls, age: float, female: bool, random: np.random.Generator) -> "Voice":
        """Voices sound older or younger than they are, and more so with age."""
        heard = max(age + random.normal(0, 1 + 0.04 * age), 3)
        grown = min(heard / 18, 1)
        adult_pitch, adult_tract = (205, 1.15) if female else (115, 1.0)
        return cls(
            pitch=(310 + grown * (adult_pitch - 310)) * random.lognormal(0, 0.06),
            tract=1.33 + grown * (adult_tract - 1.33),
            phone_seconds=0.06 + 0.001 * heard,
            tremor=0.003 * heard,
            breath=0.02 + 0.008 * heard,
        )

    def speak(self, seconds: float, random: np.random.Generator) -> tuple[np.ndarray, Alignment]:
        """Random syllables between two pauses, as samples with a peak of 1."""
        sounds = [("sil", int(_PAUSE * RATE))]
        while len(sounds) == 1 or sum(size for _, size in sounds) < (seconds - _PAUSE) * RATE:
            for choices, stretch in ((_CONSONANTS, 0.7), (_VOWELS, 1.4)):
                duration = self.phone_seconds * stretch * random.uniform(0.8, 1.2)
                sounds.append((str(random.choice(choices)), round(duration * 100) * RATE // 100))
        sounds.append(sounds[0])
        total = sum(size for _, size in sounds)
        glottis, hiss = self._glottis(total, random), random.standard_normal(total)
        samples, alignment, start = np.zeros(total), [], 0
        for phone, size in sounds:
            if phone != "sil":
                own = slice(start, start + size)
                samples[own] = self._shape(phone, glottis[own], hiss[own])
            alignment.append((phone, start / RATE, size / RATE))
            start += size
        return samples / np.abs(samples).max(), alignment

    def _glottis(self, size: int, random: np.random.Generator) -> np.ndarray:
        time = np.arange(size) / RATE
        slow, fast = random.uniform(0, 2 * np.pi, 2)
        melody = 0.04 * np.sin(2 * np.pi * 0.4 * time + slow)
        shake = self.tremor * np.sin(2 * np.pi * 6 * time + fast)
        cycles = np.cumsum(self.pitch * (1 + melody + shake)) / RATE
        pulses = np.exp(-(((cycles % 1 - 0.5) * RATE / self.pitch) ** 2) / 2)
        return np.asarray((pulses - pulses.mean()) / pulses.std())

    def _shape(self, phone: str, glottis: np.ndarray, hiss: np.ndarray) -> np.ndarray:
        resonances, voicing, friction = PHONES[phone]
        source = voicing * (glottis + self.breath * hiss) + friction * hiss
        radius = np.exp(-np.pi * (400 if friction else 110) / RATE)
        poles = radius * np.exp(2j * np.pi * self.tract * np.array(resonances) / RATE)
        sound = signal.lfilter([1], np.poly([*poles, *poles.conj()]).real, source)
        fade = signal.windows.tukey(len(sound), 0.2)
        return np.asarray(sound / sound.std() * (voicing + friction) * fade)
