"""Streams: work that runs while the host carries on."""

from collections.abc import Callable
from numbers import Integral
from types import TracebackType
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from numpy.typing import ArrayLike, NDArray

from vkiln.runtime.array import Array, as_bytes, own_array
from vkiln.runtime.driver.errors import ClosedError
from vkiln.runtime.driver.queue import Lane, Queue
from vkiln.runtime.driver.timeline import deadline_after
from vkiln.runtime.errors import ArgumentError
from vkiln.runtime.work import Work, commands_for

if TYPE_CHECKING:
    from vkiln.runtime.device import Device

DEPTH, BATCH = 2, 128
MAX_DEPTH = 1 << 16
T = TypeVar("T")


class Pending(Generic[T]):
    """A result that is on its way from the device."""

    def __init__(self, queue: Queue, ticket: int, fetch: Callable[[], T]) -> None:
        self._queue, self._ticket, self._fetch = queue, ticket, fetch

    def done(self) -> bool:
        return self._queue.retired >= self._ticket or self._queue.is_done(self._ticket)

    def result(self, timeout: float | None = None) -> T:
        if self._queue.context.is_usable or self._queue.retired < self._ticket:
            self._queue.wait(self._ticket, deadline_after(timeout))
        return self._fetch()


class Stream:
    """At most `depth` submissions are in flight. While they are, up to `batch` calls gather for the next."""

    def __init__(self, device: "Device", depth: int = DEPTH, batch: int = BATCH) -> None:
        if not isinstance(depth, Integral) or not 1 <= depth <= MAX_DEPTH:
            raise ArgumentError(f"depth must be an integer from 1 to {MAX_DEPTH}, not {depth!r}.")
        if not isinstance(batch, Integral) or batch < 1:
            raise ArgumentError(f"batch must be an integer of at least 1, not {batch!r}.")
        device.engine.context.lease()
        self.device: Device = device
        self.depth, self.batch = int(depth), int(batch)
        self._queue: Queue = device.engine.queue
        self._lane: Lane = Lane(self.depth, self.batch)
        self._closed: bool = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        # After Ctrl-C or a time-out, waiting again is the last thing wanted. The work stays queued.
        gave_up = isinstance(error, KeyboardInterrupt | TimeoutError)
        if gave_up or (error and not self._queue.context.is_usable):
            self._closed = True
        self.close()

    def close(self) -> None:
        """Wait for the stream's work, and refuse any more."""
        if not self._closed:
            self._closed = True
            self.wait()

    @property
    def submissions(self) -> int:
        """How many submissions the stream has made."""
        return self._lane.submissions

    def run(self, work: Work) -> None:
        """Queue work, with its scalars as they are now."""
        if self._closed:
            raise _closed()
        self._queue.put(commands_for(self.device, work), self._lane)

    def upload(self, array: Array, data: ArrayLike) -> None:
        """Queue a write of `data` as it is now. The caller may change or drop it straight away."""
        array = self._own(array)
        self.device.engine.staging.upload(as_bytes(array.conformed(data)), array.region, self._lane)

    def download(self, array: Array, out: NDArray[Any] | None = None) -> Pending[NDArray[Any]]:
        """Queue a read of the array as it will be at this point in the order of work."""
        landing = self._own(array).landing(out)
        self.device.engine.staging.download(array.region, as_bytes(landing), self._lane)
        return Pending(self._queue, self._lane.last, lambda: landing)

    def time(self, work: Work) -> Pending[float]:
        """Queue work between two GPU timestamps. The result is in seconds."""
        if self._closed:
            raise _closed()
        commands, seconds = self.device.engine.timers.around(commands_for(self.device, work))
        self._queue.put(commands, self._lane)
        return Pending(self._queue, self._lane.last, lambda: seconds[0])

    def flush(self, timeout: float | None = None) -> None:
        """Submit what is held back for batching, without waiting for it to finish."""
        self._queue.flush(deadline_after(timeout))

    def wait(self, timeout: float | None = None) -> None:
        self._queue.wait(self._lane.last, deadline_after(timeout))

    def _own(self, array: Array) -> Array:
        if self._closed:
            raise _closed()
        return own_array(self.device, array, "The first argument")


def _closed() -> ClosedError:
    return ClosedError("The stream is closed. Make another with dev.stream().")
