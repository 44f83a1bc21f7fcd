"""Results as tables of text."""

import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from tabulate import tabulate

from vkiln.bench.core import discovery
from vkiln.bench.core.results import Result, peers_of, select
from vkiln.bench.core.roofline import (
    CeilingShare,
    axes_as_run,
    ceiling_shares,
    fits_in_cache,
    name_as_run,
    share_of_ceiling,
    usable_ceiling,
)

Row = Mapping[str, str | int]


@dataclass(frozen=True)
class Table:
    """Each row maps headings to cells, and may leave some out."""

    title: str
    rows: Sequence[Row]
    note: str = ""
    rest: str = ""  # how the last rows differ from the first, for a summary that leaves them out

    def text(self, style: str = "simple") -> str:
        filled = {heading for row in self.rows for heading, cell in row.items() if cell != ""}
        headings = list(dict.fromkeys(heading for row in self.rows for heading in row if heading in filled))
        cells = [[row.get(heading, "") for heading in headings] for row in self.rows]
        align = [
            "left" if any(str(cell)[:1].isalpha() for cell in column) else "right"
            for column in zip(*cells, strict=True)
        ]
        return tabulate(cells, headings, style, disable_numparse=True, colalign=align)


def all_tables(results: Sequence[Result]) -> Iterator[Table]:
    """The tables of every suite that has results, and last the figures in them that cannot be right."""
    for name in dict.fromkeys(result.suite for result in results):
        module = discovery.module("suite", name) if name in discovery.files("suite") else None
        view = getattr(module, "tables", None)
        tables = view(results) if view else [kernel_table(name, select(results, name), results)]
        yield from (table for table in tables if table.rows)
    if (bad := bad_measurements(ceiling_shares(results))).rows:
        yield bad


def bad_measurements(kernels: Iterable[CeilingShare]) -> Table:
    rows = [
        {"of ceiling": each.percent, "ceiling": each.ceiling, "benchmark": name_as_run(each.result)}
        for each in sorted(kernels, key=lambda each: -each.share)
        if each.is_impossible
    ]
    note = (
        "No kernel can pass its ceiling.\n"
        "Either the ceiling was measured on a busy machine, or the count of FLOP or bytes is too high."
    )
    return Table("Bad measurements", rows, note, "none further over its ceiling")


def kernel_table(title: str, shown: Sequence[Result], results: Sequence[Result]) -> Table:
    """A row for each of `shown`, beside its ceiling and its peers. Axes that all share go into the title."""
    axes = [axes_as_run(each) for each in shown]
    shared = {
        axis: value
        for first in axes[:1]
        for axis, value in first.items()
        if all(other.get(axis) == value for other in axes)
    }
    if len(shown) == 1:
        shared.pop(next(iter(shared), ""), None)
    rows = [
        {
            **{axis: value for axis, value in axes_as_run(each).items() if axis not in shared},
            **_figures(each, results),
        }
        for each in shown
    ]
    peers = [peer for each in shown for peer in peers_of(each, results).values()]
    title = " ".join([title, *(f"{axis}={value}" for axis, value in shared.items())])
    return Table(title, rows, method([*shown, *peers]))


def _figures(result: Result, results: Sequence[Result]) -> Row:
    row = {"µs": micros(result.seconds), "±": spread(result)}
    if result.metadata.get("clock") == "device":
        row["host µs"] = micros(result.metadata["host_seconds"])
    if result.flops:
        row["TFLOP/s"] = figure(result.flops / result.seconds / 1e12)
    elif result.bytes:
        row["GB/s"] = figure(result.bytes / result.seconds / 1e9)
    if bound := share_of_ceiling(result, results):
        row["of ceiling"] = f"{bound.percent} {bound.ceiling}{' (bad measurement)' * bound.is_impossible}"
    elif usable_ceiling(result) == "copy" and fits_in_cache(result, results):
        row["of ceiling"] = "(in cache)"
    for name, peer in peers_of(result, results).items():
        row[f"{name} µs"] = micros(peer.seconds)
        row[f"vs {name}"] = times(peer.seconds / result.seconds)
    if result.tuned:
        row["tuned"] = ", ".join(result.tuned.values()) if len(result.tuned) == 1 else "yes"
    return row


def method(results: Sequence[Result]) -> str:
    """The clock, the state of the cache and the precision of each library among `results`."""
    forms = {"peer_version": "{}", "precision": "{}", "clock": "{} clock", "cache": "cache {}"}

    def line(result: Result) -> str:
        facts = (form.format(result.metadata[key]) for key, form in forms.items() if key in result.metadata)
        return f"{result.peer or 'vkiln'}: {'; '.join(facts)}"

    return "\n".join(dict.fromkeys(map(line, results)))


def mean_row(label: str, ratios: Sequence[float]) -> Row:
    """Sum up speed ratios, each above 1 where the first thing named in `label` is faster."""
    return {
        "speed of": label,
        "problems": len(ratios),
        "geometric mean": times(statistics.geometric_mean(ratios)),
        "lowest": times(min(ratios)),
    }


def speed_up(result: Result, baselines: Iterable[Result]) -> str:
    """How many times faster `result` is than the best of `baselines`; blank if filters left none."""
    best = min((each.seconds for each in baselines), default=None)
    return times(best / result.seconds) if best else ""


def spread(result: Result) -> str:
    return f"{result.spread:.0%}" if result.pyperf.get_nvalue() > 1 else ""


def figure(value: float) -> str:
    """At least three significant digits, and no exponent."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}" if value >= 1e-4 else f"{value:.7f}"


def micros(seconds: float) -> str:
    return figure(seconds * 1e6)


def times(ratio: float) -> str:
    return f"{ratio:.2f}×"
