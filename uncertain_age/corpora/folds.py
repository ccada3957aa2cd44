"""Splits in which no speaker is on both sides."""

import itertools
import re
import shutil
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from uncertain_age.errors import InputError
from uncertain_age.kaldi.datadir import Utterance, write_data_dir
from uncertain_age.storage.files import locked, read_text, write_text

Fold = tuple[list[Utterance], list[Utterance]]  # training and test utterances
COUNT_FILE = "num_folds"


def deal_folds(utterances: Sequence[Utterance], count: int, seed: int) -> list[Fold]:
    """Deal speakers out in order of corpus and age, so that every fold has a like mix."""
    by_speaker = defaultdict(list)
    for u in sorted(utterances, key=lambda u: (u.speaker, u.id)):
        by_speaker[u.speaker].append(u)
    if not 2 <= count <= len(by_speaker):
        raise InputError(f"cannot split {len(by_speaker)} speakers into {count} folds")
    random = np.random.default_rng(seed)
    rank = {
        speaker: (own[0].corpus, own[0].age.midpoint if own[0].age else 0, random.random())
        for speaker, own in by_speaker.items()
    }
    rounds = -(-len(rank) // count)
    seats = np.concatenate([random.permutation(count) for _ in range(rounds)])
    seat = dict(zip(sorted(rank, key=rank.__getitem__), seats, strict=False))
    return [
        (
            [u for u in utterances if seat[u.speaker] != k],
            [u for u in utterances if seat[u.speaker] == k],
        )
        for k in range(count)
    ]


def has_own_split(utterances: Sequence[Utterance]) -> bool:
    return {"train", "test"} <= {u.slices.get("split") for u in utterances}


def select(utterances: Sequence[Utterance], name: str, value: str) -> list[Utterance]:
    """A name that ends in `!` selects the others."""
    others, name = name.endswith("!"), name.removesuffix("!")
    matches = [u.slices.get(name, "").casefold() == value.casefold() for u in utterances]
    if others and all(matches):
        raise InputError(f"every utterance has {name} '{value}'")
    if not any(matches):
        found = ", ".join(sorted({u.slices[name] for u in utterances if name in u.slices})[:20])
        raise InputError(f"no utterance has {name} '{value}'; found: {found or 'no such column'}")
    return [u for u, match in zip(utterances, matches, strict=True) if match != others]


def write_folds(folder: Path, folds: Sequence[Fold]) -> bool:
    """Write the data directories `<k>/train` and `<k>/test`; False if they were already so."""
    for train, test in folds:
        if shared := sorted({u.speaker for u in train} & {u.speaker for u in test}):
            raise InputError(
                f"{len(shared)} speakers are in both the training and the test set: "
                f"{', '.join(shared[:20])}. Move each to one side, or use cross-validation"
            )
    with locked(folder):
        unmark = partial((folder / COUNT_FILE).unlink, missing_ok=True)
        changed = count_folds(folder) != len(folds)
        for k, fold in enumerate(folds, 1):
            for name, utterances in zip(("train", "test"), fold, strict=True):
                place = folder / str(k) / name
                changed |= write_data_dir(place, utterances, keep_old=False, before_change=unmark)
        if changed:
            unmark()
            later = (folder / str(k) for k in itertools.count(len(folds) + 1))
            # From the last, so that after a kill the rest still follow on without a gap.
            for surplus in reversed(list(itertools.takewhile(_is_fold, later))):
                shutil.rmtree(surplus)
            write_count(folder, len(folds))
    return changed


def _is_fold(folder: Path) -> bool:
    """Even one that was half removed."""
    return folder.is_dir() and {path.name for path in folder.iterdir()} <= {"train", "test"}


def write_count(folder: Path, count: int) -> None:
    write_text(folder / COUNT_FILE, f"{count}\n")


def count_folds(folder: Path) -> int | None:
    """None for a plain data or model directory."""
    if not (path := folder / COUNT_FILE).is_file():
        return None
    if not re.fullmatch(r"[1-9]\d{0,5}", text := read_text(path).strip()):
        raise InputError(f"{path}:1: expected the number of folds")
    return int(text)


def fold_dirs(folder: Path, part: str = "") -> list[Path]:
    """Each fold's directory, or `folder` alone if it holds no folds."""
    count = count_folds(folder)
    return [folder / str(k) / part for k in range(1, count + 1)] if count else [folder]
