"""Reading text and JSON, and writing files whole or not at all."""

import functools
import json
import logging
import os
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from uncertain_age.errors import InputError

log = logging.getLogger(__name__)


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` only if the block ends well."""
    if path.exists() and not path.is_file():  # /dev/null or a FIFO must not be replaced
        with path.open("wb") as stream:
            yield stream
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    for abandoned in _partial_files(path.parent).pop(path.name, ()):
        abandoned.unlink(missing_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    except OSError as error:
        if error.filename in (None, str(partial)):  # a full disk names no file
            if isinstance(error, FileNotFoundError):
                error.strerror = "another run removed it, or is writing it too"
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


@functools.cache
def _partial_files(folder: Path) -> dict[str, list[Path]]:
    """What killed runs left, by the name that it was to get. Listed once: folders can be large."""
    found = defaultdict(list)
    for partial in folder.glob(".*.????????.partial"):
        found[partial.name[1:].rsplit(".", 2)[0]].append(partial)
    return found


def write_bytes(path: Path, data: bytes) -> None:
    with atomic_write(path) as stream:
        stream.write(data)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def encode_json(value: Any) -> bytes:
    return f"{json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False)}\n".encode()


def write_json(path: Path, value: Any) -> None:
    write_bytes(path, encode_json(value))


def write_jsonl(path: Path, rows: Iterable[Any]) -> None:
    with atomic_write(path) as stream:
        for row in rows:
            stream.write(json.dumps(row, ensure_ascii=False, allow_nan=False).encode() + b"\n")


def decode_text(data: bytes, name: str | Path) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}:{line}: not UTF-8 text; save the file as UTF-8") from None


def read_text(path: Path) -> str:
    return decode_text(path.read_bytes(), path)


def read_json(path: Path) -> Any:
    return _parse_json(read_text(path), path, 1)


def read_jsonl(path: Path) -> list[Any]:
    lines = read_text(path).split("\n")
    return [_parse_json(line, path, n) for n, line in enumerate(lines, 1) if line]


def _parse_json(text: str, path: Path, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise InputError(f"{path}:{line}: damaged JSON: {error.msg}") from None
    except (ValueError, RecursionError):
        raise InputError(f"{path}: damaged JSON: too long a number, or nested too deep") from None


@contextmanager
def locked(directory: Path, name: str = "lock", quiet: bool = False) -> Iterator[None]:
    """Wait until no other process holds this lock of `directory`."""
    from filelock import FileLock, Timeout

    directory.mkdir(parents=True, exist_ok=True)
    lock = FileLock(directory / f".{name}")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        if not quiet:
            log.info("waiting for another run that is working in %s", directory)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
