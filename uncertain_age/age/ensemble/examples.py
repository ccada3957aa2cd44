"""Stored features as a member's inputs: random ones to train on, and takes to learn σ from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from uncertain_age.age.ensemble.features import NOTES
from uncertain_age.age.speech import LabelledSpeech
from uncertain_age.features import degrade
from uncertain_age.kaldi.archives import read_array
from uncertain_age.screening.levels import quality, relative_logs
from uncertain_age.screening.windows import FRAME_RATE, LONGEST

Random = np.random.Generator
CROP = 200  # frames
_LONGEST_TAKE = 60 * FRAME_RATE


class Piece(NamedTuple):
    """A window, as `Members.read` takes it."""

    inputs: np.ndarray
    quality: Sequence[float]
    frames: int


Take = tuple[bool, list[Piece]]  # whether it is the utterance as it is, and its windows


def _rows(speech: LabelledSpeech, n: int, most: int, random: Random) -> np.ndarray:
    location = speech.utterances[n].feats
    assert location is not None
    start = int(random.integers(max(speech.frames[n] - most, 0) + 1))
    return read_array(location, start, start + most)


@dataclass(frozen=True)
class MelExamples:
    sounds: Sequence[np.ndarray]
    degradation: float
    per_example = CROP  # rows of the archive

    def draw(self, speech: LabelledSpeech, n: int, random: Random) -> np.ndarray:
        powers = degrade.crop(np.exp(_rows(speech, n, CROP, random)), CROP, random)
        noise = self._noise(speech, CROP, random)
        return relative_logs(degrade.degrade(powers, noise, self.degradation, random))

    def takes(self, speech: LabelledSpeech, n: int, random: Random) -> Iterator[Take]:
        powers = np.exp(_rows(speech, n, _LONGEST_TAKE, random))
        yield True, _pieces(powers)
        size = min(len(powers), int(np.exp(random.uniform(np.log(40), np.log(2 * LONGEST)))))
        noise = self._noise(speech, size, random)
        yield (
            False,
            _pieces(degrade.degrade(degrade.crop(powers, size, random), noise, 1.7, random)),
        )

    def _noise(self, speech: LabelledSpeech, frames: int, random: Random) -> np.ndarray:
        if random.random() < 0.1:
            talkers = random.integers(len(speech.utterances), size=6)
            return degrade.babble(
                [np.exp(_rows(speech, n, frames, random)) for n in talkers], frames, random
            )
        return degrade.crop(degrade.pick(self.sounds, random), frames, random)


def _pieces(powers: np.ndarray) -> list[Piece]:
    windows = map(relative_logs, np.array_split(powers, -(-len(powers) // LONGEST)))
    return [Piece(logs, quality(logs), len(logs)) for logs in windows]


@dataclass(frozen=True)
class EncoderExamples:
    centre: np.ndarray
    scale: np.ndarray
    per_example = 1

    @classmethod
    def fitted(cls, speech: LabelledSpeech, random: Random) -> "EncoderExamples":
        chosen = random.choice(len(speech.utterances), 1000, p=speech.weights)
        rows = np.concatenate([_rows(speech, n, 1, random)[:, NOTES:] for n in chosen])
        spread = rows.std(axis=0)
        return cls(rows.mean(axis=0), 1 / (spread + 0.01 * np.median(spread) + np.float32(1e-9)))

    def draw(self, speech: LabelledSpeech, n: int, random: Random) -> np.ndarray:
        return np.asarray((_rows(speech, n, 1, random)[:, NOTES:] - self.centre) * self.scale)

    def takes(self, speech: LabelledSpeech, n: int, random: Random) -> Iterator[Take]:
        rows = _rows(speech, n, _LONGEST_TAKE // CROP, random)
        pieces = [Piece(row[None, NOTES:], row[1:3], int(row[0])) for row in rows]
        yield True, [piece for piece, row in zip(pieces, rows, strict=True) if not row[3]]
        if len(pieces) > 1:
            yield False, [pieces[random.integers(1, len(pieces))]]
