"""Copies of LDC discs, whose folder names and letter case vary between editions."""

import fnmatch
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from uncertain_age.errors import InputError
from uncertain_age.kaldi.tables import split_lines
from uncertain_age.storage.files import read_text

CHANNELS = {"a": 0, "b": 1}


class Discs:
    """Every file under a folder, by its name in lower case. Links are followed."""

    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise InputError(f"{root}: no such folder")
        self.root = root
        self._files: dict[str, list[Path]] = defaultdict(list)
        visited = set()
        for folder, below, names in os.walk(root, followlinks=True):
            below.sort()
            if (real := os.path.realpath(folder)) in visited:
                below.clear()
                continue
            visited.add(real)
            for name in names:
                self._files[name.lower()].append(Path(folder, name))

    def find(self, pattern: str) -> list[Path]:
        names = sorted(fnmatch.filter(self._files, pattern.lower()))
        return [path for name in names for path in self._files[name]]

    def require(self, pattern: str, purpose: str) -> Path:
        if not (found := self.find(pattern)):
            raise InputError(f"{self.root}: found no {pattern} ({purpose}) in any folder below")
        return found[0]

    def audio(self, stem: str) -> list[Path]:
        return self._files.get(f"{stem}.sph", [])


def stem_of(name: str) -> str:
    return name.lower().rpartition("/")[2].removesuffix(".sph")


def read_fields(path: Path, least: int, skip: int = 0) -> Iterator[tuple[str, list[str]]]:
    """`file:line` and the lower-case fields of a comma-separated table, after `skip` lines."""
    for number, line in enumerate(split_lines(read_text(path)), 1):
        fields = [field.strip().strip('"') for field in line.lower().split(",")]
        if number > skip and any(fields):
            if len(fields) < least:
                raise InputError(f"{path}:{number}: expected at least {least} fields")
            yield f"{path}:{number}", fields


def channel_of(side: str, where: str) -> int:
    if side not in CHANNELS:
        raise InputError(f"{where}: the side is {side!r}, not A or B")
    return CHANNELS[side]
