"""The commands that go into command buffers. Each is immutable, and keeps alive all that it uses."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import count
from typing import TYPE_CHECKING

from vkiln.runtime.driver.api import NULL, ffi, vk
from vkiln.runtime.driver.descriptors import COMPUTE, Bindings
from vkiln.runtime.driver.hazards import EVERYTHING, NOTHING, Footprint
from vkiln.runtime.driver.memory import Region
from vkiln.runtime.driver.pipeline import Pipeline

if TYPE_CHECKING:
    from vkiln.runtime.driver.encoder import Encoder
    from vkiln.runtime.driver.recorder import Recording

_BIND_POINT = vk.VK_PIPELINE_BIND_POINT_COMPUTE
_serial_numbers = count()


class Command:
    """The base class of commands.

    Attributes:
        footprint: The bytes that it reads and writes, which decide where barriers go.
        writes_host: Whether it writes host-visible memory, which needs a barrier for host reads.
        on_done: Called under the context's lock, once the device has finished the command.
        serial: A unique number, by which the recorder recognises commands that repeat.
    """

    __slots__ = ("footprint", "on_done", "serial", "writes_host")
    is_replay = False

    def __init__(
        self,
        footprint: Footprint = NOTHING,
        writes_host: bool = False,
        on_done: Callable[[], None] | None = None,
    ) -> None:
        self.footprint, self.writes_host, self.on_done = footprint, writes_host, on_done
        self.serial = next(_serial_numbers)

    def record(self, out: "Encoder") -> None:
        """Append the command to a command buffer."""
        raise NotImplementedError


class Dispatch(Command):
    """vkCmdDispatch. It binds only the state that differs from the buffer's previous dispatch.

    `groups` are the numbers of workgroups, unless the device is to read them from `indirect`.

    `reached` is None unless the kernel uses addresses, and is then the memory to keep alive for it. Such a
    kernel may follow addresses that it finds in memory, so it is ordered against all other work.
    """

    __slots__ = ("bindings", "groups", "indirect", "pipeline", "push", "reached")

    def __init__(
        self,
        pipeline: Pipeline,
        bindings: Bindings,
        push: bytes,
        groups: tuple[int, ...],
        on_done: Callable[[], None] | None = None,
        indirect: Region | None = None,
        reached: list[Region] | None = None,
    ) -> None:
        self.pipeline, self.bindings, self.push, self.groups = pipeline, bindings, push, groups
        self.indirect, self.reached = indirect, reached
        Command.__init__(self, bindings.footprint, bindings.writes_host, on_done)
        if reached is not None:
            self.footprint, self.writes_host = EVERYTHING, True
        elif indirect is not None:
            self.footprint = Footprint([indirect.span])
            self.footprint.include(bindings.footprint)

    def with_bindings(self, bindings: Bindings) -> "Dispatch":
        """Return the same dispatch on other descriptor sets."""
        return Dispatch(
            self.pipeline, bindings, self.push, self.groups, self.on_done, self.indirect, self.reached
        )

    def record(self, out: "Encoder") -> None:
        functions, buffer, last = out.functions, out.buffer, out.last_dispatch
        if last is not self:
            pipeline, layout, push = self.pipeline, self.pipeline.layout, self.push
            if last is not None and last.pipeline is not pipeline:
                last = None
            if last is None:
                functions.vkCmdBindPipeline(buffer, _BIND_POINT, pipeline.handle)
            if layout.set_count and (last is None or last.bindings is not self.bindings):
                sets = self.bindings.sets
                functions.vkCmdBindDescriptorSets(
                    buffer, _BIND_POINT, layout.handle, 0, len(sets), sets, 0, NULL
                )
            if push and (last is None or last.push != push):
                functions.vkCmdPushConstants(buffer, layout.handle, COMPUTE, 0, len(push), push)
            out.last_dispatch = self
        if self.indirect is None:
            x, y, z = self.groups
            out.dispatch(buffer, x, y, z)
        else:
            out.dispatch_indirect(self.indirect)


class Copy(Command):
    """vkCmdCopyBuffer, between two regions of one size that do not overlap."""

    def __init__(self, source: Region, target: Region, on_done: Callable[[], None] | None = None) -> None:
        super().__init__(Footprint([source.span], [target.span]), target.on_host, on_done)
        self._source, self._target = source, target

    def record(self, out: "Encoder") -> None:
        source, target = self._source, self._target
        extent = ffi.new("VkBufferCopy*", (source.offset, target.offset, source.size))
        out.functions.vkCmdCopyBuffer(out.buffer, source.block.buffer, target.block.buffer, 1, extent)


class Fill(Command):
    """vkCmdFillBuffer: repeats a 32-bit word over a region made of whole words."""

    def __init__(self, target: Region, word: int) -> None:
        self._target, self._word = target, word
        super().__init__(Footprint(writes=[target.span]), target.on_host)

    def record(self, out: "Encoder") -> None:
        target = self._target
        out.functions.vkCmdFillBuffer(out.buffer, target.block.buffer, target.offset, target.size, self._word)


class Replay(Command):
    """A graph's commands. They are already recorded, so the recorder submits their buffer as it is."""

    is_replay = True

    def __init__(self, commands: list[Command], recording: "Recording") -> None:
        self.commands, self.recording = commands, recording
        callbacks = dict.fromkeys(command.on_done for command in commands if command.on_done)
        super().__init__(Footprint(), on_done=partial(_call_each, callbacks) if callbacks else None)
        for footprint in {command.footprint for command in commands}:
            self.footprint.include(footprint)


def _call_each(callbacks: Iterable[Callable[[], None]]) -> None:
    for callback in callbacks:
        callback()


def flatten(commands: Iterable[Command]) -> list[Command]:
    """Return the commands with each replay replaced by those that it holds."""
    return [inner for each in commands for inner in (each.commands if isinstance(each, Replay) else [each])]
