"""Rows of a CSV or TSV file, by column name."""

import csv
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from uncertain_age.errors import InputError
from uncertain_age.kaldi.tables import split_lines
from uncertain_age.storage.files import read_text

_HEADER_WITHIN = 50  # lines; titles and notes may stand above it


def column_name(cell: str) -> str:
    return re.sub(r"\W+", "_", unicodedata.normalize("NFKC", cell).lower()).strip("_")


def code(cell: str) -> str:
    """A keyword or whole number in one spelling: `a` for `A`, and `2` for pandas' `2.0`."""
    return re.sub(r"^(\d+)[.,]0{1,2}$", r"\1", unicodedata.normalize("NFKC", cell).lower())


def read_rows(
    path: Path, required: Sequence[str], quoted: bool = True
) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield `file:line` and the stripped cells of each row that is not empty.

    The header is the first line that has the required columns, and it decides the separator.
    Without `quoted`, quotation marks are plain text, unless the header itself is quoted.
    """
    lines = split_lines(read_text(path))
    top = list(itertools.islice(lines, _HEADER_WITHIN))
    names, delimiter, above = _find_header(top, path, required)
    quoting: Literal[0, 3] = (
        csv.QUOTE_MINIMAL if quoted or '"' in top[above - 1] else csv.QUOTE_NONE
    )
    reader = csv.reader(
        itertools.chain(top[above:], lines),
        delimiter=delimiter,
        quoting=quoting,
        skipinitialspace=True,
        strict=True,
    )
    while True:
        where = f"{path}:{above + reader.line_num + 1}"
        try:
            cells = [" ".join(c.replace("\0", "").splitlines()).strip() for c in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            raise InputError(f"{where}: {error}; is a quotation mark left open?") from None
        if any(cells[len(names) :]):
            raise InputError(
                f"{where}: {len(cells)} cells under {len(names)} column names; "
                f"put quotes around a value that holds {delimiter!r}"
            )
        row = list(itertools.zip_longest(names, cells[: len(names)], fillvalue=""))
        repeats_header = all(column_name(cell) == name for name, cell in row)
        if any(cells) and not repeats_header:
            yield where, {name: cell for name, cell in row if name}


def _find_header(
    top: Sequence[str], path: Path, required: Sequence[str]
) -> tuple[list[str], str, int]:
    """The columns' names, their separator, and the header's last line: its cells may wrap."""
    for skipped in range(len(top)):
        found = []
        for delimiter in "\t,;|":
            reader = csv.reader(top[skipped:], delimiter=delimiter, skipinitialspace=True)
            with suppress(csv.Error):
                names = [column_name(cell) for cell in next(reader)]
                if set(required) <= set(names):
                    found.append((names, delimiter, skipped + reader.line_num))
        if found:
            names, delimiter, last = max(found, key=lambda header: len(header[0]))
            if twice := [name for name, count in Counter(names).items() if name and count > 1]:
                raise InputError(f"{path}:{skipped + 1}: two columns are named '{twice[0]}'")
            return names, delimiter, last
    raise InputError(
        f"{path}: found no header line with the columns {', '.join(required)}, "
        "separated by tabs, commas or semicolons"
    )
