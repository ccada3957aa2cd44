"""The estimate and its interval over time."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from uncertain_age.age.result import Result
from uncertain_age.errors import UsageError
from uncertain_age.report.results import printable
from uncertain_age.storage.files import atomic_write

log = logging.getLogger(__name__)

_KINDS = (".png", ".svg", ".pdf")
_MOST_PANELS = 12


def check_name(path: Path) -> None:
    if path.suffix.lower() not in _KINDS:
        raise UsageError(f"--plot {path}: the name must end in {', '.join(_KINDS)}")


def draw(results: Sequence[Result], path: Path) -> None:
    if len(results) > _MOST_PANELS:
        log.warning("%s shows the first %d of %d results", path, _MOST_PANELS, len(results))
    results = results[:_MOST_PANELS]
    heights = [2.5 if result.timeline else 0.3 for result in results]  # inches
    figure = Figure(figsize=(10, 0.4 + sum(heights)), layout="constrained")
    panels = figure.subplots(len(results), squeeze=False, height_ratios=heights)[:, 0]
    for result, axes in zip(results, panels, strict=True):
        axes.spines[["top", "right"]].set_visible(False)
        if result.age is None or result.lower is None or result.upper is None:
            axes.set_axis_off()
            axes.set_title(f"{printable(result.id)}: {result.status}", loc="left", parse_math=False)
            continue
        bounds = f"{math.floor(result.lower)} to {math.ceil(result.upper)}"
        title = f"{printable(result.id)}: {result.age:.0f} years ({bounds})"
        axes.set_title(title, loc="left", parse_math=False)
        start, stop, age, lower, upper = np.array(result.timeline).T
        # A NaN after each window leaves the pauses blank.
        times = np.column_stack([start, stop, np.full(len(start), np.nan)]).ravel()
        label = f"{100 * result.level:g}% interval"
        axes.fill_between(times, lower.repeat(3), upper.repeat(3), alpha=0.25, lw=0, label=label)
        axes.plot(times, age.repeat(3), label="From the speech nearby")
        axes.axhline(result.age, color="#555555", ls="--", lw=1, label="From all the speech")
        axes.set(xlabel="Seconds", ylabel="Age (years)", xlim=(0, None), ylim=(0, None))
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize="small")
    with atomic_write(path) as stream:
        figure.savefig(stream, format=path.suffix[1:].lower())
