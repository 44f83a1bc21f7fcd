"""Runs a plan in one fresh process after another, and gathers what they measure.

The parent only listens, so neither Ctrl-C nor a crash in a driver or a peer loses a finished result.
"""

import multiprocessing
import signal
from argparse import Namespace
from collections import deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path

from vkiln.bench.core.benchmark import Benchmark, Session
from vkiln.bench.core.measure import THREADS, Meter, Untimed
from vkiln.bench.core.plan import plan
from vkiln.bench.core.progress import progress
from vkiln.bench.core.results import Result
from vkiln.runtime.device import Device
from vkiln.runtime.errors import Error

MOST_CRASHES_IN_A_ROW = 5


@dataclass
class Run:
    """What has been measured so far."""

    results: dict[str, Result] = field(default_factory=dict)
    untimed: list[Untimed] = field(default_factory=list)

    def add(self, outcome: Result | Untimed) -> None:
        if isinstance(outcome, Untimed):
            self.results.pop(outcome.name, None)
            self.untimed.append(outcome)
        elif outcome.name in self.results:
            self.results[outcome.name].pyperf.add_runs(outcome.pyperf)
        else:
            self.results[outcome.name] = outcome


@contextmanager
def open_session(options: Namespace, scratch: Path) -> Iterator[Session]:
    with Device() as dev:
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
) -> Generator[Result | Untimed, None, None]:
    """One outcome for each benchmark, from a new process; and from another if that one crashes."""
    context = multiprocessing.get_context("spawn")
    pending, threads, crashes = deque(benchmarks), THREADS, 0
    while pending and crashes < MOST_CRASHES_IN_A_ROW:
        receiver, sender = context.Pipe(duplex=False)
        names = [each.name for each in pending]
        worker = context.Process(target=_work, args=(sender, names, threads, options, scratch, earlier))
        try:
            _start_shielded(worker)
            sender.close()
            while message := receiver.recv():
                if isinstance(message, Error):
                    raise message
                pending.popleft()
                crashes = 0
                yield message
        except EOFError:
            worker.join()
            crashes += 1
            if threads > 1:
                threads = 1  # any of those prepared together may be to blame: take them one at a time
            elif pending:
                lost = pending.popleft()
                reason = f"failed: the measuring process ended with status {worker.exitcode}"
                yield Untimed(lost.name, reason, exit_status=0 if lost.peer else 1)
        finally:
            if worker.is_alive():
                worker.kill()  # also once it is done: some peers crash while they unload
                worker.join()
            receiver.close()
    for each in pending:
        yield Untimed(each.name, f"not tried: the measuring process crashed {crashes} times in a row", 1)


def _start_shielded(worker: BaseProcess) -> None:
    """Ctrl-C reaches the worker too, which would print a traceback if it were still importing."""
    resource_tracker.ensure_running()  # it would lift the mask
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        worker.start()
    finally:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])


def _work(
    sender: Connection,
    names: list[str],
    threads: int,
    options: Namespace,
    scratch: Path,
    earlier: Mapping[str, Result],
) -> None:
    signal.signal(signal.SIGINT, lambda *_: None)  # the parent decides; children still get the default
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    try:
        with open_session(options, scratch) as session:
            planned = {each.name: each for each in plan(session)}
            if changed := [name for name in names if name not in planned]:
                raise Error(f"{changed[0]} is no longer there. Was its file changed during the run?")
            pending = deque(planned.pop(name) for name in names)
            del planned
            for outcome in Meter(session, earlier).measure(pending, threads):
                sender.send(outcome)
    except Error as error:
        sender.send(Error(str(error)))
    sender.send(None)
