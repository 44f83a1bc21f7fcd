"""The HTML page. It has no scripts, and loads nothing."""

import math
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from vkiln.bench.core import tables
from vkiln.bench.gate import wording
from vkiln.bench.report.charts import CHARTS
from vkiln.bench.report.content import Report, grid, ran, sentences
from vkiln.bench.report.drawing import inline_svg
from vkiln.bench.report.output import SIGNATURE

WIDEST_CHANGE = math.log(2)
TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def page(report: Report) -> str:
    charts = {name: chart for name, make in CHARTS.items() if (chart := make(report.results))}
    changes = report.comparison.changes if report.comparison else []
    sizes = [abs(each.estimate.change) for each in changes if each.estimate]
    limit = math.log1p(report.comparison.threshold) if report.comparison else 0
    reach = max(min(1.2 * max(sizes, default=0), WIDEST_CHANGE), 2 * limit, 0.01)

    def place(change: float) -> str:
        """Where a change lies across its cell."""
        return f"{50 + 50 * max(-1, min(1, change / reach)):.1f}%"

    return TEMPLATES.get_template("page.html.j2").render(
        report=report,
        signature=SIGNATURE,
        charts={name: (chart.title, Markup(inline_svg(chart))) for name, chart in charts.items()},
        charts_in=lambda section: [name for name, chart in charts.items() if chart.section == section],
        limit=limit,
        place=place,
        grid=grid,
        ran=ran,
        sentences=sentences,
        times=tables.times,
        wording=wording,
    )
