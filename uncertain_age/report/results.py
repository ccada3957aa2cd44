"""Predictions as lines of text."""

import csv
import io
import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

Row = Mapping[str, Any]


def print_lines(lines: Iterable[str]) -> None:
    """Each as soon as it is known, in UTF-8 whatever the locale."""
    for line in lines:
        sys.stdout.buffer.write(f"{line}\n".encode(errors="backslashreplace"))
        sys.stdout.buffer.flush()


def _jsonl(rows: Iterable[Row]) -> Iterator[str]:
    return (json.dumps(row, ensure_ascii=False) for row in rows)


def _tsv(rows: Iterable[Row]) -> Iterator[str]:
    for n, row in enumerate(rows):
        if not n:
            yield "\t".join(row)
        line = io.StringIO()
        csv.writer(line, delimiter="\t", lineterminator="").writerow(map(_cell, row.values()))
        yield line.getvalue()


def _cell(value: Any) -> str:
    if not isinstance(value, str):
        return "" if value is None else json.dumps(value)
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text  # not a formula


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _table(rows: Iterable[Row]) -> Iterator[str]:
    lines: list[list[str]] = []
    for row in rows:
        chances = [name for name in row if name.startswith("p_")]
        if not lines:
            titles = (name[2:].replace("_", " ") for name in chances)
            lines.append(
                ["id", "age", f"{100 * row['level']:g}% interval", *titles, "speech", "note"]
            )
        ok = row["status"] == "ok"
        lines.append(
            [
                printable(row["id"]),
                f"{row['age']:.0f}" if ok else "-",
                f"{row['lower'] // 1:.0f} to {-(-row['upper'] // 1):.0f}" if ok else "-",
                *(_percent(row[name]) if ok else "-" for name in chances),
                f"{row['speech_seconds']:.1f} s" if row["speech_seconds"] else "-",
                printable((row["message"] or "") if ok else f"{row['status']}: {row['message']}"),
            ]
        )
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for name, *figures, note in lines:
        yield "  ".join(
            [name.ljust(widths[0]), *map(str.rjust, figures, widths[1:]), note]
        ).rstrip()


def _percent(chance: float) -> str:
    return "<1%" if chance < 0.01 else ">99%" if chance > 0.99 else f"{chance:.0%}"


FORMATS = {"table": _table, "tsv": _tsv, "jsonl": _jsonl}
