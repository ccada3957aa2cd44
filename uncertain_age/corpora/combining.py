"""Several corpora as one, with a test split in each."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from uncertain_age.corpora.folds import deal_folds, has_own_split
from uncertain_age.errors import InputError
from uncertain_age.kaldi.datadir import Utterance
from uncertain_age.kaldi.ids import sort_alike
from uncertain_age.storage.stamps import digest

_TEST_EVERY = 5  # speakers


def combine(corpora: Mapping[Path, Sequence[Utterance]], most: int | None) -> list[Utterance]:
    """Keep `most` utterances of each speaker. A corpus with no split of its own is given one."""
    owners: dict[tuple[str, str], Path] = {}
    combined = []
    for folder, utterances in corpora.items():
        for u in utterances:
            for name in ("speaker", u.speaker), ("utterance", u.id), ("recording", u.recording):
                if (first := owners.setdefault(name, folder)) != folder:
                    raise InputError(f"{folder}: the {' '.join(name)} is in {first} too")
        tested = None if has_own_split(utterances) else _test_speakers(utterances)
        taken = Counter[str]()
        for u in sorted(utterances, key=lambda u: digest(u.id)):
            taken[u.speaker] += 1
            if most is None or taken[u.speaker] <= most:
                slices = {"corpus": folder.resolve().name, **u.slices}
                if tested is not None:
                    slices["split"] = "test" if u.speaker in tested else "train"
                combined.append(replace(u, slices=slices, feats=None, vad=None, error=None))
    if len({u.segment is None for u in combined}) > 1:
        raise InputError("some of these directories have a segments file, and some have none")
    if not sort_alike({u.id: u.speaker for u in combined}):
        raise InputError("together, these utterance ids do not sort as their speakers do")
    return combined


def _test_speakers(utterances: Sequence[Utterance]) -> set[str]:
    """Those marked so, as by `prepare --split test`, must never be trained on."""
    if marked := {u.speaker for u in utterances if u.slices.get("split") == "test"}:
        return marked
    if len({u.speaker for u in utterances}) < _TEST_EVERY:
        return set()
    return {u.speaker for u in deal_folds(utterances, _TEST_EVERY, 0)[0][1]}
