"""The monitor's rows as lines of text, each written as soon as it is known."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

# A table for the terminal shows only these, where the rows have them.
_SHOWN = (
    *("start", "end", "status", "predicted_accuracy", "lower", "upper", "unit", "unfamiliar"),
    *("drift", "merit", "utterances", "entropy", "confidence", "m_measure"),
)
_ID_WIDTH = 24


def as_lines(rows: Iterable[Mapping[str, Any]], form: str) -> Iterator[str]:
    """`form` is table, tsv or jsonl."""
    names: list[str] = []
    for row in rows:
        if form == "jsonl":
            yield json.dumps(row, ensure_ascii=False, allow_nan=False)
            continue
        if not names:
            names = list(row) if form == "tsv" else ["id", *(n for n in _SHOWN if n in row)]
            width = max(len(row["id"]), _ID_WIDTH)
            widths = [width, *(max(len(name), 9) for name in names[1:])]
            yield "\t".join(names) if form == "tsv" else _aligned(names, widths)
        if form == "tsv":
            yield "\t".join(_tsv_cell(row[name]) for name in names)
        else:
            yield _aligned([_table_cell(row[name]) for name in names], widths)


def _aligned(cells: list[str], widths: list[int]) -> str:
    return "  ".join([cells[0].ljust(widths[0]), *map(str.rjust, cells[1:], widths[1:])])


def _table_cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "-" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)


def _tsv_cell(value: Any) -> str:
    if not isinstance(value, str):
        return "" if value is None else json.dumps(value, separators=(",", ":"))
    text = " ".join(value.split())
    # A spreadsheet would run these as formulas.
    return f"'{text}" if text.startswith(("=", "+", "-", "@", '"')) else text
