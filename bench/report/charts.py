"""The charts. Each function gives None where the results hold nothing for it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes

from vkiln.bench.core import discovery
from vkiln.bench.core.results import Result, select
from vkiln.bench.core.roofline import axes_as_run, name_as_run, usable_ceiling
from vkiln.bench.core.tables import figure, micros, times
from vkiln.bench.report.analysis import SIZE_AXES, mode, peer_comparisons, short_label
from vkiln.bench.report.drawing import (
    FAINT,
    INK,
    OURS,
    SERIES,
    THEIRS,
    WIDTH,
    Chart,
    label,
    logarithmic,
    plot_lines,
)

MAX_ROWS = 100


def dispatch(results: Sequence[Result]) -> Chart | None:
    tiny = [each for each in results if each.suite == "dispatch" and each.has(steps=0)]
    tiny.sort(key=lambda each: -each.seconds)

    def name(result: Result) -> str:
        if result.peer:
            return f"{result.peer}, {'batched by hand' if result.has(mode='stream') else mode(result)}"
        return f"vkiln, {'independent graph' if result.has(mode='independent') else mode(result)}"

    def draw(axes: Axes) -> None:
        rows = range(len(tiny))
        colours = [THEIRS if each.peer else OURS for each in tiny]
        bars = axes.barh(rows, [each.seconds * 1e6 for each in tiny], 0.68, color=colours)
        axes.bar_label(bars, [micros(each.seconds) for each in tiny], padding=4)
        _name_rows(axes, [name(each) for each in tiny])
        axes.margins(x=0.12)
        axes.set_xlabel("µs per dispatch, host work included; lower is better")

    return Chart("What one dispatch costs", draw, section="dispatch") if tiny else None


def length(results: Sequence[Result]) -> Chart | None:
    """Speed-up over sync against kernel length, taken as the time per dispatch in the fastest mode."""
    by_steps = defaultdict(list)
    for each in select(results, "dispatch"):
        if not each.has(mode="independent"):
            by_steps[each.axes["steps"]].append(each)
    lines = defaultdict(list)
    for modes in by_steps.values():
        shortest = min(each.seconds for each in modes)
        for sync in select(modes, "dispatch", mode="sync"):
            for each in modes:
                if each is not sync:
                    lines[mode(each)].append((shortest * 1e6, sync.seconds / each.seconds))
    lines_shown = {name: points for name, points in lines.items() if len(points) > 1}

    def draw(axes: Axes) -> None:
        plot_lines(
            axes, lines_shown, "kernel length: µs per dispatch in the fastest mode", "speed-up over sync"
        )
        axes.axhline(1, color=FAINT, linewidth=1)
        logarithmic(axes, "x")
        logarithmic(axes, "y", "×", (1, 1.5, 2, 3, 5, 7))

    return Chart("Where async stops mattering", draw, section="dispatch") if lines_shown else None


def roofline(results: Sequence[Result]) -> Chart | None:
    ceilings = {str(each.axes["kind"]): each for each in select(results, "ceilings")}
    kernels = [
        each
        for each in results
        if each.flops and each.bytes and (usable_ceiling(each) in ceilings or each.peer)
    ]
    kinds = dict.fromkeys(kind for kind in map(usable_ceiling, kernels) if kind in ceilings)
    roofs = {kind: _rate(ceilings[kind]) for kind in kinds if ceilings[kind].flops}
    if not roofs or "copy" not in ceilings:
        return None
    bandwidth = ceilings["copy"].bytes / ceilings["copy"].seconds / 1e12
    reach = [*(each.flops / each.bytes for each in kernels), *(roof / bandwidth for roof in roofs.values())]
    left, right = min(reach) / 2, max(reach) * 2

    def family(result: Result) -> str:
        if result.peer:
            return "peers"
        kind = short_label(axes_as_run(result), without=set(result.axes) - {"dtype", "impl"})
        return f"{result.suite} {kind}".strip()

    def draw(axes: Axes) -> None:
        for kind, roof in roofs.items():
            corners = np.array([left, roof / bandwidth, right])
            axes.plot(corners, np.minimum(corners * bandwidth, roof), color=INK, linewidth=1.3)
            text = f"{label(kind)}: {figure(roof)} TFLOP/s"
            axes.annotate(text, (right, roof), (5, 0), textcoords="offset points", va="center")
        families = dict.fromkeys(family(each) for each in kernels if not each.peer)
        colours = dict(zip(families, cycle(SERIES))) | {"peers": THEIRS}
        marks = {}
        for each in sorted(kernels, key=lambda each: not each.peer):
            place, kind = (each.flops / each.bytes, _rate(each)), family(each)
            tip = f"{name_as_run(each)}: {figure(_rate(each))} TFLOP/s"
            (marks[kind],) = axes.plot(*place, "x" if each.peer else "o", color=colours[kind], ms=5, gid=tip)
        axes.legend(marks.values(), map(label, marks), loc="lower left", bbox_to_anchor=(0, 1), ncols=4)
        logarithmic(axes, "x", steps=(1, 3))
        logarithmic(axes, "y", steps=(1, 3))
        axes.margins(x=0, y=0.1)
        slope = f"the slope is the copy ceiling, {figure(bandwidth * 1e3)} GB/s"
        axes.set(xlabel=f"FLOP per byte; {slope}", ylabel="TFLOP/s")

    return Chart("Kernels under the measured ceilings", draw, 4.2, 1.2 * WIDTH, "roofline")


def peers(results: Sequence[Result]) -> Chart | None:
    found = peer_comparisons(results)
    shown = found[:MAX_ROWS]
    title = "Speed beside peers" + f": the slowest {MAX_ROWS} of {len(found)}" * (len(found) > MAX_ROWS)

    def draw(axes: Axes) -> None:
        for row, comparison in enumerate(shown):
            for (ours, _), speed in zip(comparison.pairs, comparison.speeds, strict=True):
                size = short_label(ours.axes, without=set(ours.axes) - SIZE_AXES)
                axes.plot(speed, row, "o", color=THEIRS, alpha=0.6, gid=f"{size}: {times(speed)}")
            colour = OURS if comparison.speed >= 1 else FAINT
            axes.plot([1, comparison.speed], [row, row], color=colour, linewidth=2)
            axes.plot(comparison.speed, row, "D", color=colour, markersize=6)
            place = axes.get_yaxis_transform()
            axes.text(
                1.02, row, times(comparison.speed), transform=place, va="center", color=colour, weight="bold"
            )
        axes.axvline(1, color=INK, linewidth=1)
        _name_rows(axes, [f"{each.job} vs {each.peer}" for each in shown])
        speeds = [1, *(speed for each in shown for speed in each.speeds)]
        logarithmic(axes, "x", "×", (1, 2, 5) if max(speeds) < 1000 * min(speeds) else (1,))
        axes.set_xlim(min(speeds) / 1.3, max(speeds) * 1.3)
        axes.set_xlabel("vkiln's speed over the peer's; right of 1× is faster")

    return Chart(title, draw, 0.8 + 0.26 * len(shown), 1.7 * WIDTH, "peers") if shown else None


def transfer(results: Sequence[Result]) -> Chart | None:
    lines = defaultdict(list)
    for each in select(results, "transfer"):
        if "direction" in each.axes:
            name = f"{each.axes['direction']}, {each.axes['memory']}"
            lines[name].append((each.bytes / 1024, each.bytes / each.seconds / 1e9))

    def draw(axes: Axes) -> None:
        plot_lines(axes, lines, "KiB in one transfer", "GB/s")
        logarithmic(axes, "x")

    return Chart("Transfer rate against size", draw, section="memory") if lines else None


_OF_OPERATORS = [
    make for each in discovery.modules("report").values() for make in getattr(each, "CHARTS", [])
]
CHARTS: dict[str, Callable[[Sequence[Result]], Chart | None]] = {
    make.__name__: make
    for make in (dispatch, roofline, length, peers, *_OF_OPERATORS, transfer)  # the best first
}


def _rate(result: Result) -> float:
    return result.flops / result.seconds / 1e12


def _name_rows(axes: Axes, names: Sequence[str]) -> None:
    axes.set_yticks(range(len(names)), [label(name) for name in names])
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.grid(visible=False, axis="y")
