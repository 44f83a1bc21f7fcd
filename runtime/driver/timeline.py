"""The timeline semaphore that tells how far the device has got.

Submissions are numbered from 1. That number is the `submit_id`, and the semaphore is signalled with it when
the submission has finished.
"""

from math import inf
from time import perf_counter

from vkiln.runtime.driver.api import Handle, ffi, vk
from vkiln.runtime.driver.context import Context
from vkiln.runtime.driver.errors import WaitTimeoutError
from vkiln.runtime.errors import ArgumentError

# Waking from a blocking wait takes about 30 µs, twice as long as a tiny dispatch, so a wait polls first.
# On a software device it polls only briefly, because the driver needs the CPU core for the work itself.
_POLL_SECONDS, _SOFTWARE_POLL_SECONDS = 500e-6, 20e-6
_BLOCK_SECONDS = 0.05  # Python sees Ctrl-C only between two calls into the driver


def deadline_after(timeout: float | None) -> float:
    """Turn a time-out in seconds, or None, into a time on the `perf_counter` clock."""
    if timeout is None:
        return inf
    if not timeout >= 0:
        raise ArgumentError(
            f"timeout must be None or a number of seconds that is not negative, not {timeout}."
        )
    return perf_counter() + timeout


class Timeline:
    """Polls and waits for submissions by their ids."""

    def __init__(self, context: Context) -> None:
        self._context = context
        kind = vk.VkSemaphoreTypeCreateInfo(semaphoreType=vk.VK_SEMAPHORE_TYPE_TIMELINE)
        self.semaphore = context.create_permanent("Semaphore", vk.VkSemaphoreCreateInfo(pNext=kind))
        self._poll_seconds = _SOFTWARE_POLL_SECONDS if context.info.is_software else _POLL_SECONDS
        self.submitted = 0  # the id of the last submission
        self.completed = 0  # the semaphore's value when it was last read
        self.interrupted = 0  # the highest id whose wait was interrupted or timed out

    def poll(self) -> int:
        """Return the id of the last submission that has finished."""
        self._poll_until(0, 0.0)
        return self.completed

    def wait(self, submit_id: int, deadline: float) -> None:
        """Wait for a submission: poll briefly, then block. It needs no lock, and releases the GIL."""
        _lease = self._context.lease()
        try:
            self._poll_until(submit_id, min(deadline, perf_counter() + self._poll_seconds))
            while self.completed < submit_id:
                self._block(submit_id, deadline - perf_counter())
        except (KeyboardInterrupt, WaitTimeoutError):
            self.interrupted = max(self.interrupted, submit_id)
            raise
        if self._context.messages:
            self._context.check(0, "running work")

    def _poll_until(self, submit_id: int, until: float) -> None:
        """Update `completed`, reading the semaphore until it reaches `submit_id` or the time is `until`."""
        context, semaphore, value = self._context, self.semaphore, ffi.new("uint64_t*")
        read, device = context.functions.vkGetSemaphoreCounterValue, context.handle
        while (
            not (result := read(device, semaphore, value)) and value[0] < submit_id and perf_counter() < until
        ):
            pass
        seen = value[0]
        if result:
            context.check(result, "waiting for work")
        # A value that was never submitted means a lost device: a driver may end all waits by setting the
        # semaphore to its maximum, and still return VK_SUCCESS.
        if seen > self.submitted:
            context.lose("waiting for work")
        if seen > self.completed:
            self.completed = seen

    def _block(self, submit_id: int, seconds_left: float) -> None:
        context = self._context
        if seconds_left <= 0:
            raise WaitTimeoutError("The work did not finish in time. It is still queued.")
        info: Handle = vk.VkSemaphoreWaitInfo(pSemaphores=[self.semaphore], pValues=[submit_id])
        nanoseconds = int(1e9 * min(seconds_left, _BLOCK_SECONDS))
        result = context.functions.vkWaitSemaphores(context.handle, ffi.addressof(info), nanoseconds)
        context.check(result, "waiting for work")
        context.lease()  # another thread may have lost or abandoned the device
        self.poll()
