"""Measures the gate: how often it raises a false alarm, and how often it catches a planted slowdown."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from vkiln.bench.core.options import parse
from vkiln.bench.core.plan import plan
from vkiln.bench.core.results import Result, Run
from vkiln.bench.core.runner import execute, open_session
from vkiln.bench.core.tables import Row
from vkiln.bench.gate.comparison import Change, Comparison, compare
from vkiln.bench.gate.live.side import Side
from vkiln.bench.gate.live.turns import Schedule, take_turns
from vkiln.bench.gate.planted import TARGETS
from vkiln.bench.gate.wording import percent
from vkiln.runtime.errors import Error
from vkiln.runtime.system import cores
from vkiln.runtime.workers import Worker

FALSE_ALARM_TARGETS = {"against": 100, "files": 20}  # at most one in this many comparisons


class Experiment(NamedTuple):
    """One comparison of all the targets. In the new version, `slowed` does `extra` more work."""

    number: int
    slowed: str = ""
    extra: float = 0.0


def design(identical: int, slowed: int, extras: Mapping[str, float]) -> list[Experiment]:
    """`slowed` comparisons for each kind of target in `extras`, spread evenly among the identical ones."""
    plants = [
        (TARGETS[kind][turn % len(TARGETS[kind])], extra)
        for turn in range(slowed)
        for kind, extra in extras.items()
    ]
    total = identical + len(plants)
    planted = {k * total // len(plants): plant for k, plant in enumerate(plants)}
    return [Experiment(number, *planted.get(number, ("", 0.0))) for number in range(total)]


def measure(mode: str, experiments: Sequence[Experiment], threshold: float, scratch: Path) -> list[Run]:
    """The old and the new results. The experiments share their processes, but no arrays or samples."""
    runs = [Run(), Run()]
    unchanged = [Experiment(each.number) for each in experiments]
    lines = [["planted", "--plants", json.dumps(version)] for version in (unchanged, experiments)]
    if mode == "against":
        schedule = Schedule(threshold=threshold, family=sum(map(len, TARGETS.values())))
        take_turns([Side("old", lines[0]), Side("new", lines[1])], runs, schedule, scratch)
    else:
        for options, run in zip(map(parse, lines), runs, strict=True):
            with open_session(options, scratch) as session:
                benchmarks = plan(session)
            execute(benchmarks, options, scratch, run)
    for untimed in runs[0].untimed + runs[1].untimed:
        raise Error(f"The study needs {untimed.name}, which was not timed: {untimed.reason}")
    return runs


@contextmanager
def busy_cores() -> Iterator[None]:
    """Keep a process spinning for each core."""
    with ExitStack() as stack:
        for worker in [stack.enter_context(Worker(_spinning)) for _ in range(cores())]:
            worker.send(None)
        yield


@contextmanager
def _spinning() -> Iterator[Any]:
    def spin(_: None) -> None:
        while True:
            pass

    yield spin


def judge(old: Sequence[Result], new: Sequence[Result], threshold: float) -> list[Comparison]:
    """One comparison for each experiment."""
    experiments: dict[object, tuple[list[Result], list[Result]]] = defaultdict(lambda: ([], []))
    for side, results in enumerate([old, new]):
        for result in results:
            experiments[result.axes["comparison"]][side].append(result)
    return [compare(before, after, threshold) for before, after in experiments.values()]


def planted_in(change: Change) -> float:
    return float(change.new.metadata["planted"]) if change.new else 0


@dataclass(frozen=True)
class Findings:
    mode: str
    comparisons: Sequence[Comparison]

    def rows(self) -> Iterator[Row]:
        identical = [each for each in self.comparisons if not any(map(planted_in, each.changes))]
        if identical:
            alarms, one_in = sum(each.fails for each in identical), FALSE_ALARM_TARGETS[self.mode]
            too_few = not alarms and len(identical) < one_in
            met = "too few to tell" if too_few else "yes" if one_in * alarms <= len(identical) else "no"
            yield self._row("false alarms", alarms, len(identical), target=f"at most 1 in {one_in}", met=met)
        for kind in TARGETS:
            if unchanged := _of_kind(kind, identical):
                same = sum(change.verdict == "same" for change in unchanged)
                sizes = _sizes(unchanged)
                yield self._row(f"unchanged {kind} called same", same, len(unchanged), measured=sizes)
        for kind in TARGETS:
            if slowed := list(filter(planted_in, _of_kind(kind, self.comparisons))):
                caught = sum(change.verdict == "slower" for change in slowed)
                met = "yes" if 10 * caught >= 9 * len(slowed) else "no"
                goal = {"target": "at least 9 in 10", "met": met} if self.mode == "against" else {}
                what = f"{percent(math.log1p(planted_in(slowed[0])))} in {kind} caught"
                yield self._row(what, caught, len(slowed), measured=_sizes(slowed), **goal)

    def _row(self, what: str, count: int, total: int, **more: str) -> Row:
        blank = {"target": "", "met": "", "measured": ""}
        return {"mode": self.mode, "what": what, "count": f"{count} of {total}", **blank, **more}


def _of_kind(kind: str, comparisons: Sequence[Comparison]) -> list[Change]:
    changes = (change for each in comparisons for change in each.changes)
    return [change for change in changes if change.new and change.new.axes["target"] in TARGETS[kind]]


def _sizes(changes: Sequence[Change]) -> str:
    """The median change, and the range."""
    sizes = sorted(change.estimate.change for change in changes if change.estimate)
    return f"{percent(median(sizes))} ({percent(sizes[0])} to {percent(sizes[-1])})"
