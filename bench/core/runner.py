"""Runs a plan in one fresh process after another, and gathers what they measure.

The parent only collects, so neither Ctrl-C nor a crash in a driver or a peer loses a finished result.
"""

from argparse import Namespace
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from vkiln.bench.core.benchmark import Benchmark, Session
from vkiln.bench.core.measure import THREADS, Measurer
from vkiln.bench.core.plan import plan
from vkiln.bench.core.progress import progress
from vkiln.bench.core.results import Result, Run, Untimed
from vkiln.runtime.device import Device
from vkiln.runtime.errors import Error
from vkiln.runtime.workers import Service, Worker, WorkerLostError

MAX_CRASHES_IN_A_ROW = 5

Outcomes = Generator[Result | Untimed, None, None]


@contextmanager
def open_session(options: Namespace, scratch: Path) -> Iterator[Session]:
    with Device(robust=options.robust) as dev:
        yield Session(dev, options, scratch)


def execute(benchmarks: Sequence[Benchmark], options: Namespace, scratch: Path, run: Run) -> None:
    """Add each outcome to `run` as it arrives."""
    for process in range(1, options.processes + 1):
        outcomes = _outcomes(benchmarks, options, scratch, dict(run.results))
        title = f"Process {process} of {options.processes}"
        with closing(outcomes), progress(title, [each.name for each in benchmarks]) as advance:
            for outcome in outcomes:
                run.add(outcome)
                advance()
        if not (benchmarks := [each for each in benchmarks if each.name in run.results]):
            return


def _outcomes(
    benchmarks: Sequence[Benchmark], options: Namespace, scratch: Path, earlier: Mapping[str, Result]
) -> Outcomes:
    """One outcome for each benchmark, from a new process; and from another if that one crashes."""
    pending, threads, crashes = deque(benchmarks), THREADS, 0
    while pending and crashes < MAX_CRASHES_IN_A_ROW:
        measure = partial(_measure, [each.name for each in pending], threads, options, scratch, earlier)
        service: Service[None, Any] = partial(_one_per_request, measure)
        try:
            with Worker(service) as worker:
                while outcome := worker.ask(None):
                    pending.popleft()
                    crashes = 0
                    yield outcome
        except WorkerLostError as crash:
            crashes += 1
            if threads > 1:
                threads = 1  # retry one at a time, to find which of a parallel group crashed
            elif pending:
                lost = pending.popleft()
                reason = f"the measuring process ended with status {crash.status}"
                yield Untimed(lost.name, "failed", reason, exit_status=0 if lost.peer else 1)
    for each in pending:
        yield Untimed(
            each.name, "failed", f"not tried, as the measuring process crashed {crashes} times in a row", 1
        )


@contextmanager
def _one_per_request(measure: Callable[[], Outcomes]) -> Iterator[Any]:
    """The worker's service. It answers each request with the next outcome, and with None after the last."""
    with closing(measure()) as outcomes:
        yield lambda _: next(outcomes, None)


def _measure(
    names: list[str], threads: int, options: Namespace, scratch: Path, earlier: Mapping[str, Result]
) -> Outcomes:
    try:
        with open_session(options, scratch) as session:
            planned = {each.name: each for each in plan(session)}
            if changed := [name for name in names if name not in planned]:
                raise Error(f"{changed[0]} is no longer there. Was its file changed during the run?")
            pending = deque(planned.pop(name) for name in names)
            del planned
            yield from Measurer(session, earlier).measure(pending, threads)
    except Error as error:
        raise Error(str(error)) from None  # a plain Error: the run failed, not one benchmark
