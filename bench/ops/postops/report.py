"""What post-ops add to a report."""

from collections import defaultdict
from collections.abc import Sequence

from matplotlib.axes import Axes

from vkiln.bench.core.results import Result, select
from vkiln.bench.core.roofline import axes_as_run
from vkiln.bench.report.analysis import short_label
from vkiln.bench.report.drawing import Chart, plot_lines


def stage_names(chain: str) -> str:
    """`mul:f16:per_oc+relu` becomes `mul+relu`."""
    return "+".join(stage.partition(":")[0] for stage in chain.split("+"))


def chain(results: Sequence[Result]) -> Chart | None:
    lines = defaultdict(list)
    for each in select(results, "postops"):
        if "stages" in each.axes:
            name = short_label(axes_as_run(each), without={"problem", "stages"})
            lines[name].append((int(each.axes["stages"]), each.seconds * 1e6))
    lines_shown = {name: points for name, points in lines.items() if len(points) > 1}

    def draw(axes: Axes) -> None:
        plot_lines(axes, lines_shown, "stages in the chain", "µs")
        axes.set_ylim(bottom=0)

    return Chart("Post-op time against chain length", draw, section="memory") if lines_shown else None


CHARTS = [chain]
AXIS_LABELS = {"post_ops": stage_names}
SERIES_AXES = {"stages"}
