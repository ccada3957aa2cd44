"""Ids that Kaldi accepts: free of white space, and sorting as their speakers do."""

import itertools
import re
from collections.abc import Iterable, Mapping

from uncertain_age.errors import InputError


def as_key(name: str) -> str:
    return re.sub(r"[\s\x00-\x1f\x7f\ufeff]", "_", name)


def id_separator(speakers: Iterable[str]) -> str:
    """What to put after the speaker in an id, so that ids and speakers sort alike.

    It must sort before whatever follows `a` in a longer speaker id such as `a-b`.
    """
    pairs = itertools.pairwise(sorted(set(speakers)))
    lowest = min((long[len(short)] for short, long in pairs if long.startswith(short)), default="~")
    for separator in "-+!":
        if separator < lowest:
            return separator
    raise InputError("a speaker id that extends another with '!' cannot be sorted for Kaldi")


def sort_alike(utt2spk: Mapping[str, str]) -> bool:
    speakers = [utt2spk[key] for key in sorted(utt2spk)]
    return speakers == sorted(speakers)
