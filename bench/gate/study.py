"""Measures the gate: how often it raises a false alarm, and how often it catches a planted slowdown."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from vkiln.bench.core.options import parse
from vkiln.bench.core.plan import plan
from vkiln.bench.core.results import Run
from vkiln.bench.core.runner import execute, open_session
from vkiln.bench.core.tables import Row
from vkiln.bench.gate import planted
from vkiln.bench.gate.comparison import Change, Comparison, compare
from vkiln.bench.gate.interleave import interleave, version
from vkiln.bench.gate.wording import percent
from vkiln.runtime import paths
from vkiln.runtime.errors import Error


@dataclass(frozen=True)
class Experiment:
    """One comparison of all the kernels. In the new version, `slowed_kernel` does `extra` more work."""

    number: int
    slowed_kernel: str = ""
    extra: float = 0

    def name(self, kernel: str) -> str:
        return f"user case={kernel}-{self.number}"


ExperimentResult = tuple[Experiment, Comparison]


def design(identical: int, slowed: int, extra: float) -> list[Experiment]:
    """The slowed ones lie evenly among the others, and the kernels take turns at being slowed."""
    total = identical + slowed
    slowdowns = {k * total // slowed: planted.KERNELS[k % len(planted.KERNELS)] for k in range(slowed)}
    return [Experiment(n, slowdowns[n], extra) if n in slowdowns else Experiment(n) for n in range(total)]


def interleaved(
    experiments: Sequence[Experiment], software: bool, scratch: Path
) -> Iterator[ExperimentResult]:
    runs = Run(), Run()
    files = _case_files(experiments, software, scratch)
    interleave([version(paths.builtin_library(), [file]) for file in files], runs)
    yield from _judged(experiments, *runs)


def from_files(
    experiments: Sequence[Experiment], software: bool, scratch: Path
) -> Iterator[ExperimentResult]:
    """Two ordinary runs, one after the other. The experiments share their processes, but no samples."""
    runs = Run(), Run()
    for file, run in zip(_case_files(experiments, software, scratch), runs, strict=True):
        options = parse([file, "--library", str(paths.builtin_library())])
        with open_session(options, scratch) as session:
            benchmarks = plan(session)
        execute(benchmarks, options, scratch, run)
    yield from _judged(experiments, *runs)


def _case_files(experiments: Sequence[Experiment], software: bool, scratch: Path) -> Iterator[str]:
    """The old and the new version, which reach the runner as a user's kernels would."""
    for side in "old", "new":
        plants = [
            (each.number, kernel, each.extra if (side, kernel) == ("new", each.slowed_kernel) else 0)
            for each in experiments
            for kernel in planted.KERNELS
        ]
        path = scratch / f"{side}.py"
        source = f"import {planted.__name__} as planted\ncases = planted.cases({plants}, {software})"
        path.write_text(source, "utf-8")
        yield str(path)


def _judged(experiments: Sequence[Experiment], old: Run, new: Run) -> Iterator[ExperimentResult]:
    for untimed in old.untimed + new.untimed:
        raise Error(f"The study needs {untimed.name}, which was {untimed.reason}")
    for each in experiments:
        before, after = ([run.results[each.name(kernel)] for kernel in planted.KERNELS] for run in (old, new))
        yield each, compare(before, after)


@dataclass(frozen=True)
class Findings:
    outcomes: Sequence[ExperimentResult]

    @property
    def alarms(self) -> list[bool]:
        """For each comparison of identical code, whether the gate failed."""
        return [comparison.fails for each, comparison in self.outcomes if not each.slowed_kernel]

    @property
    def slowdowns(self) -> list[Change]:
        return [
            change
            for each, comparison in self.outcomes
            for change in comparison.changes
            if change.name == each.name(each.slowed_kernel)
        ]

    @property
    def caught(self) -> int:
        return sum(change.verdict == "slower" for change in self.slowdowns)

    @property
    def meets_targets(self) -> bool:
        return 20 * sum(self.alarms) <= len(self.alarms) and 10 * self.caught >= 9 * len(self.slowdowns)

    def row(self) -> Row:
        unchanged = [
            change for each, done in self.outcomes if not each.slowed_kernel for change in done.changes
        ]
        errors = [math.expm1(abs(change.estimate.change)) for change in unchanged if change.estimate]
        sizes = sorted(change.estimate.change for change in self.slowdowns if change.estimate)
        return {
            "false alarms": f"{sum(self.alarms)} of {len(self.alarms)}",
            "caught": f"{self.caught} of {len(self.slowdowns)}",
            "slowdown measured": f"{percent(median(sizes))} ({percent(sizes[0])} to {percent(sizes[-1])})",
            "change in identical code": f"{median(errors):.1%} (up to {max(errors):.1%})",
            "called same": f"{sum(change.verdict == 'same' for change in unchanged)} of {len(unchanged)}",
            "targets": "met" if self.meets_targets else "missed",
        }
