"""Rows of a CSV or TSV file, by column name."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Literal

from uncertain_age.errors import InputError
from uncertain_age.storage.files import read_text

_HEADER_WITHIN = 50  # lines; titles and notes may stand above it


def column_name(cell: str) -> str:
    return re.sub(r"\W+", "_", cell.lower()).strip("_")


def read_rows(
    path: Path, required: Sequence[str], quoted: bool = True
) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield `file:line` and the stripped cells of each row that is not empty.

    The header is the first line that has the required columns, and it decides the separator.
    Without `quoted`, quotation marks are plain text, unless the header itself is quoted.
    """
    lines = io.StringIO(read_text(path), newline="")
    names, delimiter, above, header = _find_header(lines.readline, path, required)
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if quoted or '"' in header else csv.QUOTE_NONE
    reader = csv.reader(
        lines, delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True
    )
    while True:
        where = f"{path}:{above + reader.line_num + 1}"
        try:
            cells = [" ".join(cell.splitlines()).strip() for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            raise InputError(f"{where}: {error}; is a quotation mark left open?") from None
        if any(cells[len(names) :]):
            raise InputError(
                f"{where}: {len(cells)} cells under {len(names)} column names; "
                f"put quotes around a value that holds {delimiter!r}"
            )
        repeats_header = [column_name(cell) for cell in cells] == names
        if any(cells) and not repeats_header:
            row = itertools.zip_longest(names, cells[: len(names)], fillvalue="")
            yield where, {name: cell for name, cell in row if name}


def _find_header(
    next_line: Callable[[], str], path: Path, required: Sequence[str]
) -> tuple[list[str], str, int, str]:
    for number in range(1, _HEADER_WITHIN + 1):
        line = next_line()
        for delimiter in "\t,;|":
            names = [
                column_name(cell)
                for cell in next(csv.reader([line[:9999]], delimiter=delimiter), [])
            ]
            if set(required) <= set(names):
                if twice := [name for name in names if name and names.count(name) > 1]:
                    raise InputError(f"{path}:{number}: two columns are named '{twice[0]}'")
                return names, delimiter, number, line
    raise InputError(
        f"{path}: found no header line with the columns {', '.join(required)}, "
        "separated by tabs, commas or semicolons"
    )
