"""The multi-stream experiment's page, from its metrics.json."""

from collections.abc import Mapping
from typing import Any

import jinja2

from uncertain_age.report import stream_plots, text
from uncertain_age.report.page import data_url


def render(metrics: Mapping[str, Any]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("uncertain_age.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    clean = metrics["trainings"]["clean"]
    figures = {
        "coactivation": stream_plots.coactivation_figure(clean, metrics["phones"]),
        "curves": stream_plots.curves_figure(clean, metrics["delays"], metrics["band_edges"]),
        "monitor": stream_plots.monitor_figure(clean),
        "fletcher": stream_plots.fletcher_figure(clean),
    }
    return environment.get_template("streams.html").render(
        m=metrics,
        number=text.number,
        title=stream_plots.title,
        kinds=stream_plots.KINDS,
        figures={name: data_url(figure) for name, figure in figures.items()},
    )
