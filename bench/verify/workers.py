"""Running cases in child processes: side by side, and where a crash or a hang fails only its own case."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import vkiln
from vkiln.bench.core.notations import Deferred
from vkiln.bench.verify.case_runner import Outcome, verify_case
from vkiln.bench.verify.sweep import Entry, Selection
from vkiln.runtime.errors import Error
from vkiln.runtime.workers import Pool, WorkerLostError


class Reply(NamedTuple):
    outcome: Outcome
    worker_is_usable: bool


@dataclass(frozen=True)
class Job:
    selection: Selection
    seed: int
    validate: bool

    @contextmanager
    def service(self) -> Iterator[Callable[[int | Deferred], Reply]]:
        """In a worker: open the device, then verify each case that arrives, or whose index does."""

        def verify(request: int | Deferred) -> Reply:
            try:
                case = entries()[request].case if isinstance(request, int) else request.case()
            except Error as error:
                return Reply(Outcome("error", str(error)), False)
            return Reply(verify_case(case, dev, library, self.seed), dev.engine.context.is_usable)

        with ExitStack() as stack:
            try:
                library = self.selection.opened()
                entries = cache(partial(self.selection.entries, library))
                dev = stack.enter_context(vkiln.Device(validate=self.validate, robust=False))
            except Error as error:
                unusable = Reply(Outcome("error", str(error)), False)
                yield lambda _: unusable
            else:
                yield verify


class CasePool(Pool[int | Deferred, Reply]):
    """Up to `size` workers for `job`, each with `timeout` seconds for a case."""

    def __init__(self, job: Job, size: int, timeout: float) -> None:
        super().__init__(job.service, size, timeout, retires=lambda reply: not reply.worker_is_usable)

    def outcomes(self, entries: Sequence[Entry], indices: Sequence[int]) -> Iterator[tuple[int, Outcome]]:
        """Give each case's outcome as it finishes."""
        if min(len(indices), self.size) > 1:
            os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # or each worker starts a thread a core
        started = {}

        def request(index: int) -> int | Deferred:
            started[index] = time.monotonic()
            given = entries[index].given
            return given if isinstance(given, Deferred) else index

        for index, reply in self.run(indices, request):
            if isinstance(reply, WorkerLostError):
                yield index, Outcome("failed", self._cause(reply), seconds=time.monotonic() - started[index])
            else:
                yield index, reply.outcome

    def _cause(self, lost: WorkerLostError) -> str:
        if lost.timed_out:
            return f"It did not finish within --timeout={self.timeout:g} seconds."
        return f"Its process died with status {lost.status}."
