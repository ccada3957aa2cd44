"""Kaldi's text tables: a key, white space and a value on each line."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

from uncertain_age.errors import InputError
from uncertain_age.storage.files import read_text, write_text

T = TypeVar("T")


def parse_table(text: str, name: str | Path, parse: Callable[[str], T]) -> dict[str, T]:
    """`parse` turns a value into its type, or raises ValueError with the cause."""
    table: dict[str, T] = {}
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        fields = line.split(maxsplit=1)
        if not fields:
            continue
        try:
            if len(fields) == 1:
                raise ValueError("no value")
            if fields[0] in table:
                raise ValueError("listed twice")
            table[fields[0]] = parse(fields[1].strip())
        except ValueError as error:
            raise InputError(f"{name}:{number}: {fields[0]}: {error}") from None
    return table


def read_table(path: Path, parse: Callable[[str], T]) -> dict[str, T]:
    return parse_table(read_text(path), path, parse)


def one_word(value: str) -> str:
    if len(value.split()) != 1:
        raise ValueError(f"expected one field after the key, found '{value}'")
    return value


def write_table(path: Path, table: Mapping[str, object]) -> None:
    # Code-point order equals the byte order of UTF-8, which Kaldi requires.
    write_text(path, "".join(f"{key} {table[key]}\n" for key in sorted(table)))
