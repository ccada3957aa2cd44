"""Utterances with phone labels, in training, development and test sets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from uncertain_age.audio.noise import seeded
from uncertain_age.errors import InputError
from uncertain_age.kaldi.ctm import Phone
from uncertain_age.kaldi.datadir import Utterance
from uncertain_age.multistream.options import FEWEST, Options

SETS = ("train", "dev", "test")
SILENCE = "sil"
_SILENT = {"sil", "pau", "h#", "sp", "<sil>"}
_MOST_PHONES = 250
_OVERSHOOT = 0.5  # seconds by which labels may outlast the audio

# Lee and Hon's 39 phones. The glottal stop q is deleted.
_FOLDED = {
    "aa": "ao",
    "ah": "ax ax-h",
    "er": "axr",
    "hh": "hv",
    "ih": "ix",
    "l": "el",
    "m": "em",
    "n": "en nx",
    "ng": "eng",
    "sh": "zh",
    "uw": "ux",
    SILENCE: "bcl dcl gcl pcl tcl kcl cl vcl epi",
}
_FOLDS = {source: target for target, sources in _FOLDED.items() for source in sources.split()}


def tidy(phones: Sequence[Phone], fold: bool) -> list[Phone]:
    """One name for silence, and one silence where there were several in a row."""
    kept: list[Phone] = []
    for phone in phones:
        name = SILENCE if phone.name.lower() in _SILENT else phone.name
        if fold:
            name = name.lower().rstrip("012")  # CMU's marks of stress
            name = _FOLDS.get(name, name)
        if kept and ((fold and name == "q") or name == kept[-1].name == SILENCE):
            kept[-1] = kept[-1]._replace(end=phone.end)
        elif not (fold and name == "q"):
            kept.append(phone._replace(name=name))
    return kept


@dataclass(frozen=True)
class Corpus:
    sets: Mapping[str, Sequence[Utterance]]
    phones: Mapping[str, Sequence[Phone]]  # by utterance
    names: Sequence[str]  # of the classes

    @classmethod
    def of(
        cls,
        utterances: Sequence[Utterance],
        phones: Mapping[str, Sequence[Phone]],
        fold: bool,
        options: Options,
    ) -> "Corpus":
        tidied = {u.id: own for u in utterances if (own := tidy(phones.get(u.id, ()), fold))}
        if not tidied:
            raise InputError(
                f"no utterance has phone labels; their ids are like {utterances[0].id}"
            )
        sets = _split([u for u in utterances if u.id in tidied])
        limits = options.most_train, options.most_dev, options.most_test
        for name, most in zip(SETS, limits, strict=True):
            if len(own_set := sets[name]) < FEWEST:
                raise InputError(
                    f"the {name} set has {len(own_set)} labelled utterances; it needs {FEWEST}"
                )
            sets[name] = [own_set[n] for n in sorted(seeded(name).permutation(len(own_set))[:most])]
        used = {u.id: tidied[u.id] for own_set in sets.values() for u in own_set}
        names = sorted({phone.name for own in used.values() for phone in own})
        if not 2 <= len(names) <= _MOST_PHONES:
            raise InputError(
                f"found {len(names)} different labels; expected 2 to {_MOST_PHONES} phones"
            )
        return cls(sets, used, names)

    def sequence(self, u: Utterance) -> list[int]:
        return [self.names.index(phone.name) for phone in self.phones[u.id]]

    def labels(self, u: Utterance, times: np.ndarray) -> np.ndarray:
        """The class at each of these times. A gap is silence, or else the phone before it."""
        _, starts, ends = map(np.array, zip(*self.phones[u.id], strict=True))
        if not len(times) or ends[-1] > times[-1] + _OVERSHOOT:
            raise InputError(f"{u.id}: its phones last {ends[-1]:.2f} s, longer than its audio")
        place = np.maximum(np.searchsorted(starts, times, side="right") - 1, 0)
        labels = np.array(self.sequence(u))[place]
        if SILENCE in self.names:
            labels[(times < starts[0]) | (times > ends[place] + 0.01)] = self.names.index(SILENCE)
        return np.asarray(labels)


def _split(utterances: Sequence[Utterance]) -> dict[str, list[Utterance]]:
    """The data's own sets. A missing one is a tenth of the training speakers."""
    sets: dict[str, list[Utterance]] = {name: [] for name in SETS}
    for u in utterances:
        if (name := u.slices.get("split", "train").lower()) in sets:
            sets[name].append(u)
    for name in ("test", "dev"):
        if not sets[name]:
            several = len({u.speaker for u in sets["train"]}) >= 3
            owner = {u.id: u.speaker if several else u.id for u in sets["train"]}
            owners = seeded(name).permutation(sorted(set(owner.values())))
            taken = set(owners[: max(len(owners) // 10, 1)].tolist())
            sets[name] = [u for u in sets["train"] if owner[u.id] in taken]
            sets["train"] = [u for u in sets["train"] if owner[u.id] not in taken]
    return sets
