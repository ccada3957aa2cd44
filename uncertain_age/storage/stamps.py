"""Stamps that let a stage skip work which is finished and unchanged."""

import hashlib
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from uncertain_age.storage.files import read_json, write_json


def digest(*values: Any) -> str:
    """A short hash of JSON-like values; anything else counts by its repr."""
    text = json.dumps(values, sort_keys=True, default=repr)
    return bytes_digest(text.encode())


def bytes_digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def content_digest(path: Path) -> str | None:
    return bytes_digest(path.read_bytes()) if path.is_file() else None


def file_state(path: str | Path) -> tuple[int, int] | None:
    """Size and modification time: a cheap stand-in for the content of audio and archives."""
    if not os.path.isfile(path):
        return None
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


@dataclass(frozen=True)
class Stamp:
    """Says that the work `name` in `directory` was finished for the inputs with this digest."""

    directory: Path
    name: str
    inputs: str

    @property
    def path(self) -> Path:
        return self.directory / f".{self.name}.done"

    def is_current(self) -> bool:
        if not self.path.is_file():
            return False
        stored = read_json(self.path)
        return stored["inputs"] == self.inputs and all(
            (self.directory / output).exists() for output in stored["outputs"]
        )

    def clear(self) -> None:
        """Call before touching outputs, so that a kill cannot leave a stamp on mixed ones."""
        self.path.unlink(missing_ok=True)

    def write(self, outputs: Iterable[Path]) -> None:
        names = [os.path.relpath(output, self.directory) for output in outputs]
        write_json(self.path, {"inputs": self.inputs, "outputs": names})
