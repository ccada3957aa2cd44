"""Float matrices and vectors in Kaldi archives. The only module that imports kaldiio.

kaldiio unpickles tagged entries, ignores failed pipes and accepts short reads. So it never
opens a file here: it encodes arrays, and expands compressed matrices that we have checked.
"""

import io
import math
import os
import re
import struct
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any, BinaryIO

import numpy as np

from uncertain_age.errors import UsageError
from uncertain_age.kaldi.streams import (
    blaming,
    open_output,
    parse_specifier,
    read_exactly,
    read_input,
    read_line,
)
from uncertain_age.kaldi.tables import encode_line

_BYTES = {b"FM": 4, b"DM": 8, b"FV": 4, b"DV": 8, b"CM": 1, b"CM2": 2, b"CM3": 1}  # of a value
MOST_VALUES = 2**28  # read at once: 15 minutes of 3,000 classes
_LOCATION = re.compile(r"(?P<file>.*?)(?::(?P<offset>\d+))?(?:\[(?P<ranges>[^\[\]]*)\])?", re.S)
NEEDS_OFFSET = (
    "an entry of an archive needs its offset, as in feats.ark:12, and nothing pickled is loaded"
)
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
        if match["offset"] and match["file"].endswith("|"):  # a file, to Kaldi
            raise ValueError("a command cannot have an offset, nor an archive's name end in |")
        if not match["file"] or (offset := int(match["offset"] or 0)) >= 2**62:
            raise ValueError("expected an archive and an offset into it, such as feats.ark:12")
        return cls(text, match["file"], offset, rows, columns)

    def __str__(self) -> str:
        return self.text


def _parse_range(part: str) -> tuple[int, int] | None:
    first, last = part.split(":")
    return (int(first), int(last)) if first else None


def read_array(location: Location, start: int = 0, stop: int | None = None) -> np.ndarray:
    """Rows `start:stop` of an entry, as a fresh float32 array.

    Of a binary matrix, only those rows are read.
    """
    with _open_entry(location) as (shape, read_rows):
        rows = _selected(location.rows, shape[0], _ROW_OVERSHOOT)[start:stop]
        array = read_rows(rows.start, rows.stop)
        if location.columns:
            if len(shape) == 1:
                raise ValueError("a vector has no columns to select")
            columns = _selected(location.columns, shape[1], 0)
            array = array[:, columns.start : columns.stop]
        with np.errstate(all="ignore"):
            array = np.array(array, dtype=np.float32, order="C")
        if not np.isfinite(array).all():
            raise ValueError("holds NaN or infinite values")
        return array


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
    with (
        blaming(location.text),
        io.BytesIO(read_input(location.file)) if piped else open(location.file, "rb") as stream,
    ):
        size = stream.seek(0, io.SEEK_END)
        if location.offset >= size:
            raise ValueError("truncated: the file ends before this entry")
        stream.seek(location.offset)
        binary = stream.read(2) == b"\0B"
        stream.seek(location.offset)
        yield _binary_entry(stream, size) if binary else _text_entry(stream)


@dataclass(frozen=True)
class _Header:
    """Of a binary matrix or vector."""

    tag: bytes
    shape: tuple[int, ...]
    scale: bytes = b""  # a compressed matrix's lowest value and range

    @classmethod
    def read(cls, stream: IO[bytes], head: bytes) -> "_Header":
        """`head` is the entry's first five bytes."""
        if head.endswith((b"CM2", b"CM3")):
            head += read_exactly(stream, 1)
        tag = head[2:-1] if head.startswith(b"\0B") and head.endswith(b" ") else b""
        if tag not in _BYTES:
            raise ValueError("not a float matrix or vector (an alignment or sparse posterior?)")
        if tag.startswith(b"C"):
            scale, rows, columns = struct.unpack("<8sii", read_exactly(stream, 16))
            header = cls(tag, (rows, columns), scale)
        else:
            data = read_exactly(stream, 10 if tag.endswith(b"M") else 5)
            widths, shape = zip(*struct.iter_unpack("<Bi", data), strict=True)
            if set(widths) != {4}:
                raise ValueError("damaged: its header holds no shape")
            header = cls(tag, shape)
        if min(header.shape) < 0 or (header.shape[0] and not header.shape[-1]):
            raise ValueError(f"damaged: claims a shape of {header.shape}")
        return header

    @property
    def row_bytes(self) -> int:
        return _BYTES[self.tag] * math.prod(self.shape[1:])

    @property
    def quantile_bytes(self) -> int:
        """CM begins with four quantiles of each column, and then goes column by column."""
        return 8 * self.shape[1] if self.tag == b"CM" else 0

    @property
    def body_bytes(self) -> int:
        return self.quantile_bytes + self.shape[0] * self.row_bytes

    def decode(self, body: bytes) -> np.ndarray:
        if not self.scale:
            return np.frombuffer(body, f"<f{_BYTES[self.tag]}").reshape(self.shape)
        entry = b"\0B" + self.tag + b" " + self.scale + struct.pack("<ii", *self.shape) + body
        with np.errstate(all="ignore"):  # a damaged scale gives NaN, which callers refuse
            return np.asarray(_kaldiio().matio.read_matrix_or_vector(io.BytesIO(entry)))


def next_binary_array(stream: IO[bytes], head: bytes, skip: bool = False) -> np.ndarray | None:
    """The entry whose first five bytes were `head`, from a stream that may be a pipe."""
    header = _Header.read(stream, head)
    check_size(*header.shape)
    if skip and stream.seekable() and header.body_bytes:
        stream.seek(header.body_bytes - 1, io.SEEK_CUR)
        read_exactly(stream, 1)  # a seek alone would pass the end of a truncated file
        return None
    return header.decode(read_exactly(stream, header.body_bytes))


def check_size(*shape: int) -> None:
    if min(shape) < 0 or max(*shape, math.prod(shape)) > MOST_VALUES:
        raise ValueError(f"damaged, or over the limit of {MOST_VALUES:,} values: claims {shape}")


def _binary_entry(stream: BinaryIO, file_size: int) -> _Entry:
    header = _Header.read(stream, read_exactly(stream, 5))
    shape, body = header.shape, stream.tell()
    if body + header.body_bytes > file_size:
        raise ValueError(f"truncated or damaged: the file cannot hold a shape of {shape}")

    def read_at(offset: int, size: int) -> bytes:
        stream.seek(body + offset)
        return stream.read(size)

    def read_rows(start: int, stop: int) -> np.ndarray:
        part = replace(header, shape=(max(stop - start, 0), *shape[1:]))
        check_size(*part.shape)
        if header.tag != b"CM" or part == header:
            return part.decode(read_at(start * header.row_bytes, part.body_bytes))
        starts = range(header.quantile_bytes + start, header.body_bytes + start, shape[0])
        columns = (read_at(offset, part.shape[0]) for offset in starts)
        return part.decode(b"".join([read_at(0, header.quantile_bytes), *columns]))

    return shape, read_rows


def _text_entry(stream: BinaryIO) -> _Entry:
    first = read_line(stream).strip()
    if not first.startswith(b"["):
        raise ValueError(f"no Kaldi matrix or vector starts here; {NEEDS_OFFSET}")
    array = finish_text_array(stream, first)
    return array.shape, lambda start, stop: array[start:stop]


def finish_text_array(stream: IO[bytes], first: bytes) -> np.ndarray:
    """The matrix or vector whose first line, from its opening bracket on, was `first`."""
    rows: list[np.ndarray] = []
    line = first[1:]
    while True:
        numbers, closed, rest = line.partition(b"]")
        if rest.strip() or b"[" in numbers:
            raise ValueError("damaged, or not a matrix: a bracket is out of place")
        if fields := numbers.split():
            rows.append(np.array(fields, np.float64))
            if len(fields) != len(rows[0]):
                raise ValueError("its rows differ in length")
            check_size(len(rows), len(fields))
        if closed:
            return np.array(rows).reshape(-1) if b"]" in first else np.array(rows)
        if not (line := read_line(stream)):
            raise ValueError("truncated: no closing bracket")


@contextmanager
def open_writer(wspecifier: str) -> Iterator[Callable[[str, np.ndarray], None]]:
    """Yield `write(key, array)` for `ark:`, `ark,t:` or `ark,scp:`; files appear when it ends."""
    kinds, flags, rest = parse_specifier(wspecifier)
    names = rest.split(",", len(kinds) - 1)
    if kinds not in (["ark"], ["ark", "scp"]) or len(names) != len(kinds) or not all(names):
        raise UsageError(f"'{wspecifier}': write to ark:FILE or ark,scp:FILE.ark,FILE.scp")
    if names[0].endswith("|"):
        raise UsageError(f"'{wspecifier}': to write to a command, put the | before it")
    if len(names) == 2 and (names[0] == "-" or names[0].startswith("|")):
        raise UsageError(f"'{wspecifier}': an scp file can only point into an archive file")
    if len(set(map(os.path.realpath, names))) < len(names):
        raise UsageError(f"'{wspecifier}': the archive and the scp file need different names")
    with ExitStack() as stack:
        # The scp closes last, so that it never points into an unfinished archive.
        scp = stack.enter_context(open_output(names[1])) if len(names) == 2 else None
        add = stack.enter_context(open_archive(names[0], text="t" in flags))

        def write(key: str, array: np.ndarray) -> None:
            location = add(key, array)
            if scp:
                scp.write(encode_line(key, location))

        yield write
        if scp and os.path.isfile(names[1]):
            # After a kill between the two, an earlier scp would point into the new archive.
            scp.flush()
            Path(names[1]).resolve().unlink()


@contextmanager
def open_archive(name: str, text: bool = False) -> Iterator[Callable[[str, np.ndarray], str]]:
    """Yield `add(key, array)`, which returns the entry's location for an scp file."""
    position = 0
    with open_output(name) as stream:

        def add(key: str, array: np.ndarray) -> str:
            nonlocal position
            offset = position + len(encode_line(key, "")) - 1
            entry = io.BytesIO()
            _kaldiio().save_ark(entry, {key: np.ascontiguousarray(array, np.float32)}, text=text)
            position += stream.write(entry.getbuffer())
            stream.flush()  # so that a full disk shows before anything is replaced
            return f"{name}:{offset}"

        yield add


def _kaldiio() -> Any:
    """Only when an archive needs it: its licence allows evaluation alone."""
    import kaldiio

    return kaldiio
