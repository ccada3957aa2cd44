"""The figures of the multi-stream report, from one training condition of its metrics.json."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, PercentFormatter, ScalarFormatter

from uncertain_age.report.plots import GREY, panels_of

Results = Mapping[str, Any]
KINDS = {
    "conditions": "Across conditions",
    "utterances": "Across utterances, within a condition",
    "streams": "Across streams, within an utterance",
}


def title(row: Results) -> str:
    return str(row["noise"] if row["snr_db"] is None else f"{row['noise']}, {row['snr_db']:g} dB")


def _label(row: Results) -> str:
    return title(row).replace("$", r"\$")  # users' names stay text


def _hardest(results: Results) -> list[Results]:
    """Clean speech, and each noise at its lowest SNR."""
    return [next(own) for _, own in itertools.groupby(results["rows"], lambda row: row["noise"])]


def coactivation_figure(results: Results, phones: Sequence[str]) -> Figure:
    rows = [row for row in _hardest(results) if row["coactivation"]][:3]
    matrices = {"training data": results["coactivation"]} | {
        _label(r): r["coactivation"] for r in rows
    }
    figure, panels = panels_of(len(matrices))
    figure.set_figheight(3.1)
    low, high = np.percentile(list(matrices.values()), [0, 99.5])
    step = -(-len(phones) // 13)
    names = [name.replace("$", r"\$") for name in phones[::step]]
    for axes, (name, matrix) in zip(panels, matrices.items(), strict=True):
        image = axes.imshow(matrix, vmin=low, vmax=high, interpolation="none")
        axes.set_title(name)
        axes.set_xticks(range(0, len(phones), step), names, fontsize=7, rotation=90)
        axes.set_yticks(range(0, len(phones), step), names, fontsize=7)
    figure.colorbar(image, ax=panels, shrink=0.8)
    return figure


def curves_figure(results: Results, delays: Sequence[int], edges: Sequence[int]) -> Figure:
    """M curves, and the bands that were chosen."""
    figure, (curves, bands) = panels_of(2)
    times, rows = 10 * np.array(delays), _hardest(results)
    curves.plot(times, results["curve"], "k--", label="training data")
    for row in rows:
        if row["curve"]:
            curves.plot(times, row["curve"], label=_label(row))
    curves.set(title="M curves of the all-band stream", xlabel="Delay (ms)", ylabel="M (nats)")
    _legend_beside(curves)
    shares = np.array([row["band_use"] for row in rows])
    bands.imshow(shares, vmin=0, vmax=1, cmap="Blues", aspect="auto", interpolation="none")
    for (y, x), share in np.ndenumerate(shares):
        colour = "white" if share > 0.55 else "black"
        bands.text(x, y, f"{share:.0%}", ha="center", va="center", color=colour, fontsize="small")
    bands.set_yticks(range(len(rows)), [_label(row) for row in rows])
    bands.set_xticks(np.arange(len(edges)) - 0.5, [str(edge) for edge in edges])
    bands.set(title="Selected streams that use each band", xlabel="Band edges (Hz)")
    return figure


def monitor_figure(results: Results) -> Figure:
    """Predicted against true error, and correlation against the length measured."""
    figure, (scatter, lengths) = panels_of(2)
    predicted, truth = results["points"]
    scatter.scatter(truth, predicted, s=6, alpha=0.35, linewidths=0, rasterized=True)
    scatter.plot([0, 1], [0, 1], color=GREY, linewidth=1)
    scatter.set(title="Frame error of streams, in unseen noises", xlabel="True", ylabel="Predicted")
    for axis in (scatter.xaxis, scatter.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    points = sorted(results["by_length"], key=lambda point: point["seconds"])
    for kind, name in KINDS.items():
        values = np.array([point[kind] for point in points], float)
        lengths.semilogx([point["seconds"] for point in points], values, "o-", ms=4, label=name)
    lengths.set(title="Correlation with true accuracy", xlabel="Length measured (s)")
    lengths.xaxis.set_major_formatter(ScalarFormatter())
    lengths.xaxis.set_minor_formatter(NullFormatter())
    lengths.legend(frameon=False, fontsize="small")
    figure.set_dpi(150)
    return figure


def fletcher_figure(results: Results) -> Figure:
    figure, (axes,) = panels_of(1)
    rows, systems = results["rows"], ("all_bands", "selected", "fletcher")
    names = "All bands", "Selected", "Product of the\nbands' errors"
    for system, name, marker in zip(systems, names, "so_", strict=True):
        axes.plot([row[system] for row in rows], marker, label=name, markeredgewidth=2, ms=6)
    axes.set_xticks(range(len(rows)), map(_label, rows), rotation=50, ha="right", fontsize="small")
    axes.set(ylabel="Phone error (%)", ylim=(0, None))
    axes.grid(axis="x", color="#eeeeee")
    _legend_beside(axes)
    return figure


def _legend_beside(axes: Axes) -> None:
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize="small")
