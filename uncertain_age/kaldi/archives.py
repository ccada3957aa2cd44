"""Float matrices and vectors in Kaldi archives. The only module that imports kaldiio.

kaldiio unpickles tagged entries, ignores failed pipes and accepts short reads. So it never
opens a file here: it encodes arrays, and expands compressed matrices that we have checked.
"""

import io
import math
import re
import struct
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import IO, Any, BinaryIO

import numpy as np

from uncertain_age.errors import InputError, UsageError
from uncertain_age.kaldi.streams import open_output, parse_specifier, read_input

_PLAIN = {b"FM": "<f4", b"DM": "<f8", b"FV": "<f4", b"DV": "<f8"}
_COMPRESSED = {b"CM": (8, 1), b"CM2": (0, 2), b"CM3": (0, 1)}  # bytes per column, per value
_HEADER_BYTES = {b"FM ": 15, b"DM ": 15, b"FV ": 10, b"DV ": 10, b"CM ": 21, b"CM2": 22, b"CM3": 22}
MOST_VALUES = 2**28  # in one entry that is read whole: 15 minutes of 3,000 classes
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


def _layout(head: bytes) -> tuple[bytes, tuple[int, ...], int, int]:
    """From an entry's first bytes: its tag, shape, bytes per row, and where the rows begin."""
    tag = head[2:6].partition(b" ")[0]
    at = len(tag) + 3
    if tag in _PLAIN:
        layout = "<xixi" if tag.endswith(b"M") else "<xi"
        shape = struct.unpack_from(layout, head, at)
        row_bytes = np.dtype(_PLAIN[tag]).itemsize * (shape[1] if len(shape) == 2 else 1)
        return tag, shape, row_bytes, at + struct.calcsize(layout)
    if tag in _COMPRESSED:
        shape = struct.unpack_from("<8xii", head, at)
        per_column, per_value = _COMPRESSED[tag]
        return tag, shape, per_value * shape[1], at + 16 + per_column * shape[1]
    raise ValueError("not a float matrix or vector (an alignment or sparse posterior?)")


def next_binary_array(stream: IO[bytes], head: bytes, skip: bool = False) -> np.ndarray | None:
    """The entry whose first five bytes were `head`, from a stream that may be a pipe."""
    head += read_exactly(stream, _HEADER_BYTES.get(head[2:], 5) - 5)
    tag, shape, row_bytes, body = _layout(head)
    check_size(*shape)
    size = body - len(head) + shape[0] * row_bytes
    if skip and stream.seekable():
        stream.seek(size, io.SEEK_CUR)
        return None
    data = read_exactly(stream, size)
    if tag in _COMPRESSED:
        return np.asarray(_kaldiio().matio.read_matrix_or_vector(io.BytesIO(head + data)))
    return np.frombuffer(data, _PLAIN[tag]).reshape(shape)


def check_size(*shape: int) -> None:
    if min(shape) < 0 or max(*shape, math.prod(shape)) > MOST_VALUES:
        raise ValueError(f"damaged, or over the limit of {MOST_VALUES:,} values: claims {shape}")


def read_exactly(stream: IO[bytes], size: int) -> bytes:
    if len(data := stream.read(size)) < size:
        raise ValueError("truncated: the archive ends inside this entry")
    return data


def _binary_entry(stream: BinaryIO, file_size: int) -> _Entry:
    origin = stream.tell()
    tag, shape, row_bytes, header_bytes = _layout(stream.read(32))
    body = origin + header_bytes
    end = body + shape[0] * row_bytes
    if min(shape) < 0 or end > file_size:
        raise ValueError(f"truncated or damaged: the file cannot hold a shape of {shape}")

    def read_rows(start: int, stop: int) -> np.ndarray:
        if tag in _COMPRESSED:
            stream.seek(origin)
            checked = io.BytesIO(stream.read(end - origin))
            return np.asarray(_kaldiio().matio.read_matrix_or_vector(checked)[start:stop])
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
    array = finish_text_array(stream, first)
    return array.shape, lambda start, stop: array[start:stop]


def finish_text_array(stream: IO[bytes], first: bytes) -> np.ndarray:
    """The matrix or vector whose first line, from its opening bracket on, was `first`."""
    lines = [first[1:]]
    while b"]" not in lines[-1]:
        lines.append(stream.readline())
        if not lines[-1]:
            raise ValueError("truncated: no closing bracket")
    rows = [fields for line in lines if (fields := line.partition(b"]")[0].split())]
    if len(set(map(len, rows))) > 1:
        raise ValueError("its rows differ in length")
    array = np.array(rows, dtype=np.float64)
    return array.reshape(-1) if len(lines) == 1 else array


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
            _kaldiio().save_ark(entry, {key: np.ascontiguousarray(array, np.float32)}, text=text)
            offset = position + len(key.encode()) + 1
            position += stream.write(entry.getbuffer())
            return f"{name}:{offset}"

        yield add


def _kaldiio() -> Any:
    """Only when an archive needs it: its licence allows evaluation alone."""
    import kaldiio

    return kaldiio
