"""Figures as text, for the terminal and the page alike."""

from collections.abc import Mapping
from typing import Any

from uncertain_age.age.variants import variants_of

_FORMATS = {
    "mae": ".2f",
    "bias": "+.1f",
    "log_likelihood": ".2f",
    "coverage": ".0%",
    "sigma": ".1f",
    "width": ".1f",
}


def number(value: float | None, form: str = ".2f") -> str:
    return "–" if value is None else format(value, form).replace("-", "−")


def value(results: Mapping[str, Any], measure: str) -> str:
    return number(results[measure], _FORMATS.get(measure, "+.2f"))


def limits(results: Mapping[str, Any], measure: str) -> str:
    if not results["limits"]:
        return ""
    low, high = (number(x, _FORMATS.get(measure, "+.2f")) for x in results["limits"][measure])
    return f"({low} to {high})"


def caveats(metrics: Mapping[str, Any]) -> list[str]:
    said = []
    if "simulated" in (*metrics["trained_on"], *metrics["by_corpus"]):
        said.append(
            "These voices are simulated: the figures test the code, and say nothing about real "
            "speech."
        )
    if count := metrics["approximate_ages"]:
        said.append(f"The true ages of {count} utterances are approximate: no date was recorded.")
    return said


def summary(metrics: Mapping[str, Any]) -> str:
    """The table of variants, as Markdown that also reads well in a terminal."""
    rows = [
        [
            "Model",
            "Log-likelihood (95% limits)",
            "MAE",
            f"In the {100 * metrics['level']:g}% interval",
        ]
    ]
    for name, variant in variants_of(metrics["kind"]).items():
        row = metrics["table"][name]
        likelihood = f"{value(row, 'log_likelihood')} {limits(row, 'log_likelihood')}"
        rows.append([variant.title, likelihood, value(row, "mae"), value(row, "coverage")])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    lines = [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows]
    lines += [
        "",
        f"MAE {value(metrics, 'mae')} years {limits(metrics, 'mae')}, on {metrics['utterances']} "
        f"utterances of {metrics['speakers']} speakers.",
    ]
    if declined := {s: n for s, n in metrics["statuses"].items() if s != "ok"}:
        lines.append(f"Left out: {', '.join(f'{n} {s}' for s, n in declined.items())}.")
    return "\n".join(lines + caveats(metrics))
