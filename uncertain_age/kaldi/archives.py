"""Float matrices and vectors in Kaldi archives. The only module that imports kaldiio.

kaldiio unpickles tagged entries, ignores failed pipes and accepts short reads. So it never
opens a file here: it encodes arrays, and expands compressed matrices that we have checked.
"""

import io
import re
import struct
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import BinaryIO

import kaldiio
import numpy as np

from uncertain_age.errors import InputError, UsageError
from uncertain_age.kaldi.streams import open_output, parse_specifier, read_input

_PLAIN = {b"FM": "<f4", b"DM": "<f8", b"FV": "<f4", b"DV": "<f8"}
_COMPRESSED = {b"CM": (8, 1), b"CM2": (0, 2), b"CM3": (0, 1)}  # bytes per column, per value
_LOCATION = re.compile(r"(?P<file>.*?)(?::(?P<offset>\d+))?(?:\[(?P<ranges>[^\[\]]*)\])?")
_ROW_OVERSHOOT = 3  # Kaldi forgives this many rows, which rounded segment times produce


@dataclass(frozen=True)
class Location:
    """The value of an scp line: `file.ark:offset[rows,columns]`, with inclusive ranges."""

    text: str
    file: str
    offset: int
    rows: tuple[int, int] | None
    columns: tuple[int, int] | None

    @classmethod
    def parse(cls, text: str) -> "Location":
        match = _LOCATION.fullmatch(text)
        assert match is not None
        parts = [":"] if match["ranges"] is None else match["ranges"].split(",")
        if len(parts) > 2 or not all(re.fullmatch(r":|\d+:\d+", part) for part in parts):
            raise ValueError(f"[{match['ranges']}] is not a range such as [0:99] or [0:99,0:12]")
        rows, columns = (_parse_range(part) for part in [*parts, ":"][:2])
        return cls(text, match["file"], int(match["offset"] or 0), rows, columns)

    def __str__(self) -> str:
        return self.text


def _parse_range(part: str) -> tuple[int, int] | None:
    first, last = part.split(":")
    return (int(first), int(last)) if first else None


def read_array(location: Location, start: int = 0, stop: int | None = None) -> np.ndarray:
    """Rows `start:stop` of an entry, as a fresh float32 array.

    Of an uncompressed matrix, only those rows are read.
    """
    with _open_entry(location) as (shape, read_rows):
        rows = _selected(location.rows, shape[0], _ROW_OVERSHOOT)[start:stop]
        array = read_rows(rows.start, rows.stop)
        if location.columns:
            if len(shape) == 1:
                raise ValueError("a vector has no columns to select")
            columns = _selected(location.columns, shape[1], 0)
            array = array[:, columns.start : columns.stop]
        if not np.isfinite(array).all():
            raise ValueError("holds NaN or infinite values")
        return np.array(array, dtype=np.float32, order="C")


def count_rows(location: Location) -> int | None:
    """None for a vector."""
    with _open_entry(location) as (shape, _):
        return len(_selected(location.rows, shape[0], _ROW_OVERSHOOT)) if len(shape) == 2 else None


def _selected(bounds: tuple[int, int] | None, size: int, overshoot: int) -> range:
    if bounds is None:
        return range(size)
    first, last = bounds
    if first > last or first >= size or last >= size + overshoot:
        raise ValueError(f"the range {first}:{last} does not fit a size of {size}")
    return range(first, min(last + 1, size))


_Entry = tuple[tuple[int, ...], Callable[[int, int], np.ndarray]]  # shape, reader of rows


@contextmanager
def _open_entry(location: Location) -> Iterator[_Entry]:
    piped = location.file.endswith("|")
    with io.BytesIO(read_input(location.file)) if piped else open(location.file, "rb") as stream:
        try:
            size = stream.seek(0, io.SEEK_END)
            if location.offset >= size:
                raise ValueError("truncated: the file ends before this entry")
            stream.seek(location.offset)
            binary = stream.read(2) == b"\0B"
            stream.seek(location.offset)
            yield _binary_entry(stream, size) if binary else _text_entry(stream)
        except struct.error:
            raise InputError(f"{location}: truncated in the entry's header") from None
        except ValueError as error:
            raise InputError(f"{location}: {error}") from None


def _binary_entry(stream: BinaryIO, file_size: int) -> _Entry:
    origin = stream.tell()
    head = stream.read(32)
    tag = head[2:6].partition(b" ")[0]
    at = len(tag) + 3
    if tag in _PLAIN:
        layout = "<xixi" if tag.endswith(b"M") else "<xi"
        shape = struct.unpack_from(layout, head, at)
        row_bytes = np.dtype(_PLAIN[tag]).itemsize * (shape[1] if len(shape) == 2 else 1)
        body = origin + at + struct.calcsize(layout)
    elif tag in _COMPRESSED:
        shape = struct.unpack_from("<8xii", head, at)
        row_bytes = _COMPRESSED[tag][1] * shape[1]
        body = origin + at + 16 + _COMPRESSED[tag][0] * shape[1]
    else:
        raise ValueError("not a float matrix or vector (an alignment or sparse posterior?)")
    end = body + shape[0] * row_bytes
    if min(shape) < 0 or end > file_size:
        raise ValueError(f"truncated or damaged: the file cannot hold a shape of {shape}")

    def read_rows(start: int, stop: int) -> np.ndarray:
        if tag in _COMPRESSED:
            stream.seek(origin)
            checked = io.BytesIO(stream.read(end - origin))
            return np.asarray(kaldiio.matio.read_matrix_or_vector(checked)[start:stop])
        count = max(stop - start, 0)
        stream.seek(body + start * row_bytes)
        return np.frombuffer(stream.read(count * row_bytes), _PLAIN[tag]).reshape(count, *shape[1:])

    return shape, read_rows


def _text_entry(stream: BinaryIO) -> _Entry:
    first = stream.readline(1 << 24).strip()
    if not first.startswith(b"["):
        raise ValueError(
            "no Kaldi matrix or vector starts here; an entry of an archive needs its offset, as "
            "in feats.ark:12, and pickled entries are never loaded"
        )
    lines = [first[1:]]
    while b"]" not in lines[-1]:
        lines.append(stream.readline())
        if not lines[-1]:
            raise ValueError("truncated: no closing bracket")
    rows = [fields for line in lines if (fields := line.partition(b"]")[0].split())]
    array = np.array(rows, dtype=np.float64)
    if len(lines) == 1:
        array = array.reshape(-1)
    return array.shape, lambda start, stop: array[start:stop]


@contextmanager
def open_writer(wspecifier: str) -> Iterator[Callable[[str, np.ndarray], None]]:
    """Yield `write(key, array)` for `ark:`, `ark,t:` or `ark,scp:`; files appear when it ends."""
    kinds, flags, rest = parse_specifier(wspecifier)
    names = rest.split(",", len(kinds) - 1)
    if kinds not in (["ark"], ["ark", "scp"]) or len(names) != len(kinds):
        raise UsageError(f"'{wspecifier}': write to ark:FILE or ark,scp:FILE.ark,FILE.scp")
    if len(names) == 2 and (names[0] == "-" or names[0].startswith("|")):
        raise UsageError(f"'{wspecifier}': an scp file can only point into an archive file")
    with ExitStack() as stack:
        # The scp closes last, so that it never points into an unfinished archive.
        scp = stack.enter_context(open_output(names[1])) if len(names) == 2 else None
        add = stack.enter_context(open_archive(names[0], text="t" in flags))

        def write(key: str, array: np.ndarray) -> None:
            location = add(key, array)
            if scp:
                scp.write(f"{key} {location}\n".encode())

        yield write


@contextmanager
def open_archive(name: str, text: bool = False) -> Iterator[Callable[[str, np.ndarray], str]]:
    """Yield `add(key, array)`, which returns the entry's location for an scp file."""
    position = 0
    with open_output(name) as stream:

        def add(key: str, array: np.ndarray) -> str:
            nonlocal position
            if key.split() != [key]:
                raise InputError(f"'{key}' cannot be an archive key: empty or has white space")
            entry = io.BytesIO()
            kaldiio.save_ark(entry, {key: np.ascontiguousarray(array, np.float32)}, text=text)
            offset = position + len(key.encode()) + 1
            position += stream.write(entry.getbuffer())
            return f"{name}:{offset}"

        yield add
