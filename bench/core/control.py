"""Two fixed jobs with none of vkiln's logic, timed beside each host-clock sample.

No change to vkiln or to a shader can slow them. So when they slow down, the machine did.
"""

from time import perf_counter

from vkiln.runtime.driver.api import NULL, ffi, vk
from vkiln.runtime.driver.context import Context

ROUND_TRIPS, PYTHON_STEPS = 64, 5000  # each takes a millisecond or so


class Control:
    """Changing either job makes stored baselines incomparable, so a changed job needs a new name."""

    def __init__(self, context: Context) -> None:
        self._context = context
        family = context.physical.queue_family
        self._queue = ffi.new("VkQueue*")
        context.functions.vkGetDeviceQueue(context.handle, family, 0, self._queue)
        kind = vk.VkSemaphoreTypeCreateInfo(semaphoreType=vk.VK_SEMAPHORE_TYPE_TIMELINE)
        self._semaphore = context.create_permanent("Semaphore", vk.VkSemaphoreCreateInfo(pNext=kind))
        self._commands = ffi.new("VkCommandBuffer*")
        self._record(
            context.create_permanent("CommandPool", vk.VkCommandPoolCreateInfo(queueFamilyIndex=family))
        )
        self._submitted = ffi.new("uint64_t[1]")

    def sample(self) -> dict[str, float]:
        """The seconds of a bare submit and wait, and of a step of plain Python."""
        with self._context.lock:
            self._round_trips(4)  # wakes the device
            return {"submit": self._round_trips(ROUND_TRIPS), "python": _python_steps(PYTHON_STEPS)}

    def _record(self, pool: object) -> None:
        context, functions = self._context, self._context.functions
        wanted = vk.VkCommandBufferAllocateInfo(commandPool=pool, commandBufferCount=1)
        result = functions.vkAllocateCommandBuffers(context.handle, ffi.addressof(wanted), self._commands)
        context.check(result, "recording the control")
        commands, begin = self._commands[0], vk.VkCommandBufferBeginInfo()
        context.check(functions.vkBeginCommandBuffer(commands, ffi.addressof(begin)), "recording the control")
        stage = vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT  # a driver might drop an empty command buffer
        functions.vkCmdPipelineBarrier(commands, stage, stage, 0, 0, NULL, 0, NULL, 0, NULL)
        context.check(functions.vkEndCommandBuffer(commands), "recording the control")

    def _round_trips(self, count: int) -> float:
        context, functions, submitted = self._context, self._context.functions, self._submitted
        _lease = context.lease()
        signal = vk.VkTimelineSemaphoreSubmitInfo(
            signalSemaphoreValueCount=1, pSignalSemaphoreValues=submitted
        )
        submit = vk.VkSubmitInfo(
            pNext=signal, pCommandBuffers=[self._commands[0]], pSignalSemaphores=[self._semaphore]
        )
        wait = vk.VkSemaphoreWaitInfo(semaphoreCount=1, pSemaphores=[self._semaphore], pValues=submitted)
        seen = ffi.new("uint64_t*")
        start = perf_counter()
        for _ in range(count):
            submitted[0] += 1
            result = functions.vkQueueSubmit(self._queue[0], 1, ffi.addressof(submit), NULL)
            while result >= 0 and seen[0] < submitted[0]:
                if context.info.is_software:  # its driver needs the core that polling would take
                    functions.vkWaitSemaphores(context.handle, ffi.addressof(wait), 50_000_000)
                result = functions.vkGetSemaphoreCounterValue(context.handle, self._semaphore, seen)
            context.check(result, "timing the control")
        return (perf_counter() - start) / count


def _python_steps(count: int) -> float:
    table: dict[int, list[int]] = {}
    start = perf_counter()
    for step in range(count):
        table[step % 64] = [step, len(table)]
    return (perf_counter() - start) / count
