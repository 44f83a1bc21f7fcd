"""Times commands with GPU timestamps."""

from collections.abc import Callable, Sequence
from functools import partial

from vkiln.runtime.driver.api import Handle, ffi, vk
from vkiln.runtime.driver.commands import Command
from vkiln.runtime.driver.context import Context
from vkiln.runtime.driver.encoder import Encoder
from vkiln.runtime.errors import UnsupportedError

_AFTER_EARLIER_COMMANDS = vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT


class Timers:
    """Keeps query pools of two timestamps each, and reuses them."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._spare: list[Handle] = []

    def around(self, commands: Sequence[Command]) -> tuple[list[Command], list[float]]:
        """Return `commands` between two timestamps, and a list that receives the seconds between them.

        The list is empty until the commands have been waited for.
        """
        context = self._context
        if not context.physical.timestamp_bits:
            raise UnsupportedError(f"{context.info.name} has no timestamps (timestampValidBits is 0).")
        with context.lock:
            context.lease()
            if not self._spare:
                info = vk.VkQueryPoolCreateInfo(queryType=vk.VK_QUERY_TYPE_TIMESTAMP, queryCount=2)
                self._spare.append(context.create_permanent("QueryPool", info))
            pool, seconds = self._spare.pop(), list[float]()
            stop = StopTimestamp(pool, lambda: seconds.append(self._read(pool)))
            context.on_release(stop, partial(self._spare.append, pool))
        return [StartTimestamp(pool), *commands, stop], seconds

    def _read(self, pool: Handle) -> float:
        context, ticks = self._context, ffi.new("uint64_t[2]")
        flags = vk.VK_QUERY_RESULT_64_BIT | vk.VK_QUERY_RESULT_WAIT_BIT
        result = context.functions.vkGetQueryPoolResults(context.handle, pool, 0, 2, 16, ticks, 8, flags)
        context.check(result, "reading timestamps")
        elapsed = (ticks[1] - ticks[0]) % (1 << context.physical.timestamp_bits)
        return float(elapsed * context.info.limits.timestamp_period * 1e-9)


class StartTimestamp(Command):
    def __init__(self, pool: Handle) -> None:
        super().__init__()
        self._pool = pool

    def record(self, out: Encoder) -> None:
        out.functions.vkCmdResetQueryPool(out.buffer, self._pool, 0, 2)
        out.barrier()  # so that earlier work is not timed, and the timed work does not start early
        out.functions.vkCmdWriteTimestamp(out.buffer, _AFTER_EARLIER_COMMANDS, self._pool, 0)


class StopTimestamp(Command):
    def __init__(self, pool: Handle, on_done: Callable[[], None]) -> None:
        super().__init__(on_done=on_done)
        self._pool = pool

    def record(self, out: Encoder) -> None:
        out.functions.vkCmdWriteTimestamp(out.buffer, _AFTER_EARLIER_COMMANDS, self._pool, 1)
