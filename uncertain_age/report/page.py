"""One self-contained HTML page from metrics.json."""

import base64
from collections.abc import Mapping
from typing import Any

import jinja2
from matplotlib.figure import Figure

from uncertain_age.age.variants import CARRIED_SHARE, REPORTED, variants_of
from uncertain_age.report import plots, text


def render(metrics: Mapping[str, Any]) -> tuple[str, str]:
    """The page, and its figure of MAE(τ) as SVG."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("uncertain_age.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    trained_on = set(metrics["trained_on"])
    new_corpora = [
        name for name in metrics["by_corpus"] if trained_on and name not in {*trained_on, "unknown"}
    ]
    rejection = plots.to_svg(plots.rejection_figure(metrics))
    try:
        page = environment.get_template("page.html").render(
            m=metrics,
            text=text,
            variants=variants_of(metrics["kind"]),
            reported=REPORTED,
            carried_share=CARRIED_SHARE,
            new_corpora=new_corpora,
            out_of_domain=len(new_corpora) == len(metrics["by_corpus"]),
            rejection=_svg_url(rejection),
            accuracy=data_url(plots.accuracy_figure(metrics)),
        )
    except jinja2.UndefinedError as error:
        raise ValueError(error.message) from None
    return page, rejection


def data_url(figure: Figure) -> str:
    return _svg_url(plots.to_svg(figure))


def _svg_url(svg: str) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
