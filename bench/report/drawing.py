"""Turns charts into SVG for the page, and into picture files."""

import io
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from vkiln.bench.gate.wording import printable
from vkiln.bench.report.output import SIGNATURE

INK, FAINT, GRID = "#1f2328", "#59636e", "#e6e9ed"
OURS, THEIRS = "#d9531e", "#98a2ad"
SERIES = [OURS, "#1f6fb2", "#1b9470", "#8a5cc2", "#d19a00", "#c2548a", "#4aa8d8", "#6b7f2a"]
WIDTH = 5.6  # inches
STYLE: dict[str, Any] = {
    **dict.fromkeys(["text.color", "ytick.labelcolor"], INK),
    **dict.fromkeys(["axes.labelcolor", "xtick.labelcolor"], FAINT),
    **dict.fromkeys(["axes.spines.top", "axes.spines.right", "axes.spines.left", "legend.frameon"], False),
    **dict.fromkeys(["xtick.major.size", "ytick.major.size"], 0),
    **dict.fromkeys(["axes.edgecolor", "grid.color"], GRID),
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.prop_cycle": f"cycler(color={SERIES})",
    "font.size": 9,
    "legend.fontsize": 8.5,
    "legend.handletextpad": 0.4,
    "legend.columnspacing": 1,
    "lines.markersize": 4,
    "svg.hashsalt": SIGNATURE,  # the same results give the same file
    "text.parse_math": False,
}
SVG = "http://www.w3.org/2000/svg"
ElementTree.register_namespace("", SVG)
ElementTree.register_namespace("xlink", "http://www.w3.org/1999/xlink")


@dataclass(frozen=True)
class Chart:
    title: str
    draw: Callable[[Axes], None]
    height: float = 3.9
    width: float = WIDTH
    section: str = "operators"  # the id of a section in page.html.j2


def inline_svg(chart: Chart) -> str:
    """The chart's text stays text, and each artist's gid becomes its tooltip."""
    with _style({"svg.fonttype": "none"}):
        figure = Figure((chart.width, chart.height), layout="constrained")
        chart.draw(figure.subplots())
        tips = {}
        for number, artist in enumerate(figure.findobj(lambda artist: bool(artist.get_gid()))):
            tips[f"tip{number}"] = printable(str(artist.get_gid()))
            artist.set_gid(f"tip{number}")
        root = ElementTree.fromstring(_saved(figure, "svg"))
    for group in list(root.iter(f"{{{SVG}}}g")):
        if tip := tips.get(group.attrib.pop("id", "")):  # ids would clash between charts
            ElementTree.SubElement(group, f"{{{SVG}}}title").text = tip
    root[:] = [child for child in root if not child.tag.endswith("metadata")]
    root.attrib = {"viewBox": root.attrib["viewBox"], "role": "img", "aria-label": chart.title}
    return ElementTree.tostring(root, "unicode")


def picture(charts: Sequence[Chart], caption: str, kind: str) -> bytes:
    """The charts side by side, as an "svg" or "png" file."""
    with _style({}):
        widths = [chart.width for chart in charts]
        figure = Figure((sum(widths), max(chart.height for chart in charts) + 0.6), layout="constrained")
        panels = figure.subfigures(1, len(charts), squeeze=False, width_ratios=widths)[0]
        for chart, panel in zip(charts, panels, strict=True):
            panel.suptitle(chart.title, x=0.02, ha="left", size=11, weight="bold")
            chart.draw(panel.subplots())
        figure.supxlabel(label(caption, 120), x=0.01, ha="left", size=8.5, color=FAINT)
        return _saved(figure, kind)


def label(text: str, most: int = 56) -> str:
    """Text from a results file, fit for a chart. Legends would hide a label that starts with `_`."""
    text = re.sub(r"^_", " _", printable(text))
    return text if len(text) <= most else f"{text[: most - 1]}…"


def plot_lines(axes: Axes, lines: Mapping[str, Sequence[tuple[float, float]]], across: str, up: str) -> None:
    for name, points in lines.items():
        axes.plot(*zip(*sorted(points), strict=True), marker="o", label=label(name))
    axes.set(xlabel=across, ylabel=up)
    axes.legend()


def logarithmic(axes: Axes, name: str, unit: str = "", steps: Sequence[float] = (1,)) -> None:
    """Put the axis "x" or "y" on a log scale, with plain numbers at these multiples of each power of ten."""
    axes.set(**{f"{name}scale": "log"})
    axis = axes.xaxis if name == "x" else axes.yaxis
    axis.set_major_locator(LogLocator(subs=steps))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}{unit}"))


@contextmanager
def _style(more: dict[str, str]) -> Iterator[None]:
    with matplotlib.style.context(STYLE | more, after_reset=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a browser has other fonts
        yield


def _saved(figure: Figure, kind: str) -> bytes:
    data = io.BytesIO()
    metadata = {"Creator": SIGNATURE, "Date": None} if kind == "svg" else {"Software": SIGNATURE}
    figure.savefig(data, format=kind, dpi=160, metadata=metadata)
    return data.getvalue()
