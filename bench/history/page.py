"""The history's page: a small plot for each benchmark. It has no scripts, and loads nothing."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jinja2 import ChoiceLoader, FileSystemLoader

from vkiln.bench import report
from vkiln.bench.gate import wording
from vkiln.bench.history import summary
from vkiln.bench.history.timeline import Series, Timeline
from vkiln.bench.report.content import grid
from vkiln.bench.report.output import SIGNATURE
from vkiln.bench.report.page import TEMPLATES

LEFT, RIGHT, TOP, BOTTOM = 56, 352, 8, 88  # of the plotting area, in the SVG's units
SMALLEST_RANGE = math.log(1.1)  # so that a steady benchmark looks flat
MOST_DOTS = 60


class Plot:
    """Commits run across, at equal distances. Time runs upwards, on a logarithmic scale."""

    def __init__(self, series: Series, commits: int) -> None:
        self.series, self.pitch = series, (RIGHT - LEFT) / commits
        low, high = float(series.times.min()), float(series.times.max())
        margin = max(SMALLEST_RANGE - (high - low), 0) / 2
        self.low, self.high = low - margin, high + margin

    def x(self, place: float) -> float:
        return round(LEFT + (place + 0.5) * self.pitch, 1)

    def y(self, time: float) -> float:
        return round(BOTTOM - (time - self.low) / (self.high - self.low) * (BOTTOM - TOP), 1)

    def points(self, clean: bool) -> list[tuple[float, float]]:
        """Where several commits share a column, only its fastest and its slowest are kept."""
        chosen = self.series.is_clean == clean
        places, times = self.series.places[chosen], self.series.times[chosen]
        if self.pitch < 1 and len(places):
            starts = np.flatnonzero(np.diff(places * self.pitch // 2, prepend=-1))
            ends = np.minimum.reduceat(times, starts), np.maximum.reduceat(times, starts)
            places, times = places[starts].repeat(2), np.stack(ends, axis=1).ravel()
        return list(zip(map(self.x, places.tolist()), map(self.y, times.tolist()), strict=True))

    def line(self) -> str:
        return " ".join(f"{x},{y}" for x, y in self.points(clean=True))


def page(timelines: Sequence[Timeline]) -> str:
    folders = Path(__file__).parent, Path(report.__file__).parent
    templates = TEMPLATES.overlay(loader=ChoiceLoader([FileSystemLoader(each) for each in folders]))
    return templates.get_template("history.html.j2").render(
        timelines=timelines,
        signature=SIGNATURE,
        summary=summary,
        grid=grid,
        percent=wording.percent,
        duration=lambda time: wording.duration(math.exp(time)),
        Plot=Plot,
        area={"left": LEFT, "right": RIGHT, "top": TOP, "bottom": BOTTOM},
        most_dots=MOST_DOTS,
    )
