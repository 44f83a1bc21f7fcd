"""Running cases in child processes: side by side, and where a crash or a hang fails only its own case."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import vkiln
from vkiln.bench.verify.case_runner import Outcome, verify_case
from vkiln.bench.verify.sweep import Selection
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
    def service(self) -> Iterator[Callable[[int], Reply]]:
        """In a worker: open the device, then verify each case whose index arrives."""
        with ExitStack() as stack:
            try:
                library = self.selection.opened()
                entries = self.selection.entries(library)
                dev = stack.enter_context(vkiln.Device(validate=self.validate, robust=False))
            except Error as error:
                unusable = Reply(Outcome("error", str(error)), False)
                yield lambda _: unusable
            else:
                yield lambda index: Reply(
                    verify_case(entries[index].case, dev, library, self.seed), dev.engine.context.is_usable
                )


class CasePool(Pool[int, Reply]):
    """Up to `size` workers for `job`, each with `timeout` seconds for a case."""

    def __init__(self, job: Job, size: int, timeout: float) -> None:
        super().__init__(job.service, size, timeout, retires=lambda reply: not reply.worker_is_usable)

    def outcomes(self, indices: Sequence[int]) -> Iterator[tuple[int, Outcome]]:
        """Give each case's outcome as it finishes."""
        if min(len(indices), self.size) > 1:
            os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # or each worker starts a thread a core
        started = {}

        def request(index: int) -> int:
            started[index] = time.monotonic()
            return index

        for index, reply in self.run(indices, request):
            if isinstance(reply, WorkerLostError):
                yield index, Outcome("failed", self._cause(reply), seconds=time.monotonic() - started[index])
            else:
                yield index, reply.outcome

    def _cause(self, lost: WorkerLostError) -> str:
        if lost.timed_out:
            return f"It did not finish within --timeout={self.timeout:g} seconds."
        return f"Its process died with status {lost.status}."
