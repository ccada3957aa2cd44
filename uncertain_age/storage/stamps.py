"""Stamps that let a stage skip work which is finished and unchanged."""

import hashlib
import json
import os
import stat
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from uncertain_age.errors import InputError
from uncertain_age.storage.files import read_json, write_json

_MOST_HASHED = 2**25  # bytes; a larger output is known by its size, so that checking stays quick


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
    try:
        status = os.stat(path)
    except (OSError, ValueError):  # any word of a command line may be asked about
        return None
    return (status.st_size, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else None


def seal(path: Path) -> str | int | None:
    """What shows later that an output has been cut short or damaged."""
    state = file_state(path)
    return state[0] if state and state[0] > _MOST_HASHED else content_digest(path)


def are_intact(folder: Path, seals: Mapping[str, object]) -> bool:
    return all(seal(folder / name) == value for name, value in seals.items())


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
        try:
            stored = read_json(self.path)
            return (
                stored["inputs"] == self.inputs
                and all((self.directory / output).exists() for output in stored["outputs"])
                and are_intact(self.directory, dict(stored.get("seals", {})))
            )
        except (FileNotFoundError, InputError, LookupError, TypeError, ValueError):
            return False  # a damaged stamp vouches for nothing

    def clear(self, *outputs: str) -> None:
        """Call before touching outputs, so that a kill cannot leave a stamp on mixed ones.

        The `outputs` named go too, in order, so that they cannot pass for a failed run's.
        """
        for path in (self.path, *(self.directory / name for name in outputs)):
            path.unlink(missing_ok=True)

    def write(self, outputs: Iterable[Path], sealed: bool = False) -> None:
        """`sealed` outputs are not for users to edit: any change to them undoes the stamp."""
        names = [os.path.relpath(output, self.directory) for output in outputs]
        seals = {name: seal(self.directory / name) for name in names if sealed}
        write_json(self.path, {"inputs": self.inputs, "outputs": names, "seals": seals})
