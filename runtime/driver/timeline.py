"""A timeline semaphore. Each submission has a ticket, one more than the last, and signals it when done."""

from math import inf
from time import perf_counter

from vkiln.runtime.driver.api import Handle, ffi, vk
from vkiln.runtime.driver.context import Context
from vkiln.runtime.driver.errors import WaitTimeoutError
from vkiln.runtime.errors import ArgumentError

# Waking from a blocked wait takes some 30 µs, twice a tiny dispatch. A software device needs the core.
_POLL_SECONDS, _SOFTWARE_POLL_SECONDS = 500e-6, 20e-6
_BLOCK_SECONDS = 0.05  # Python sees Ctrl-C only between two calls into the driver


def deadline_after(timeout: float | None) -> float:
    if timeout is None:
        return inf
    if not timeout >= 0:
        raise ArgumentError(
            f"timeout must be None or a number of seconds that is not negative, not {timeout}."
        )
    return perf_counter() + timeout


class Timeline:
    def __init__(self, context: Context) -> None:
        self._context = context
        kind = vk.VkSemaphoreTypeCreateInfo(semaphoreType=vk.VK_SEMAPHORE_TYPE_TIMELINE)
        self.semaphore = context.create_permanent("Semaphore", vk.VkSemaphoreCreateInfo(pNext=kind))
        self._poll_seconds = _SOFTWARE_POLL_SECONDS if context.info.is_software else _POLL_SECONDS
        self.submitted = 0
        self.completed = 0  # as last seen
        self.given_up = 0  # the last ticket whose wait was interrupted or timed out

    def poll(self) -> int:
        """Return the last ticket that is done."""
        self._watch(0, 0.0)
        return self.completed

    def wait(self, ticket: int, deadline: float) -> None:
        """Poll briefly, then block. Needs no lock; other threads run meanwhile."""
        _lease = self._context.lease()
        try:
            self._watch(ticket, min(deadline, perf_counter() + self._poll_seconds))
            while self.completed < ticket:
                self._block(ticket, deadline - perf_counter())
        except (KeyboardInterrupt, WaitTimeoutError):
            self.given_up = max(self.given_up, ticket)
            raise
        if self._context.messages:
            self._context.check(0, "running work")

    def _watch(self, ticket: int, until: float) -> None:
        context, semaphore, value = self._context, self.semaphore, ffi.new("uint64_t*")
        read, device = context.functions.vkGetSemaphoreCounterValue, context.handle
        while not (result := read(device, semaphore, value)) and value[0] < ticket and perf_counter() < until:
            pass
        seen = value[0]
        if result:
            context.check(result, "waiting for work")
        if seen > self.submitted:  # some drivers report a crash only by releasing every wait
            context.lose("waiting for work")
        if seen > self.completed:
            self.completed = seen

    def _block(self, ticket: int, seconds_left: float) -> None:
        context = self._context
        if seconds_left <= 0:
            raise WaitTimeoutError("The work did not finish in time. It is still queued.")
        info: Handle = vk.VkSemaphoreWaitInfo(pSemaphores=[self.semaphore], pValues=[ticket])
        nanoseconds = int(1e9 * min(seconds_left, _BLOCK_SECONDS))
        result = context.functions.vkWaitSemaphores(context.handle, ffi.addressof(info), nanoseconds)
        context.check(result, "waiting for work")
        context.lease()  # another thread may have lost or abandoned the device
        self.poll()
