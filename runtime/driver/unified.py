"""Reads and writes mapped memory in place: host memory, and device memory where memory is unified.

Each function returns whether it has made the copy. If not, the caller goes through the staging ring. Device
memory is copied under the lock, so that no other thread's work can start in the middle.
"""

import numpy as np
from numpy.typing import NDArray

from vkiln.runtime.driver.commands import Command
from vkiln.runtime.driver.encoder import Encoder
from vkiln.runtime.driver.hazards import Footprint
from vkiln.runtime.driver.memory import Region
from vkiln.runtime.driver.queue import Queue, StreamState


class _HostBarrier(Command):
    """Makes all earlier writes visible to the host, by the barrier that ends its command buffer.

    Kernels that write device memory do not end with that barrier themselves, so that they cost no more.
    """

    def record(self, out: Encoder) -> None:
        pass


_HOST_BARRIER = _HostBarrier(writes_host=True)


def read(queue: Queue, source: Region, out: NDArray[np.uint8]) -> bool:
    """Wait for the work that writes `source`, and copy it to `out`."""
    _lease = queue.context.lease()
    if source.on_host:
        queue.wait(queue.latest_conflict(Footprint(reads=[source.span])))
        queue.context.copier.copy(out, source.host)
        return True
    if source.block.host is None or not source.block.is_cached:  # the host reads uncached memory very slowly
        return False
    queue.enqueue([_HOST_BARRIER], stream := StreamState(1, 1))
    queue.wait(stream.last)
    with queue.context.lock:
        if is_idle := queue.latest() == stream.last:
            queue.context.copier.copy(out, source.host)
    return is_idle


def write(queue: Queue, target: Region, data: NDArray[np.uint8]) -> bool:
    """Wait for queued work, and copy `data` to `target`. Host memory waits only for work that uses it."""
    if target.block.host is None:
        return False
    queue.wait(queue.latest_conflict(Footprint(writes=[target.span])) if target.on_host else queue.latest())
    return write_if_idle(queue, target, data)


def write_if_idle(queue: Queue, target: Region, data: NDArray[np.uint8]) -> bool:
    """Copy `data` to `target` now, unless unfinished work uses it."""
    if target.block.host is None:
        return False
    with queue.context.lock:
        _lease = queue.context.lease()
        if is_idle := queue.latest_conflict(Footprint(writes=[target.span])) <= queue.retired:
            queue.context.copier.copy(target.host, data)
    return is_idle
