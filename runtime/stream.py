"""Streams: work that runs while the host carries on."""

from collections.abc import Callable
from numbers import Integral
from types import TracebackType
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from numpy.typing import ArrayLike, NDArray

from vkiln.runtime.array import Array
from vkiln.runtime.device_data import as_bytes
from vkiln.runtime.driver import unified
from vkiln.runtime.driver.errors import ClosedError
from vkiln.runtime.driver.queue import Queue, StreamState
from vkiln.runtime.driver.timeline import deadline_after
from vkiln.runtime.errors import ArgumentError
from vkiln.runtime.image import Image, own_data
from vkiln.runtime.work import WorkLike, commands_for

if TYPE_CHECKING:
    from vkiln.runtime.device import Device

DEPTH, BATCH = 2, 128
MAX_DEPTH = 1 << 16
T = TypeVar("T")


class Pending(Generic[T]):
    """The result of `Stream.download` or `Stream.time`, which is ready once the device has done the work."""

    def __init__(self, queue: Queue, submit_id: int, fetch: Callable[[], T]) -> None:
        self._queue, self._submit_id, self._fetch = queue, submit_id, fetch

    def done(self) -> bool:
        """Return whether the device has finished the work, without waiting for it."""
        return self._queue.retired >= self._submit_id or self._queue.is_done(self._submit_id)

    def result(self, timeout: float | None = None) -> T:
        """Wait for the work, for at most `timeout` seconds, and return its result."""
        if self._queue.context.is_usable or self._queue.retired < self._submit_id:
            self._queue.wait(self._submit_id, deadline_after(timeout))
        return self._fetch()


class Stream:
    """Queues work without waiting for it. `Device.stream` makes one; leaving its `with` block waits.

    Args:
        device: The device that runs the work.
        depth: The most submissions that may be in flight at once.
        batch: The most calls that are held back for the next submission while `depth` are in flight.
    """

    def __init__(self, device: "Device", depth: int = DEPTH, batch: int = BATCH) -> None:
        if not isinstance(depth, Integral) or not 1 <= depth <= MAX_DEPTH:
            raise ArgumentError(f"depth must be an integer from 1 to {MAX_DEPTH}, not {depth!r}.")
        if not isinstance(batch, Integral) or batch < 1:
            raise ArgumentError(f"batch must be an integer of at least 1, not {batch!r}.")
        device.engine.context.lease()
        self.device: Device = device
        self.depth, self.batch = int(depth), int(batch)
        self._queue: Queue = device.engine.queue
        self._state: StreamState = StreamState(self.depth, self.batch)
        self._closed: bool = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        # After Ctrl-C or a time-out the caller wants control back, so do not wait. The work stays queued.
        gave_up = isinstance(error, KeyboardInterrupt | TimeoutError)
        if gave_up or (error and not self._queue.context.is_usable):
            self._closed = True
        self.close()

    def close(self) -> None:
        """Wait for the stream's work, and refuse any more. Closing twice is harmless."""
        if not self._closed:
            self._closed = True
            self.wait()

    @property
    def submissions(self) -> int:
        """How many times the stream has submitted to the Vulkan queue."""
        return self._state.submissions

    def run(self, work: WorkLike) -> None:
        """Queue work, with its scalars as they are now. It may block until there is room in the queue."""
        if self._closed:
            raise _closed()
        self._queue.enqueue(commands_for(self.device, work), self._state)

    def upload(self, array: Array | Image, data: ArrayLike) -> None:
        """Queue a write of `data` to `array`. The data is copied at once, so the caller may change it."""
        array = self._own(array)
        source = as_bytes(array.upload_source(data))
        if not (isinstance(array, Array) and unified.write_if_idle(self._queue, array.region, source)):
            self.device.engine.staging.upload(source, array.storage, self._state)

    def download(self, array: Array | Image, out: NDArray[Any] | None = None) -> Pending[NDArray[Any]]:
        """Queue a read of `array` after the work queued so far, into `out` or a new NumPy array."""
        target = self._own(array).download_target(out)
        self.device.engine.staging.download(array.storage, as_bytes(target), self._state)
        return Pending(self._queue, self._state.last, lambda: target)

    def time(self, work: WorkLike) -> Pending[float]:
        """Queue work between two GPU timestamps. The result is in seconds."""
        if self._closed:
            raise _closed()
        commands, seconds = self.device.engine.timers.around(commands_for(self.device, work))
        self._queue.enqueue(commands, self._state)
        return Pending(self._queue, self._state.last, lambda: seconds[0])

    def flush(self, timeout: float | None = None) -> None:
        """Submit what is held back for batching, without waiting for it to finish."""
        self._queue.flush(deadline_after(timeout))

    def wait(self, timeout: float | None = None) -> None:
        """Wait for all of this stream's work, for at most `timeout` seconds."""
        self._queue.wait(self._state.last, deadline_after(timeout))

    def _own(self, array: Array | Image) -> Array | Image:
        if self._closed:
            raise _closed()
        return own_data(self.device, array, "The first argument")


def _closed() -> ClosedError:
    return ClosedError("The stream is closed. Make another with dev.stream().")
