"""The monitor's inputs on disk: archives, Kaldi's alignments, and small tables."""

import math
import re
import shlex
import shutil
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from uncertain_age.errors import InputError, UsageError
from uncertain_age.kaldi.readers import (
    Lookup,
    Sparse,
    files_of,
    parse_integers,
    parse_matrix,
    read_entries,
    split_rspecifier,
)
from uncertain_age.kaldi.streams import open_input, read_input
from uncertain_age.kaldi.tables import one_word, parse_table, split_lines
from uncertain_age.monitor.cases import Case
from uncertain_age.monitor.posteriors import MOST_CLASSES
from uncertain_age.storage.files import atomic_write, read_text

T = TypeVar("T")

_NUMBER = re.compile(r"([-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?)\s*(%)?")
_CONVERTERS = {"pdf": "ali-to-pdf", "phone": "ali-to-phones --per-frame=true"}


def read_accuracies(path: Path, errors: bool) -> dict[str, float]:
    """Fractions. Insertions can take an error rate above 1, which counts as no accuracy at all."""

    def parse(text: str) -> float:
        if not math.isfinite(value := _number(text)) or not (value >= 0 if errors else value <= 1):
            raise ValueError(f"{text} is not a fraction, such as 0.85; divide percentages by 100")
        return 1 - value if errors else value

    table = _read_pairs(path)
    values = parse_table(table, path, parse)
    imperfect = [value for value in values.values() if value < 1]
    if not values:
        raise InputError(f"{path}: is empty")
    if imperfect and np.median(imperfect) < -0.5:
        cause = "holds percentages" if errors else "is mostly negative"
        raise InputError(f"{path}: {cause}; give fractions, such as 0.15")
    return {key: max(value, 0) for key, value in values.items()}


def read_names(path: Path) -> dict[str, str]:
    """Such as utt2spk."""
    return parse_table(_read_pairs(path), path, one_word)


def read_class_map(path: Path) -> tuple[tuple[int, ...], dict[str, int]]:
    """Each column's class, and the classes by name. Classes that are numbers keep them."""
    table = read_names(path)
    columns = [str(n) for n in range(len(table))]
    if odd := table.keys() - columns:
        raise InputError(
            f"{path}: '{min(odd)}' is not a column from 0 to {len(table) - 1}; give a line for "
            "every column, with its phone after it"
        )
    names = sorted(set(table.values()))
    numbered = all(re.fullmatch("[0-9]{1,9}", name) for name in names)
    classes = {name: int(name) if numbered else n for n, name in enumerate(names)}
    if len(set(classes.values())) < 2 or max(classes.values()) >= MOST_CLASSES:
        raise InputError(f"{path}: needs two phones or more, and numbers below {MOST_CLASSES:,}")
    return tuple(classes[table[column]] for column in columns), classes


def _read_pairs(path: Path) -> str:
    text = read_text(path)
    for number, line in enumerate(split_lines(text), 1):
        if re.search(r"[,;|]", line) and len(line.split()) == 1:
            raise InputError(f"{path}:{number}: separate the two fields by a space or a tab")
        if line.lstrip().startswith('"'):
            raise InputError(f"{path}:{number}: a Kaldi table has no quotation marks")
    return text


def _number(text: str) -> float:
    if not (found := _NUMBER.fullmatch(text)):
        raise ValueError(f"'{text}' is not one number; give an id and a fraction, with no header")
    return float(found[1].replace(",", ".")) / (100 if found[2] else 1)


def parse_silence(text: str | None, names: Mapping[str, int]) -> list[int] | None:
    """`none`, or classes with commas or, as in Kaldi's silence.csl, colons between them."""
    if text is None or text == "none":
        return None if text is None else []
    words = [word.strip() for word in re.split("[,:]", text)]
    if names and set(words) <= set(names):
        return [names[word] for word in words]
    # With a class map, a number would be taken for a column, which it is not.
    if not names and all(re.fullmatch("[0-9]{1,9}", word) for word in words):
        return list(map(int, words))
    wanted = "phones of --class-map" if names else "class numbers"
    raise UsageError(f"--silence {text!r}: give {wanted}, with commas or colons between them")


def read_alignments(rspecifier: str, model: Path | None, ids: str) -> dict[str, np.ndarray]:
    """With a Kaldi model, its own tools turn transition ids into pdfs or phones."""
    if model:
        split_rspecifier(rspecifier)
        if not shutil.which(tool := _CONVERTERS[ids].split()[0]):
            raise UsageError(f"--kaldi-model needs Kaldi's {tool} on the PATH")
        rspecifier = f"ark:{_CONVERTERS[ids]} {_word(model)} {shlex.quote(rspecifier)} ark:- |"
    alignments: dict[str, np.ndarray] = {}
    for key, labels in read_entries(rspecifier, parse_integers):
        check_new(key, alignments, rspecifier)
        alignments[key] = labels
    return alignments


def check_new(key: str, met: Container[str], source: str) -> None:
    if key in met:
        raise InputError(f"{source}: has {key} twice")


def count_classes(model: Path, ids: str) -> int:
    """Phones are numbered from 1, so they take one column more than there are of them."""
    said = read_input(f"hmm-info {_word(model)} |").decode(errors="replace")
    if not (found := re.search(rf"number of {ids}s (\d+)", said)):
        raise InputError(f"{model}: hmm-info did not give its number of {ids}s")
    return int(found[1]) + (ids == "phone")


def _word(model: Path) -> str:
    if not model.is_file():
        raise InputError(f"{model}: no such file")
    return shlex.quote(str(model.absolute()))


def rereadable(rspecifier: str, copy: Path) -> str:
    """Fitting takes several passes, so what comes through a pipe is kept in a file."""
    kind, name = split_rspecifier(rspecifier)
    if files_of(f"ark:{name}"):
        return rspecifier
    with open_input(name) as source, atomic_write(copy) as target:
        shutil.copyfileobj(source, target)
    return f"{kind}:{copy}"


def hidden_of(key: str, archive: Lookup[np.ndarray | Sparse] | None) -> np.ndarray | None:
    if isinstance(found := archive[key] if archive else None, Sparse):
        raise InputError(f"{key}: its hidden activations are not a matrix")
    return found


@dataclass(frozen=True)
class Archives:
    """Called, it yields the cases anew. Utterances without a label are left out, if any has one."""

    posteriors: str
    hidden: str | None = None
    alignments: Mapping[str, np.ndarray] | None = None
    accuracies: Mapping[str, float] | None = None
    speakers: Mapping[str, str] | None = None
    conditions: Mapping[str, str] | None = None

    def __call__(self) -> Iterator[Case]:
        hidden = Lookup(self.hidden, parse_matrix) if self.hidden else None
        labels = self.accuracies if self.alignments is None else self.alignments
        met: set[str] = set()
        for key, raw in read_entries(self.posteriors, parse_matrix):
            check_new(key, met, self.posteriors)
            met.add(key)
            if labels is None or key in labels:
                yield Case(
                    *(key, raw, hidden_of(key, hidden)),
                    (self.alignments or {}).get(key),
                    (self.accuracies or {}).get(key),
                    _required(self.speakers, key, "--utt2spk"),
                    _required(self.conditions, key, "--utt2condition"),
                )
        if labels is not None and met and not met & labels.keys():
            raise InputError(
                f"no utterance has a label: the posteriors have ids such as {min(met)}"
            )


def _required(table: Mapping[str, T] | None, key: str, option: str) -> T | None:
    if table is not None and key not in table:
        raise InputError(f"{option} lacks {key}")
    return None if table is None else table[key]
