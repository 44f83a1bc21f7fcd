"""The tuner's page, with a plot of time against each parameter. It has no scripts, and loads nothing."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import ChoiceLoader, FileSystemLoader
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from vkiln.bench import report
from vkiln.bench.gate.wording import duration
from vkiln.bench.report.content import grid
from vkiln.bench.report.drawing import INK, OURS, SERIES, THEIRS, Chart, inline_svg, label, logarithmic
from vkiln.bench.report.output import SIGNATURE
from vkiln.bench.report.page import TEMPLATES
from vkiln.bench.tune import summary
from vkiln.bench.tune.measurement import Tuned
from vkiln.bench.tune.space import is_ordinal

MOST_DOTS, MOST_TICKS = 500, 12  # in one plot


def page(searches: Sequence[Tuned]) -> str:
    folders = Path(__file__).parent, Path(report.__file__).parent
    templates = TEMPLATES.overlay(loader=ChoiceLoader([FileSystemLoader(each) for each in folders]))
    return templates.get_template("tuning.html.j2").render(
        searches=searches, signature=SIGNATURE, summary=summary, grid=grid, plots=_plots
    )


def _plots(tuned: Tuned) -> dict[str, Markup]:
    names = summary.varied(tuned) if summary.search_times(tuned) else []
    return {name: Markup(inline_svg(chart(tuned, name))) for name in names}


def chart(tuned: Tuned, name: str) -> Chart:
    """A column of dots for each value that was timed."""
    order, seconds = zip(*summary.search_times(tuned), strict=True)
    words = [summary.word(each.config[name]) for each in order]
    values: Sequence[Any] = tuned.space[name]
    timed = set(words)
    listed = dict.fromkeys(map(summary.word, sorted(values) if is_ordinal(values) else values))
    columns = {word: place for place, word in enumerate(word for word in listed if word in timed)}
    across = np.array([columns[word] for word in words])
    times = np.array(seconds)

    def draw(axes: Axes) -> None:
        shown = np.linspace(0, len(order) - 1, min(len(order), MOST_DOTS)).astype(int)
        jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(shown))
        axes.plot(across[shown] + jitter, times[shown], ".", color=THEIRS, alpha=0.6)
        best = np.full(len(columns), np.inf)
        np.minimum.at(best, across, times)
        axes.plot(best, "-" if is_ordinal(values) else "_", color=SERIES[1], markersize=14)
        for marked, style, colour in (tuned.default, "D", INK), (tuned.winner, "o", OURS):
            if marked and marked in order:
                place, tip = order.index(marked), summary.spelled(marked.config)
                axes.plot(across[place], times[place], style, color=colour, gid=tip)
        if (spread := times.max() / times.min()) > 5:
            logarithmic(axes, "y", steps=(1, 2, 5) if spread < 300 else (1,))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda time, _: duration(time) if time > 0 else "0"))
        ticks = list(columns)[:: -(-len(columns) // MOST_TICKS)]
        axes.set_xticks([columns[word] for word in ticks], [label(word, 24) for word in ticks])
        axes.tick_params("x", labelrotation=90 if sum(map(len, ticks)) > 30 else 0)
        axes.set_xlim(-0.5, len(columns) - 0.5)

    return Chart(f"Time against {label(name)}", draw, height=2.7, width=3.8)
