"""Spreading compiles over worker processes, and replacing a worker that dies."""

import signal
import subprocess
import sys
import zlib
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from multiprocessing.connection import Pipe, wait
from typing import Generic, TypeVar

from vkiln.build_tools.errors import CompileError
from vkiln.build_tools.recipe import Defines, Recipe
from vkiln.build_tools.worker import Success, timed_out
from vkiln.runtime.errors import Error

Job = TypeVar("Job")
Request = tuple[Recipe, Defines]

# Not multiprocessing: it would either fork SCons's threads or run the user's main script again.
START = """
import signal, sys
signal.signal(signal.SIGINT, signal.SIG_DFL)
sys.path[:] = sys.argv[3:]
from vkiln.build_tools.worker import serve
serve(int(sys.argv[1]), float(sys.argv[2]))
"""


class Worker(Generic[Job]):
    job: Job

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self.connection, theirs = Pipe()
        with theirs:
            command = [sys.executable, "-P", "-c", START, str(theirs.fileno()), str(timeout), *sys.path]
            self.process = subprocess.Popen(command, pass_fds=[theirs.fileno()], stdin=subprocess.DEVNULL)

    def fileno(self) -> int:
        return self.connection.fileno()

    def begin(self, job: Job, request: Request) -> None:
        self.job = job
        with suppress(OSError):  # if it has died, `result` says how
            self.connection.send(request)

    def result(self) -> Success | Error:
        with suppress(EOFError, OSError):
            outcome: Success | Error = self.connection.recv()
            return outcome
        status = self.process.wait()
        if status == -signal.SIGINT:
            raise KeyboardInterrupt
        if status == -signal.SIGALRM:
            return timed_out(self._timeout)
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return CompileError(f"error: the compiler crashed ({cause}).")

    def stop(self) -> None:
        self.connection.close()
        self.process.terminate()  # lets it end its clspv
        try:
            self.process.wait(2)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()


def compile_all(
    jobs: Iterable[Job], request: Callable[[Job], Request], processes: int, timeout: float
) -> Generator[tuple[Job, Success | Error], None, None]:
    """Yield each job with its outcome, in the order they finish."""
    waiting = iter(jobs)
    workers: list[Worker[Job]] = []

    def begin_next(worker: Worker[Job] | None) -> None:
        job = next(waiting, None)
        if worker and (job is None or worker.process.returncode is not None):
            workers.remove(worker)
            worker.stop()
            worker = None
        if job is not None:
            if worker is None:
                workers.append(worker := Worker(timeout))
            worker.begin(job, request(job))

    try:
        for _ in range(processes):
            begin_next(None)
        while workers:
            ready = wait([worker.fileno() for worker in workers])
            for worker in [worker for worker in workers if worker.fileno() in ready]:
                finished = worker.job, worker.result()
                begin_next(worker)
                yield finished
    finally:
        for worker in workers:
            worker.stop()


def compile_in_worker(recipe: Recipe, defines: Defines, timeout: float) -> tuple[bytes, str]:
    """Return one module and its warnings."""
    [(_, outcome)] = compile_all([(recipe, defines)], lambda request: request, 1, timeout)
    if isinstance(outcome, Error):
        raise outcome
    return zlib.decompress(outcome.module.compressed), outcome.warnings
