"""The report's figures, drawn from metrics.json."""

import io
from collections.abc import Mapping
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from uncertain_age.age.variants import REPORTED, variants_of

GREY = "#777777"


def to_svg(figure: Figure) -> str:
    buffer = io.StringIO()
    with mpl.rc_context({"svg.hashsalt": "uncertain_age", "svg.fonttype": "none"}):
        figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()


def panels_of(count: int) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(11, 3.8), layout="constrained")
    panels = [figure.add_subplot(1, count, n + 1) for n in range(count)]
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def rejection_figure(results: Mapping[str, Any]) -> Figure:
    """The paper's MAE(τ), a control for it, and the ages that are kept."""
    curve, control = results["mae_tau"], results["mae_tau_control"]
    figure, (by_tau, by_share, mix) = panels_of(3)
    by_tau.plot(curve["tau"], curve["mae"], color=GREY, linewidth=1, zorder=1)
    dots = by_tau.scatter(curve["tau"], curve["mae"], c=curve["kept"], vmin=0, vmax=1)
    figure.colorbar(dots, ax=by_tau, format=PercentFormatter(1))
    slope = "" if curve["slope"] is None else f", slope {curve['slope']:.2f}"
    by_tau.set(
        title=f"MAE(τ){slope}\ncoloured by the share kept",
        xlabel="Threshold τ on σ (years)",
        ylabel="MAE (years)",
    )

    by_share.plot(curve["kept"], curve["mae"], marker=".", label="The network's σ")
    by_share.plot(control["kept"], control["mae"], "--", label="σ from predicted age alone")
    by_share.set(title="Against a control", xlabel="Share kept", ylabel="MAE (years)")
    by_share.legend(frameon=False, loc="lower right", fontsize="small")
    for axes in (by_tau, by_share):
        axes.set_ylim(0, 1.1 * max(curve["mae"] + control["mae"]))

    colours = mpl.colormaps["YlGnBu"](np.linspace(0.15, 0.95, len(curve["age_mix"])))
    for_bands = zip(curve["age_mix"].items(), colours, strict=True)
    present = [(band, shares, colour) for (band, shares), colour in for_bands if any(shares)]
    bands, shares, used = zip(*present, strict=True)
    mix.stackplot(curve["kept"], *shares, labels=bands, colors=used)
    mix.set(title="True ages of those kept", xlabel="Share kept", ylim=(0, 1))
    mix.margins(x=0)
    mix.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, reverse=True)
    for axis in (by_share.xaxis, mix.xaxis, mix.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    return figure


def accuracy_figure(metrics: Mapping[str, Any]) -> Figure:
    """Predicted against true age, and how often intervals hold."""
    figure, (scatter, calibration) = panels_of(2)
    corpora, truths, estimates = (np.array(part) for part in zip(*metrics["points"], strict=True))
    names = sorted(set(corpora))
    dots = [
        scatter.scatter(truths[own], estimates[own], s=9, alpha=0.45, linewidths=0, rasterized=True)
        for own in (corpora == name for name in names)
    ]
    scatter.axline((truths.mean(), truths.mean()), slope=1, color=GREY, linewidth=1)
    scatter.set(title="Predicted against true age", xlabel="True (years)", ylabel="Predicted")
    if 1 < len(names) <= 10:
        legend = scatter.legend(dots, [n or "unknown" for n in names], frameon=False, markerscale=2)
        for text in legend.get_texts():
            text.set_parse_math(False)  # users' labels stay text

    curves, variants = metrics["calibration"], variants_of(metrics["kind"])
    calibration.plot([0, 1], [0, 1], color=GREY, linewidth=1)
    for name in curves:
        if name in variants:
            style = "o-" if name == REPORTED else "--"
            calibration.plot(curves["level"], curves[name], style, ms=4, label=variants[name].title)
    calibration.set(title="Calibration", xlabel="Level of the interval", ylabel="Truth inside it")
    calibration.legend(frameon=False)
    for axis in (calibration.xaxis, calibration.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.set_dpi(150)
    return figure
