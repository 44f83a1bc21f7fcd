"""Creates and destroys the parts of an open device.

Nothing here refers to a Device or an Array, so a Device that the program has dropped can be closed by its
finaliser.
"""

import gc
import weakref
from contextlib import suppress
from pathlib import Path

from vkiln.runtime.driver.api import Handle
from vkiln.runtime.driver.context import Context
from vkiln.runtime.driver.errors import OutOfMemoryError, WaitTimeoutError
from vkiln.runtime.driver.info import choose, physical_devices
from vkiln.runtime.driver.instance import Instance
from vkiln.runtime.driver.memory import Region
from vkiln.runtime.driver.pipeline import Compiler
from vkiln.runtime.driver.pool import Pool
from vkiln.runtime.driver.queue import Queue
from vkiln.runtime.driver.recorder import Recorder
from vkiln.runtime.driver.samplers import Samplers
from vkiln.runtime.driver.scalar_table import ScalarTable
from vkiln.runtime.driver.staging import StagingRing
from vkiln.runtime.driver.timeline import deadline_after
from vkiln.runtime.driver.timer import Timers
from vkiln.runtime.errors import ArgumentError, suggest
from vkiln.runtime.system import after_fork

_GRACE_SECONDS = 1.0  # how long closing waits for work after Ctrl-C or a time-out
_open_contexts: weakref.WeakSet[Context] = weakref.WeakSet()


def _abandon_all() -> None:
    """A forked child has none of the driver's threads, so using its parent's devices would hang."""
    for context in _open_contexts:
        context.abandon()


after_fork(_abandon_all)


class Engine:
    """Owns a device's context, queue, memory pools, staging ring, samplers, pipeline compiler and timers."""

    def __init__(
        self, which: int | str | None, validate: bool, robust: bool, cache_folder: Path | None
    ) -> None:
        instance = Instance(validate)
        try:
            self.context = context = Context(choose(physical_devices(instance), which), robust)
        except BaseException:
            instance.destroy()
            raise
        self.compiler = Compiler(context, cache_folder)
        self.queue = Queue(context, Recorder(context, ScalarTable(context, self.compiler)))
        self.pools = {kind: Pool(context, on_host=kind != "device") for kind in ("device", "host", "staging")}
        self._image_pools: dict[int, Pool] = {}  # by the memory types that their images accept
        self.staging = StagingRing(self.queue, self.pools["staging"])
        self.samplers = Samplers(context)
        self.timers = Timers(context)
        _open_contexts.add(context)

    def allocate(self, size: int, memory: str = "device") -> Region:
        """Allocate from the pool called `memory`."""
        if memory not in self.pools:
            raise ArgumentError(f"There is no memory={memory!r}.{suggest(str(memory), self.pools)}")
        return self._allocate(self.pools[memory], size)

    def allocate_image(self, needs: Handle) -> Region:
        """Allocate what an image's VkMemoryRequirements ask for."""
        with self.context.lock:
            if (types := needs.memoryTypeBits) not in self._image_pools:
                self._image_pools[types] = Pool(self.context, on_host=False, image_types=types)
        return self._allocate(self._image_pools[types], needs.size, needs.alignment)

    def _allocate(self, pool: Pool, size: int, alignment: int = 1) -> Region:
        """If the best memory is full, reclaim all that can be, and only then try the other types."""
        self.queue.retire_finished()
        with suppress(OutOfMemoryError):
            return pool.allocate(size, alignment)
        # Dropped arrays may still be held by reference cycles or queued work, and pools keep empty blocks.
        gc.collect()
        self.queue.wait(self.queue.latest())
        with self.context.lock:
            for each in (*self.pools.values(), *self._image_pools.values()):
                each.trim()
        return pool.allocate(size, alignment, spill=True)

    def constant(self, data: bytes) -> Region:
        """Return new host-visible memory that holds `data`, so that there is no transfer to wait for."""
        _lease = self.context.lease()
        region = self.allocate(len(data), "host")
        region.host[:] = memoryview(data)
        return region

    def close(self, wait_in_full: bool = True) -> None:
        """Save the pipeline cache, wait for the queued work, and destroy everything.

        The wait is cut short if `wait_in_full` is false, or if an earlier wait for unfinished work was
        interrupted. A device that is still busy then is abandoned instead of destroyed.
        """
        context, timeline = self.context, self.queue.timeline
        wait_in_full = wait_in_full and timeline.interrupted <= timeline.completed
        deadline = deadline_after(None if wait_in_full else _GRACE_SECONDS)
        with context.lock:
            try:
                if context.is_usable:
                    with suppress(OSError):  # an unsaved cache only makes the next start slower
                        self.compiler.cache.save()
                    self.queue.wait(self.queue.latest(), deadline)
            except WaitTimeoutError:
                pass
            finally:
                if timeline.completed == timeline.submitted:
                    context.close()
                else:
                    context.abandon()
