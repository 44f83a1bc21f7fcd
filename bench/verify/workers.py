"""Running cases in child processes: side by side, and where a crash or a hang fails only its own case."""

import os
import signal
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import get_context
from multiprocessing.connection import Connection, wait

import vkiln
from vkiln.bench.verify.sweep import Selection
from vkiln.bench.verify.trial import Outcome, examine
from vkiln.runtime.errors import Error


@dataclass(frozen=True)
class Job:
    selection: Selection
    seed: int
    validate: bool


def _serve(job: Job, pipe: Connection) -> None:
    """Examine each case whose index arrives, until the pipe closes. Say too if the device still works."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    try:
        library = job.selection.opened()
        entries = job.selection.entries(library)
        with vkiln.Device(validate=job.validate) as dev:
            while True:
                outcome = examine(entries[pipe.recv()].case, dev, library, job.seed)
                pipe.send((outcome, dev.engine.context.is_usable))
    except (EOFError, ConnectionError):
        pass
    except Error as error:
        with suppress(ConnectionError):
            pipe.send((Outcome("error", str(error)), False))


class _Worker:
    def __init__(self, job: Job) -> None:
        context = get_context("spawn")  # A Vulkan driver does not survive a fork.
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(job, theirs), daemon=True)
        self.process.start()
        theirs.close()
        self.index, self.started, self.usable = -1, 0.0, False

    def begin(self, index: int) -> None:
        self.index, self.started, self.usable = index, time.monotonic(), False
        self.pipe.send(index)

    def outcome(self, timeout: float) -> Outcome | None:
        """None while it is still at work."""
        seconds = time.monotonic() - self.started
        try:
            if self.pipe.poll():
                reply: tuple[Outcome, bool] = self.pipe.recv()
                outcome, self.usable = reply
                return outcome
        except (EOFError, ConnectionError):
            self.process.join()
            return Outcome(
                "failed", f"Its process died with status {self.process.exitcode}.", seconds=seconds
            )
        if seconds > timeout:
            self.process.kill()
            return Outcome(
                "failed", f"It did not finish within --timeout={timeout:g} seconds.", seconds=seconds
            )
        return None

    def stop(self, patience: float) -> None:
        self.pipe.close()
        self.process.join(patience)
        self.process.kill()
        self.process.join()


class Workers:
    def __init__(self, job: Job, count: int, timeout: float) -> None:
        self._job, self._count, self._timeout = job, count, timeout
        self._idle: list[_Worker] = []
        self._busy: list[_Worker] = []

    def run(self, indices: Iterable[int]) -> Iterator[tuple[int, Outcome]]:
        """Give each case's outcome as it finishes."""
        waiting = deque(indices)
        if min(len(waiting), self._count) > 1:
            os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Or each worker would spin on every core.
        while waiting or self._busy:
            while waiting and len(self._busy) < self._count:
                self._busy.append(self._idle.pop() if self._idle else _Worker(self._job))
                self._busy[-1].begin(waiting.popleft())
            wait([worker.pipe for worker in self._busy], timeout=1)
            for worker in list(self._busy):
                if outcome := worker.outcome(self._timeout):
                    self._busy.remove(worker)
                    if worker.usable:
                        self._idle.append(worker)
                    else:
                        worker.stop(patience=5)
                    yield worker.index, outcome

    def close(self) -> None:
        for worker in self._busy:
            worker.stop(patience=0)
        for worker in self._idle:
            worker.pipe.close()  # All at once, so that they save their pipeline caches side by side.
        for worker in self._idle:
            worker.stop(patience=10)
