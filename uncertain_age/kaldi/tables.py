"""Kaldi's text tables: a key, white space and a value on each line."""

import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TypeVar

from uncertain_age.errors import InputError
from uncertain_age.kaldi.streams import read_input
from uncertain_age.storage.files import decode_text, read_text, write_bytes

T = TypeVar("T")

_LINE = re.compile(r"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n")
# Line breaks, NUL, and the surrogates by which Python holds a name that is not UTF-8.
_NOT_IN_A_LINE = re.compile("[\r\n\0\ud800-\udfff]")


def split_lines(text: str) -> Iterator[str]:
    """With their ends, and numbered as an editor would: `str.splitlines` also cuts elsewhere."""
    return (match[0] for match in _LINE.finditer(text))


def parse_table(
    text: str, name: str | Path, parse: Callable[[str], T], may_be_empty: bool = False
) -> dict[str, T]:
    """`parse` turns a value into its type, or raises ValueError with the cause."""
    table: dict[str, T] = {}
    for number, line in enumerate(split_lines(text), 1):
        fields = line.split(maxsplit=1)
        if not fields:
            continue
        if "\0" in line:
            raise InputError(f"{name}:{number}: damaged, or not a text table: it has a NUL byte")
        try:
            if len(fields) == 1 and not may_be_empty:
                raise ValueError("no value; expected a key, a space and a value")
            if fields[0] in table:
                raise ValueError("listed twice")
            table[fields[0]] = parse("".join(fields[1:]).strip())
        except ValueError as error:
            raise InputError(f"{name}:{number}: {fields[0]:.200}: {error!s:.300}") from None
    return table


def read_table(path: Path, parse: Callable[[str], T]) -> dict[str, T]:
    return parse_table(read_text(path), path, parse)


def read_scp(name: str, parse: Callable[[str], T]) -> dict[str, T]:
    """The table that a specifier names: a file, standard input or a command."""
    return parse_table(decode_text(read_input(name), name), name, parse)


def one_word(value: str) -> str:
    if len(value.split()) != 1:
        raise ValueError(f"expected one field after the key, found '{value}'")
    return value


def encode_line(key: str, value: object) -> bytes:
    """A line break in a name would begin another entry, which could be a command."""
    line = f"{key} {value}"
    if key.split() != [key]:
        raise InputError(f"{key!r} cannot be a key: it is empty, or has white space")
    if _NOT_IN_A_LINE.search(line):
        raise InputError(f"{line!r}: Kaldi's tables hold only UTF-8 text, without line breaks")
    return f"{line}\n".encode()


def encode_table(table: Mapping[str, object]) -> bytes:
    # Code-point order equals the byte order of UTF-8, which Kaldi requires.
    return b"".join(encode_line(key, table[key]) for key in sorted(table))


def write_table(path: Path, table: Mapping[str, object]) -> None:
    write_bytes(path, encode_table(table))
