"""Training scenes for the detector: speech over a background, and backgrounds alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.ndimage import binary_closing, binary_dilation

from uncertain_age.features import degrade
from uncertain_age.screening.detector import STEP, detector_input
from uncertain_age.tdnn.trainable import Trainable
from uncertain_age.training.device import Device

_FRAMES, _SCENES, _BATCHES = 320, 24, 250  # of a scene, a batch and an epoch
Random = np.random.Generator


def active_frames(powers: np.ndarray) -> np.ndarray:
    """Where a clean clip of speech is well above its own background, with short pauses closed."""
    decibels = 10 * np.log10(powers[:, 4:60].sum(axis=1) + 1e-12)
    quiet, loud = np.quantile(decibels, [0.05, 0.97])
    active = decibels > max(loud - 25, quiet + 0.45 * (loud - quiet))
    return np.asarray(binary_dilation(binary_closing(active, np.ones(25)) | active, np.ones(9)))


@dataclass(frozen=True)
class DetectorTask:
    speech: Sequence[np.ndarray]  # powers of clean clips
    synthetic: Sequence[np.ndarray]
    recorded: Sequence[np.ndarray]  # of sounds that are not speech

    @cached_property
    def _labelled(self) -> list[np.ndarray]:
        """Clips between short silences, with their activity as a last column."""
        clips = (np.column_stack([clip, active_frames(clip)]) for clip in self.speech)
        return [np.pad(clip, ((20, 20), (0, 0))) for clip in clips]

    def plan(self, random: Random) -> list[int]:
        return list(map(int, random.integers(2**62, size=_BATCHES)))

    def validation_plan(self) -> list[int]:
        return list(range(20))

    def loss(self, network: Trainable, batch: int, device: Device) -> torch.Tensor:
        random = np.random.default_rng(batch)
        scenes = [self._scene(random) for _ in range(_SCENES)]
        frames, labels, weights = (device.tensor(np.stack(p)) for p in zip(*scenes, strict=True))
        odds = network.read_out(network.hidden(frames))
        return torch.nn.functional.binary_cross_entropy_with_logits(odds, labels, weights)

    def errors(self, network: Trainable, batch: int, device: Device) -> torch.Tensor:
        return self.loss(network, batch, device)[None]

    def _sound(self, random: Random) -> np.ndarray:
        draw = random.random()
        if draw < 0.06:  # a voice far too slow or high: an animal's, but with a real texture
            source = degrade.pick(self.speech, random)
            tempo, octaves = random.uniform(0.07, 0.18), random.uniform(-0.3, 1.5)
        else:
            sounds = self.recorded if draw < 0.4 and self.recorded else self.synthetic
            source = degrade.pick(sounds, random)
            tempo, octaves = 2 ** random.normal(0, 0.4), random.normal(0, 0.5)
        sound = degrade.warp(source, _FRAMES, tempo, octaves * (random.random() < 0.7), random)
        return degrade.equalise(sound[:: random.choice([1, 1, -1])], 5, random)

    def _scene(self, random: Random) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        active, has_speech = np.zeros(_FRAMES), random.random() < 0.5
        if has_speech:
            scene = degrade.crop(degrade.pick(self._labelled, random), _FRAMES, random)
            powers, active = scene[:, :-1], scene[:, -1]
        else:
            powers = self._sound(random)
        if random.random() < 0.6:
            if has_speech and random.random() < 0.15:
                talkers = [self.speech[n] for n in random.integers(len(self.speech), size=8)]
                noise = degrade.babble(talkers, _FRAMES, random)
            else:
                noise = self._sound(random)
            powers = degrade.mix(powers, noise, random.triangular(-3, 0, 30))
        powers = degrade.degrade(powers, None, 1, random)
        if random.random() < 0.2:  # a recording that begins or ends in digital silence
            silent = np.arange(_FRAMES)[:: random.choice([1, -1])] < random.integers(150)
            powers, active = powers * ~silent[:, None], active * ~silent
        active = active[STEP // 2 :: STEP]
        near, far = (np.convolve(active, np.ones(steps), "same") for steps in (21, 41))
        labels = np.column_stack([near >= 8, active])
        weights = np.column_stack([(near >= 8) | (far == 0), np.full(len(active), has_speech / 2)])
        return detector_input(powers), labels, weights
