"""One self-contained HTML page from metrics.json."""

import base64
from collections.abc import Mapping
from typing import Any

import jinja2
from matplotlib.figure import Figure

from uncertain_age.age.variants import CARRIED_SHARE, REPORTED, variants_of
from uncertain_age.report import plots, text


def render(metrics: Mapping[str, Any]) -> str:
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
    return environment.get_template("page.html").render(
        m=metrics,
        text=text,
        variants=variants_of(metrics["kind"]),
        reported=REPORTED,
        carried_share=CARRIED_SHARE,
        new_corpora=new_corpora,
        out_of_domain=len(new_corpora) == len(metrics["by_corpus"]),
        rejection=data_url(plots.rejection_figure(metrics)),
        accuracy=data_url(plots.accuracy_figure(metrics)),
    )


def data_url(figure: Figure) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(plots.to_svg(figure).encode()).decode()}"
