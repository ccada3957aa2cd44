"""Reading an rspecifier entry by entry: matrices, sparse posteriors and alignments."""

import gzip
import os
import re
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from io import BufferedReader
from typing import IO, Generic, TypeVar, cast

import numpy as np

from uncertain_age.errors import InputError, UsageError
from uncertain_age.kaldi import archives
from uncertain_age.kaldi.archives import NEEDS_OFFSET, Location, check_size
from uncertain_age.kaldi.streams import (
    blaming,
    open_input,
    parse_specifier,
    read_exactly,
    read_line,
)
from uncertain_age.kaldi.tables import read_scp

T = TypeVar("T")
Parse = Callable[[IO[bytes], bool], T | None]  # may give None if told that it can skip the entry

_LONGEST_KEY = 4096  # bytes
_INT = np.dtype([("size", "u1"), ("value", "<i4")])
_PAIR = np.dtype([("id_size", "u1"), ("id", "<i4"), ("weight_size", "u1"), ("weight", "<f4")])
_FRAME = re.compile(rb"\[([^\[\]]*)\]")
_NOT_SPARSE = "damaged, or not posteriors (an alignment?)"


@dataclass(frozen=True)
class Sparse:
    """Kaldi's Posterior: any number of (id, weight) pairs in each frame."""

    counts: np.ndarray  # (frames,)
    ids: np.ndarray  # (pairs,)
    weights: np.ndarray


def parse_matrix(stream: IO[bytes], skip: bool) -> np.ndarray | Sparse | None:
    """A dense array, or sparse posteriors."""
    if (first := stream.read(1)) == b"\0":
        head = first + read_exactly(stream, 4)
        if head[1:3] == b"B\4":
            return _binary_sparse(stream, _int(head[2:] + read_exactly(stream, 2)))
        return archives.next_binary_array(stream, head, skip)
    line = _rest_of_line(stream, first)
    if line and not line.startswith(b"["):
        raise ValueError(
            "neither a matrix nor sparse posteriors (an alignment, or an scp file?); nothing "
            "pickled is loaded"
        )
    if line and b"]" not in line:
        return archives.finish_text_array(stream, line)
    frames = [frame.split() for frame in _FRAME.findall(line)]
    words = [word for frame in frames for word in frame]
    if line and not line.endswith(b"]"):
        raise ValueError("truncated: no closing bracket")
    if _FRAME.sub(b"", line).strip():
        raise ValueError("damaged: something stands between the brackets of two frames")
    if any(len(frame) % 2 for frame in frames) or not all(map(bytes.isdigit, words[::2])):
        raise ValueError("a vector, not a matrix of frames or pairs of an id and a weight")
    counts = np.array([len(frame) // 2 for frame in frames] if words else [], int)
    return Sparse(counts, np.array(words[::2], int), np.array(words[1::2], float))


def parse_integers(stream: IO[bytes], skip: bool) -> np.ndarray:
    """An alignment: one id for each frame."""
    if (first := stream.read(1)) != b"\0":
        words = _rest_of_line(stream, first).removeprefix(b"[").removesuffix(b"]").split()
        if not all(word.isdigit() for word in words):
            raise ValueError("not an alignment: expected one whole number for each frame")
        return np.array(words, int)
    head = read_exactly(stream, 6)
    if head[:2] == b"B\4":
        check_size(length := _int(head[1:]))
        values = np.frombuffer(read_exactly(stream, length * _INT.itemsize), _INT)
        if (values["size"] == 4).all():
            return values["value"].copy()
    raise ValueError("damaged, or not an alignment (a matrix?)")


def _rest_of_line(stream: IO[bytes], first: bytes) -> bytes:
    if not first:
        raise ValueError("truncated: the archive ends after this key")
    return b"" if first == b"\n" else (first + read_line(stream)).strip()


def _int(data: bytes) -> int:
    size, value = struct.unpack("<Bi", data)
    if size != 4:
        raise ValueError(_NOT_SPARSE)
    return int(value)


def _binary_sparse(stream: IO[bytes], frames: int) -> Sparse:
    check_size(frames)
    counts, parts = [], []
    try:
        for _ in range(frames):
            check_size(count := _int(read_exactly(stream, 5)), _PAIR.itemsize)
            counts.append(count)
            parts.append(read_exactly(stream, count * _PAIR.itemsize))
    except ValueError:
        raise ValueError(f"truncated, {_NOT_SPARSE}") from None
    pairs = np.frombuffer(b"".join(parts), _PAIR)
    if (pairs["id_size"] != 4).any() or (pairs["weight_size"] != 4).any():
        raise ValueError(_NOT_SPARSE)
    return Sparse(np.array(counts, int), pairs["id"], pairs["weight"])


def split_rspecifier(rspecifier: str) -> tuple[str, str]:
    """`ark` or `scp`, and the file or command."""
    kinds, _, name = parse_specifier(rspecifier)
    if len(kinds) != 1:
        raise UsageError(f"'{rspecifier}': read from either ark: or scp:")
    return kinds[0], name


def read_entries(
    rspecifier: str, parse: Parse[T], wanted: Callable[[int, str], bool] = lambda n, key: True
) -> Iterator[tuple[str, T]]:
    """The keys and values that are wanted by their number and key, one in memory at a time."""
    kind, name = split_rspecifier(rspecifier)
    if kind == "scp":
        for number, (key, location) in enumerate(read_scp(name, Location.parse).items()):
            if wanted(number, key):
                yield key, _read_located(location, key, parse)
        return
    with open_input(name) as raw:
        stream: IO[bytes] = gzip.GzipFile(fileobj=raw) if name.endswith(".gz") else raw  # type: ignore[assignment]
        number, where = 0, name
        while True:
            with blaming(where):
                if (found := _next_key(stream)) is None:
                    return
            keep = wanted(number, found)
            with blaming(f"{name}: {found}"):
                value = parse(stream, not keep)
            if keep and value is not None:
                yield found, value
            number, where = number + 1, f"{name}: after {found}"


class Lookup(Generic[T]):
    """Entries by key: in any order from an scp, and in the archive's own order from an ark."""

    def __init__(self, rspecifier: str, parse: Parse[T]) -> None:
        kind, self._name = split_rspecifier(rspecifier)
        self._parse, self._key = parse, ""
        self._table = read_scp(self._name, Location.parse) if kind == "scp" else None
        self._entries = read_entries(rspecifier, parse, lambda _, key: key == self._key)

    def __getitem__(self, key: str) -> T:
        self._key = key
        if self._table is None:
            for _, value in self._entries:
                return value
        elif key in self._table:
            return _read_located(self._table[key], key, self._parse)
        order = ", or has it out of order" if self._table is None else ""
        raise InputError(f"{self._name}: lacks {key}{order}")


def files_of(rspecifier: str) -> set[str] | None:
    """The files that hold the data; None if any of it comes from a command or a stream."""
    kind, name = split_rspecifier(rspecifier)

    def is_stream(file: str) -> bool:
        return file.startswith(("/dev/fd/", "/dev/stdin")) or not os.path.isfile(file)

    files = {name}
    if kind == "scp" and not is_stream(name):
        files |= {location.file for location in read_scp(name, Location.parse).values()}
    return None if any(map(is_stream, files)) else files


def _read_located(location: Location, key: str, parse: Parse[T]) -> T:
    if location.rows or location.columns:
        if parse is not parse_matrix:
            raise InputError(f"{location}: {key}: only a matrix can have a range")
        return archives.read_array(location)  # type: ignore[return-value]
    with open_input(location.file) as stream, blaming(f"{location}: {key}"):
        if location.offset:
            if location.offset >= stream.seek(0, os.SEEK_END):
                raise ValueError("truncated: the file ends before this entry")
            stream.seek(location.offset)
        elif re.match(rb"\s*[^\s\[\0]+ +(\0B|\[)", cast(BufferedReader, stream).peek(1)):
            raise ValueError(f"this is a whole archive; {NEEDS_OFFSET}")
        value = parse(stream, False)
        assert value is not None
        return value


def _next_key(stream: IO[bytes]) -> str | None:
    key = bytearray()
    while byte := stream.read(1):
        if not byte.isspace():
            key += byte
        elif key:
            break
        if bytes(key) in (b"\0", b"["):
            raise ValueError(
                "no key starts here; a lone matrix, such as global CMVN statistics, is not an "
                "archive: list it in an scp file"
            )
        if len(key) > _LONGEST_KEY or (byte < b" " and not byte.isspace()):
            raise ValueError("damaged, or not a Kaldi archive: no key starts here")
    if key and byte not in (b" ", b"\t"):
        raise ValueError(f"truncated, or not a Kaldi archive: nothing follows {bytes(key[:40])!r}")
    try:
        return key.decode("utf-8-sig") or None
    except UnicodeDecodeError:
        raise ValueError("damaged, or not a Kaldi archive: a key is not UTF-8") from None
