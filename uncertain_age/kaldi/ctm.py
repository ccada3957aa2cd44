"""Phones with their times: CTM files, and Kaldi's alignment folders."""

import re
import shlex
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from uncertain_age.errors import InputError, UsageError
from uncertain_age.kaldi.datadir import Utterance
from uncertain_age.kaldi.streams import read_input
from uncertain_age.kaldi.tables import encode_line, one_word, read_table, split_lines
from uncertain_age.storage.files import decode_text, read_text, write_bytes

FILE = "phones.ctm"  # in a data directory
TIME = r"((\d{1,7}(\.\d*)?|\.\d+)([eE]-\d\d?)?|\d(\.\d*)?[eE]\+?0?[0-6])"  # under 10⁷ seconds


class Phone(NamedTuple):
    name: str
    start: float  # seconds into the utterance
    end: float


def label_lines(
    path: Path, pattern: str, expected: str, text: str | None = None, skip: int = 0
) -> Iterator[list[str]]:
    """The fields of each line that is no comment, which must match with single spaces."""
    wanted = re.compile(pattern, re.ASCII)
    for number, line in enumerate(split_lines(read_text(path) if text is None else text), 1):
        if (fields := line.split()) and number > skip and not fields[0].startswith(";;"):
            if "\0" in line or not wanted.fullmatch(" ".join(fields)):
                raise InputError(f"{path}:{number}: expected {expected}, with spaces between")
            yield fields


def read_ctm(path: Path, text: str | None = None) -> dict[str, list[Phone]]:
    expected = "an utterance, a channel, a start and a duration such as 0.25, and a phone"
    found = defaultdict(list)
    pattern = rf'[^\s"]+ \S+ {TIME} {TIME} \S+( {TIME})?'
    for key, _, start, duration, name, *_ in label_lines(path, pattern, expected, text):
        found[key].append(Phone(name, float(start), float(start) + float(duration)))
    return {key: sorted(set(own), key=lambda p: (*p[1:], p.name)) for key, own in found.items()}


def encode_ctm(phones: Mapping[str, Sequence[Phone]]) -> bytes:
    return b"".join(
        encode_line(key, f"1 {p.start:.4f} {p.end - p.start:.4f} {p.name}")
        for key in sorted(phones)
        for p in phones[key]
    )


def write_ctm(path: Path, phones: Mapping[str, Sequence[Phone]]) -> None:
    """A file that is already so is left alone."""
    data = encode_ctm(phones)
    if not path.is_file() or path.read_bytes() != data:
        write_bytes(path, data)


def for_utterances(
    phones: Mapping[str, list[Phone]], utterances: Sequence[Utterance]
) -> dict[str, list[Phone]]:
    """By utterance id. An unsegmented file may also be listed by its name, if that is unique."""
    files = {u.id: u.source.locate()[0] for u in utterances if u.source and not u.segment}
    stems = {key: Path(file).stem for key, file in files.items() if file}
    counts = Counter(stems.values())
    unique = {key: stem for key, stem in stems.items() if counts[stem] == 1}
    keys = {u.id: u.id if u.id in phones else unique.get(u.id, u.id) for u in utterances}
    return {key: phones[listed] for key, listed in keys.items() if listed in phones}


def read_ali_dir(folder: Path) -> dict[str, list[Phone]]:
    """From ali.*.gz, final.mdl and phones.txt, without the marks of position in a word."""
    archives = sorted(folder.glob("ali.*.gz"))
    if not (archives and (folder / "final.mdl").is_file() and (folder / "phones.txt").is_file()):
        raise InputError(
            f"{folder}: needs ali.*.gz, final.mdl and phones.txt, as align_si.sh writes"
        )
    if not shutil.which("ali-to-phones"):
        raise UsageError("--ali-dir needs Kaldi's ali-to-phones on the PATH")
    factor = folder / "frame_subsampling_factor"
    step = read_text(factor).strip() if factor.is_file() else "1"
    if not re.fullmatch(r"[1-9]\d?", step):
        raise InputError(f"{factor}: is not a whole number from 1 to 99")
    command = (
        f"gunzip -c {shlex.join(str(path.absolute()) for path in archives)} | ali-to-phones "
        f"--ctm-output --frame-shift={int(step) / 100} "
        f"{shlex.quote(str(folder.absolute() / 'final.mdl'))} ark:- - |"
    )
    names = {n: name for name, n in read_table(folder / "phones.txt", one_word).items()}
    try:
        return {
            key: [p._replace(name=re.sub("_[BEIS]$", "", names[p.name])) for p in own]
            for key, own in read_ctm(folder, decode_text(read_input(command), folder)).items()
        }
    except KeyError as error:
        raise InputError(f"{folder / 'phones.txt'}: lacks phone {error}") from None
