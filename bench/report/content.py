"""What a report says, whatever its form."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from vkiln.bench.core import discovery
from vkiln.bench.core.results import Result, select
from vkiln.bench.core.tables import Row, Table, all_tables, figure, mean_row, micros, spread, times
from vkiln.bench.gate import wording
from vkiln.bench.gate.comparison import Comparison
from vkiln.bench.report import analysis

SOFTWARE = "This is a software device: it runs on the CPU, and its times say nothing about a GPU."
FACTS = "driver", "commit", "compilers", "python_version"


class Highlight(NamedTuple):
    value: str
    unit: str
    meaning: str


@dataclass(frozen=True)
class Report:
    """`runs` holds each file's results by its name. Where a benchmark is in several, the last counts."""

    runs: Mapping[str, Sequence[Result]]
    comparison: Comparison | None = None

    @cached_property
    def everything(self) -> list[Result]:
        return list({each.name: each for run in self.runs.values() for each in run}.values())

    @cached_property
    def results(self) -> list[Result]:
        """The results that vkiln measured. Other tools' results lack the axes that the charts need."""
        return _by_vkiln(self.everything)

    @property
    def device(self) -> str:
        return next(iter(self._values("device") or self._values("cpu_model_name")), "an unnamed device")

    @property
    def warning(self) -> str:
        return SOFTWARE if "software" in self._values("device_kind") else ""

    @property
    def facts(self) -> dict[str, str]:
        days = sorted({date[:10] for date in self._values("date")})
        found = {key.replace("_version", ""): ", ".join(self._values(key)) for key in FACTS}
        found["compilers"] = re.sub('[{}"]', "", found["compilers"])  # stored as JSON
        facts = {"measured": ", ".join(days), **found}
        return {key: value for key, value in facts.items() if value not in ("", "unknown")}

    def highlights(self) -> Iterator[Highlight]:
        tiny = select(self.results, "dispatch", steps=0)
        syncs = select(tiny, "dispatch", mode="sync")
        ways = {
            "sync": "a dispatch that is waited for",
            "stream": "a dispatch in a stream",
            "graph": "a dispatch in a graph",
        }
        for name, meaning in ways.items():
            for each in select(tiny, "dispatch", mode=name):
                gains = [
                    f": {sync.seconds / each.seconds:.1f}× as fast" for sync in syncs if sync is not each
                ]
                yield Highlight(micros(each.seconds), "µs", "".join([meaning, *gains]))
        if rated := [each for each in self.ceiling_shares if each.result.flops]:
            best = max(rated, key=lambda each: each.result.flops / each.result.seconds)
            meaning = f"the fastest kernel, at {best.share:.0%} of the {best.ceiling} ceiling"
            rate = best.result.flops / best.result.seconds
            scale, unit = (1e12, "TFLOP/s") if rate >= 1e12 else (1e9, "GFLOP/s")
            yield Highlight(figure(rate / scale), unit, meaning)
        if self.peer_comparisons:
            widest = max(self.peer_comparisons, key=lambda each: len(each.pairs))
            over = f", over {len(widest.pairs)} problems" if len(widest.pairs) > 1 else ""
            yield Highlight(f"{widest.speed:.2f}", "×", f"{widest.peer}'s speed in {widest.job}{over}")
        for addition in discovery.modules("report").values():
            if hasattr(addition, "highlights"):
                yield from addition.highlights(self.results)

    @cached_property
    def ceiling_shares(self) -> list[analysis.CeilingShare]:
        return sorted(
            analysis.ceiling_shares(map(_by_vkiln, self.runs.values())), key=lambda each: -each.share
        )

    @property
    def shares(self) -> dict[str, float]:
        return analysis.shares(self.ceiling_shares)

    @cached_property
    def peer_comparisons(self) -> list[analysis.PeerComparison]:
        return analysis.peer_comparisons(self.results)

    @cached_property
    def variants(self) -> dict[str, dict[str, Result]]:
        return analysis.variants(self.results)

    def dispatch_tables(self) -> list[Table]:
        return [table for table in discovery.module("suite", "dispatch").tables(self.results) if table.rows]

    def roofline_table(self) -> Table:
        rows = [
            {
                "time": wording.amount(each.result),
                "of ceiling": f"{each.share:.0%}",
                "ceiling": each.ceiling,
                "benchmark": each.result.name,
            }
            for each in self.ceiling_shares
        ]
        return Table("Each kernel against its ceiling", rows)

    def variants_table(self) -> Table:
        rows: list[Row] = []
        for job, ways in self.variants.items():
            (best, fastest), *_, (worst, slowest) = ways.items()
            ends = {"fastest": best, "time": wording.amount(fastest), "slowest": worst}
            rows.append({"job": job, **ends, "takes": times(slowest.seconds / fastest.seconds)})
        return Table("Variant against variant", rows)

    def peers_table(self) -> Table:
        rows = []
        for each in self.peer_comparisons:
            about = each.pairs[0][1].metadata
            how = {
                "peer's version": about.get("peer_version", ""),
                "its precision": about.get("precision", ""),
            }
            rows.append({**mean_row(f"{each.job} vs {each.peer}", each.speeds), **how})
        return Table("Speed beside peers", rows, "Above 1×, vkiln is faster.")

    def tables(self, run: Sequence[Result]) -> Iterator[Table]:
        """Every figure of one file, as the run printed it."""
        yield from all_tables(_by_vkiln(run))
        if others := [each for each in run if "vkiln_format" not in each.metadata]:
            rows = [
                {"benchmark": each.name, "median": wording.amount(each), "±": spread(each)} for each in others
            ]
            yield Table("Benchmarks", rows)

    def _values(self, key: str) -> list[str]:
        return list(
            dict.fromkeys(str(each.metadata[key]) for each in self.everything if key in each.metadata)
        )


def _by_vkiln(results: Sequence[Result]) -> list[Result]:
    return [each for each in results if "vkiln_format" in each.metadata]


def grid(table: Table) -> tuple[dict[str, bool], list[list[str]]]:
    """The headings that have any cell, each with whether it holds numbers; and the rows as text."""
    filled = dict.fromkeys(heading for row in table.rows for heading in row)
    columns = {heading: [str(row.get(heading, "")) for row in table.rows] for heading in filled}
    columns = {heading: cells for heading, cells in columns.items() if any(cells)}
    numeric = {
        heading: all(cell[:1] in "+-0123456789" for cell in cells) and heading not in ("benchmark", "problem")
        for heading, cells in columns.items()
    }
    return numeric, [list(row) for row in zip(*columns.values(), strict=True)]
