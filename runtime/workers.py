"""Worker processes, so that a crash or a hang in a compiler or a driver costs one job and not the run.

A worker is given a *service*: a picklable function whose result is a context manager. The worker enters
it, and answers each request with the function that it yields. An `Error` there is raised in the parent.

multiprocessing's pools, and those built on them, do not serve here. Forking is unsafe beside SCons's threads
or a Vulkan driver, spawning runs the user's main script again, and one crash fails every job in flight.
"""

import math
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterable
from contextlib import AbstractContextManager, ExitStack, suppress
from functools import partial
from multiprocessing.connection import Pipe, wait
from typing import Any, Generic, Self, TypeVar

from vkiln.runtime import system
from vkiln.runtime.errors import Error

Job = TypeVar("Job")
Request = TypeVar("Request")
Reply = TypeVar("Reply")
Service = Callable[[], AbstractContextManager[Callable[[Request], Reply]]]

PATIENCE = 10.0  # seconds for an idle worker to leave its service, which may save a pipeline cache
LONGEST_WAIT = 60.0  # an endless wait is made of these
START = "import sys; sys.path[:] = sys.argv[2:]; import vkiln.runtime.workers as w; w.serve(int(sys.argv[1]))"


class WorkerLostError(Exception):
    """A worker crashed, or was killed for taking too long. Its text is the cause of death."""

    def __init__(self, status: int, timed_out: bool) -> None:
        super().__init__(system.cause_of_death(status))
        self.status, self.timed_out = status, timed_out


class Worker(Generic[Request, Reply]):
    """One process, which answers one request at a time. `timeout` is in seconds, for each request.

    The service is entered as part of the first request, or with `eager` at once and with no time limit.
    """

    def __init__(
        self, service: Service[Request, Reply], timeout: float = math.inf, eager: bool = False
    ) -> None:
        self.channel, theirs = Pipe()
        self.timeout, self.deadline = timeout, math.inf
        self._started = self._busy = False
        with theirs:
            command = [sys.executable, "-P", "-c", START, str(theirs.fileno()), *sys.path]
            self._process = system.start_process_group(command, theirs)
        with suppress(OSError):
            self.channel.send((service, eager))  # now, so that workers start up side by side

    def ask(self, request: Request) -> Reply:
        """Send a request and wait for its reply."""
        self.send(request)
        return self.receive()

    def send(self, request: Request) -> None:
        self._busy = True
        with suppress(EOFError, OSError):  # if it has died, `receive` says how
            if not self._started:
                self._started = self.channel.recv()  # the time to import is not counted against the request
            self.deadline = time.monotonic() + self.timeout
            self.channel.send(request)

    def receive(self) -> Reply:
        """Wait for the reply to the last request. Raises WorkerLostError if none will come."""
        in_time = bool(_ready([self]))
        try:
            if not in_time:
                raise TimeoutError
            error, reply = self.channel.recv()
        except (EOFError, OSError):
            self._busy = not in_time  # one that is dying is left to do so, for its true exit status
            self.close()
            raise WorkerLostError(self._process.returncode, timed_out=not in_time) from None
        self._busy = False
        if error:
            raise error
        return reply  # type: ignore[no-any-return]

    def close(self, patience: float = PATIENCE) -> None:
        """End the process and its children. An idle worker first has `patience` seconds to tidy up."""
        self.channel.close()
        if self._process.returncode is not None:
            return
        try:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(0 if self._busy else patience)
        finally:
            system.kill_process_group(self._process.pid)
            self._process.kill()
            self._process.communicate()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Pool(Generic[Request, Reply]):
    """Up to `size` workers. One is replaced when it is lost, or when `retires` is true of its reply."""

    def __init__(
        self,
        service: Service[Request, Reply],
        size: int,
        timeout: float = math.inf,
        retires: Callable[[Reply], bool] = lambda _: False,
        eager: bool = False,
    ) -> None:
        self.size, self.timeout, self._retires = size, timeout, retires
        self._new_worker = partial(Worker, service, eager=eager)
        self._workers: list[Worker[Request, Reply]] = []

    def run(
        self, jobs: Iterable[Job], request: Callable[[Job], Request]
    ) -> Generator[tuple[Job, Reply | WorkerLostError], None, None]:
        """Yield each job with its reply, in the order in which they finish."""
        return ((job, reply) for job, _, reply in self.assign(jobs, request))

    def assign(
        self, jobs: Iterable[Job], request: Callable[[Job], Request]
    ) -> Generator[tuple[Job, Worker[Request, Reply], Reply | WorkerLostError], None, None]:
        """As `run`, but also yield the worker that had the job, which may hold something for `ask`."""
        waiting = list(jobs)[::-1]
        busy: dict[Worker[Request, Reply], Job] = {}

        def hand_out() -> None:
            while len(self._workers) < min(self.size, len(busy) + len(waiting)):
                self._workers.append(self._new_worker())
            for worker in [each for each in self._workers if each not in busy][: len(waiting)]:
                busy[worker], worker.timeout = waiting.pop(), self.timeout
                worker.send(request(busy[worker]))

        hand_out()
        while busy:
            ready = _ready(busy) or [min(busy, key=lambda worker: worker.deadline)]
            finished = [(busy.pop(worker), worker, self._collect(worker)) for worker in ready]
            hand_out()  # first, so that the workers are not idle while the caller deals with the replies
            yield from finished

    def ask(
        self, request: Request, preferred: Worker[Request, Reply] | None = None
    ) -> Reply | WorkerLostError:
        """Put one request to `preferred`, or to the oldest worker if that one is gone. None may be busy."""
        self._workers = self._workers or [self._new_worker()]
        worker = preferred if preferred and preferred in self._workers else self._workers[0]
        worker.timeout = self.timeout
        worker.send(request)
        return self._collect(worker)

    def ask_afresh(self, request: Request) -> Reply | WorkerLostError:
        """Put one request to a new worker, which stays if there is room. None may be busy."""
        self._workers.append(worker := self._new_worker())
        reply = self.ask(request, worker)
        if len(self._workers) > self.size:
            self._workers.pop().close()
        return reply

    def ask_each(self, request: Request) -> list[Reply]:
        """Put one request to every worker, one after another. None may be busy."""
        return [worker.ask(request) for worker in self._workers]

    def _collect(self, worker: Worker[Request, Reply]) -> Reply | WorkerLostError:
        try:
            reply = worker.receive()
        except WorkerLostError as lost:
            self._workers.remove(worker)
            return lost
        if self._retires(reply):
            worker.close()
            self._workers.remove(worker)
        return reply

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with ExitStack() as closing:
            for worker in self._workers:
                worker.channel.close()  # all at once, so that they tidy up side by side
                closing.callback(worker.close)


def _ready(workers: Iterable[Worker[Request, Reply]]) -> list[Worker[Request, Reply]]:
    """Wait until some have replied or died. Return none if the earliest deadline passes first."""
    by_channel = {worker.channel: worker for worker in workers}
    deadline = min(worker.deadline for worker in by_channel.values())
    while True:
        left = max(deadline - time.monotonic(), 0)
        ready = wait(list(by_channel), min(left, LONGEST_WAIT))
        if ready or left <= LONGEST_WAIT:
            return [worker for channel, worker in by_channel.items() if channel in ready]


def serve(handle: int) -> None:
    """The worker's main function: answer requests until the parent closes the channel."""
    channel = system.inherited_channel(handle)
    _end_with_parent()
    answer: Callable[[Any], Any] | None = None
    with ExitStack() as entered:
        service, eager = channel.recv()
        with suppress(Error):  # the first request tries again, and reports it
            answer = entered.enter_context(service()) if eager else None
        with suppress(OSError):
            channel.send(True)
        while (request := _next_message(channel)) is not EOFError:
            try:
                answer = answer or entered.enter_context(service())
                message = None, answer(request)
            except Error as error:
                message = error, None  # type: ignore[assignment]
            sys.stdout.flush()
            with suppress(OSError):
                channel.send(message)
    sys.stdout.flush()
    os._exit(0)  # unloading libraries takes time, and some crash while they unload


def _next_message(channel: system.Channel) -> Any:
    try:
        return channel.recv()
    except (EOFError, ConnectionError):
        return EOFError


def _end_with_parent() -> None:
    """Standard input is a pipe that only the parent holds, so it closes even if the parent is killed."""
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def watch() -> None:
        os.read(lifeline, 1)
        system.kill_process_group(os.getpid())

    threading.Thread(target=watch, daemon=True).start()
