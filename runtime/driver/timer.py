"""GPU timestamps on both sides of some commands."""

from collections.abc import Sequence
from functools import partial

from vkiln.runtime.driver.api import Handle, ffi, vk
from vkiln.runtime.driver.commands import Command
from vkiln.runtime.driver.context import Context
from vkiln.runtime.driver.recorder import Encoder
from vkiln.runtime.errors import UnsupportedError

_AFTER_EARLIER_COMMANDS = vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT


class Timers:
    """Lends out query pools of two timestamps each."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._spare: list[Handle] = []

    def around(self, commands: Sequence[Command]) -> tuple[list[Command], "Stop"]:
        """Return the commands between two timestamps, and the one that will hold their duration."""
        context = self._context
        if not context.physical.timestamp_bits:
            raise UnsupportedError(f"{context.info.name} has no timestamps (timestampValidBits is 0).")
        with context.lock:
            context.lease()
            if not self._spare:
                info = vk.VkQueryPoolCreateInfo(queryType=vk.VK_QUERY_TYPE_TIMESTAMP, queryCount=2)
                self._spare.append(context.create_permanent("QueryPool", info))
            stop = Stop(context, self._spare.pop())
            context.on_release(stop, partial(self._spare.append, stop.pool))
        return [Start(stop.pool), *commands, stop], stop


class Start(Command):
    def __init__(self, pool: Handle) -> None:
        self._pool = pool

    def record(self, out: Encoder) -> None:
        out.functions.vkCmdResetQueryPool(out.buffer, self._pool, 0, 2)
        out.barrier()  # so that earlier work is not timed, and the timed work does not start early
        out.functions.vkCmdWriteTimestamp(out.buffer, _AFTER_EARLIER_COMMANDS, self._pool, 0)


class Stop(Command):
    def __init__(self, context: Context, pool: Handle) -> None:
        self._context, self.pool = context, pool

    def record(self, out: Encoder) -> None:
        out.functions.vkCmdWriteTimestamp(out.buffer, _AFTER_EARLIER_COMMANDS, self.pool, 1)

    def seconds(self) -> float:
        """Read the duration, once the commands have been waited for."""
        context, ticks = self._context, ffi.new("uint64_t[2]")
        _lease = context.lease()
        flags = vk.VK_QUERY_RESULT_64_BIT | vk.VK_QUERY_RESULT_WAIT_BIT
        result = context.functions.vkGetQueryPoolResults(context.handle, self.pool, 0, 2, 16, ticks, 8, flags)
        context.check(result, "reading timestamps")
        elapsed = (ticks[1] - ticks[0]) % (1 << context.physical.timestamp_bits)
        return float(elapsed * context.info.limits.timestamp_period * 1e-9)
