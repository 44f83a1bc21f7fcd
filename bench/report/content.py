"""What a report says, whatever its form."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from vkiln.bench.core import discovery
from vkiln.bench.core.results import Outcomes, Result, Run, select
from vkiln.bench.core.roofline import CeilingShare, ceiling_shares, implementation, name_as_run
from vkiln.bench.core.tables import (
    Row,
    Table,
    all_tables,
    bad_measurements,
    figure,
    mean_row,
    micros,
    spread,
    times,
)
from vkiln.bench.gate import wording
from vkiln.bench.gate.comparison import Change, Comparison
from vkiln.bench.report import analysis, findings

SOFTWARE = "This is a software device: it runs on the CPU, and its times say nothing about a GPU."
FACTS = "driver", "commit", "compilers", "python_version"


class Highlight(NamedTuple):
    value: str
    unit: str
    meaning: str


@dataclass(frozen=True)
class Report:
    """`runs` holds each file's outcomes by its name. Where a benchmark is in several, the last counts."""

    runs: Mapping[str, Outcomes]
    comparison: Comparison | None = None

    @cached_property
    def merged(self) -> Run:
        return Run.of(each for run in self.runs.values() for each in run)

    @property
    def everything(self) -> list[Result]:
        return list(self.merged.results.values())

    @cached_property
    def results(self) -> list[Result]:
        """The results that vkiln measured. Other tools' results lack the axes that the charts need."""
        return _by_vkiln(self.everything)

    @property
    def device(self) -> str:
        return next(iter(self._values("device") or self._values("cpu_model_name")), "")

    @property
    def title(self) -> str:
        return f"Benchmarks on {self.device}" if self.device else "Benchmarks"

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

    @property
    def headline(self) -> str:
        return findings.headline(self.merged.untimed, self.comparison, len(self.bad_table().rows))

    @property
    def outcome(self) -> str:
        """That of the headline. A bad measurement alone does not make the code bad."""
        fails = self.faults_table().rows or (self.comparison and self.comparison.fails)
        return "failed" if fails else "unsure"

    def faults_table(self) -> Table:
        return findings.faults_table(self.merged.untimed)

    def bad_table(self) -> Table:
        return bad_measurements(self.ceiling_shares)

    def skips_table(self) -> Table:
        return findings.skips_table(self.merged.untimed)

    def slowest_tables(self) -> list[Table]:
        tables = [
            findings.behind_peers_table(self.peer_comparisons),
            findings.below_ceilings_table(self.believable_shares),
        ]
        return [table for table in tables if table.rows]

    def changes(self) -> dict[str, list[Change]]:
        """The comparison in three parts. The table of faults has the wrong results and failures."""
        changes = self.comparison.changes if self.comparison else []
        faults = {each.name for each in self.merged.untimed if each.is_fault}
        return {
            "notable": [each for each in changes if each.is_notable and each.name not in faults],
            "undecided": self.comparison.undecided if self.comparison else [],
            "same": [each for each in changes if each.verdict == "same"],
        }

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
        if rated := [each for each in self.believable_shares if each.result.flops]:
            best = max(rated, key=lambda each: each.result.flops / each.result.seconds)
            meaning = f"the fastest kernel, at {best.percent} of the {best.ceiling} ceiling"
            rate = best.result.flops / best.result.seconds
            scale, unit = (1e12, "TFLOP/s") if rate >= 1e12 else (1e9, "GFLOP/s")
            yield Highlight(figure(rate / scale), unit, meaning)
        if self.peer_comparisons:
            widest = max(self.peer_comparisons, key=lambda each: len(each.pairs))  # the slowest of equals
            over = f", over {len(widest.pairs)} problems" if len(widest.pairs) > 1 else ""
            yield Highlight(f"{widest.speed:.2f}", "×", f"{widest.peer}'s speed in {widest.job}{over}")
        for addition in discovery.modules("report").values():
            if hasattr(addition, "highlights"):
                yield from addition.highlights(self.results)

    @cached_property
    def ceiling_shares(self) -> list[CeilingShare]:
        """Each kernel against the ceilings of its own file: the impossible first, and then the lowest."""
        found = (each for run in self.runs.values() for each in ceiling_shares(_by_vkiln(run)))
        current = (each for each in found if self.merged.results.get(each.result.name) is each.result)
        return sorted(current, key=lambda each: (not each.is_impossible, each.share))

    @property
    def believable_shares(self) -> list[CeilingShare]:
        return [each for each in self.ceiling_shares if not each.is_impossible]

    @property
    def shares(self) -> dict[str, float]:
        return analysis.shares(self.believable_shares)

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
                "of ceiling": each.percent + " (bad)" * each.is_impossible,
                "ceiling": each.ceiling,
                "benchmark": name_as_run(each.result),
            }
            for each in self.ceiling_shares
        ]
        return Table("Each kernel against its ceiling", rows, rest="none further below its ceiling")

    def variants_table(self) -> Table:
        rows: list[Row] = []
        for job, ways in self.variants.items():
            (best, fastest), *_, (worst, slowest) = ways.items()
            ends = {"fastest": best, "time": wording.amount(fastest), "slowest": worst}
            rows.append({"job": job, **ends, "takes": times(slowest.seconds / fastest.seconds)})
        return Table("Variant against variant", rows, rest="none with a wider gap")

    def peers_table(self) -> Table:
        rows = []
        for each in self.peer_comparisons:
            about = each.pairs[0][1].metadata
            how = {
                "peer's version": about.get("peer_version", ""),
                "its precision": about.get("precision", ""),
            }
            rows.append({**mean_row(f"{each.job} vs {each.peer}", each.speeds), **how})
        return Table("Speed beside peers", rows, "Above 1×, vkiln is faster.", "none with a lower mean")

    def tables(self, run: Outcomes) -> Iterator[Table]:
        """Every figure of one file, as the run printed it."""
        yield from all_tables(_by_vkiln(run))
        if others := [each for each in Run.of(run).results.values() if "vkiln_format" not in each.metadata]:
            rows = [
                {"benchmark": each.name, "median": wording.amount(each), "±": spread(each)} for each in others
            ]
            yield Table("Benchmarks", rows)

    def _values(self, key: str) -> list[str]:
        return list(
            dict.fromkeys(str(each.metadata[key]) for each in self.everything if key in each.metadata)
        )


def _by_vkiln(outcomes: Outcomes) -> list[Result]:
    return [each for each in outcomes if isinstance(each, Result) and "vkiln_format" in each.metadata]


def sentences(comparison: Comparison) -> list[str]:
    """All that the terminal says of a comparison, the outcome first."""
    return [*re.split(r"(?<=\.) ", wording.summary(comparison), maxsplit=2), *wording.remarks(comparison)]


def ran(change: Change) -> str:
    """What impl=auto stood for, and on each side if they differ. A change keeps the name that -k matches."""
    sides = (each for each in (change.old, change.new) if each and name_as_run(each) != each.name)
    return ", then ".join(dict.fromkeys(map(implementation, sides)))


def grid(table: Table) -> tuple[dict[str, bool], list[list[str]]]:
    """The headings that have any cell, each with whether it holds numbers; and the rows as text."""
    filled = dict.fromkeys(heading for row in table.rows for heading in row)
    columns = {heading: [str(row.get(heading, "")) for row in table.rows] for heading in filled}
    columns = {heading: cells for heading, cells in columns.items() if any(cells)}
    numeric = {
        heading: all(cell[:1] in "+-0123456789" for cell in cells)
        and heading not in ("benchmark", "problem", "why", "reason")
        for heading, cells in columns.items()
    }
    return numeric, [list(row) for row in zip(*columns.values(), strict=True)]
