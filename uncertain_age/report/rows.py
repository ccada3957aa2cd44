"""The monitor's rows as lines of text, each made as soon as it is known."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from uncertain_age.report.results import FORMATS, printable

# A table for the terminal shows only these, where the rows have them.
_SHOWN = (
    *("start", "end", "status", "predicted_accuracy", "lower", "upper", "unit", "unfamiliar"),
    *("drift", "merit", "utterances", "entropy", "confidence", "m_measure"),
)
_ID_WIDTH = 12


def as_lines(rows: Iterable[Mapping[str, Any]], form: str) -> Iterator[str]:
    """`form` is table, tsv or jsonl."""
    return _table(rows) if form == "table" else FORMATS[form](rows)


def _table(rows: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    for n, row in enumerate(rows):
        if not n:
            names = ["id", *(name for name in _SHOWN if name in row)]
            widths = [max(len(row["id"]), _ID_WIDTH), *(max(len(name), 9) for name in names[1:])]
            yield _aligned(names, widths)
        yield _aligned([_table_cell(row[name]) for name in names], widths)


def _aligned(cells: list[str], widths: list[int]) -> str:
    return "  ".join([cells[0].ljust(widths[0]), *map(str.rjust, cells[1:], widths[1:])])


def _table_cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value is None:
        return "-"
    return f"{value:.3f}" if isinstance(value, float) else printable(str(value))
