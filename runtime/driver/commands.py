"""The commands that go into command buffers. Each is immutable, and keeps alive all that it uses."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import count
from typing import TYPE_CHECKING

from vkiln.runtime.driver.api import ffi
from vkiln.runtime.driver.descriptors import COMPUTE, Bindings
from vkiln.runtime.driver.hazards import EVERYTHING, NOTHING, Footprint
from vkiln.runtime.driver.memory import Region
from vkiln.runtime.driver.pipeline import Pipeline

if TYPE_CHECKING:
    from vkiln.runtime.driver.encoder import Encoder
    from vkiln.runtime.driver.recorder import Recording

_serial_numbers = count()
_new = object.__new__


class Series:
    """Dispatches that differ only in their push constants. See scalar_table.py."""

    def __init__(self) -> None:
        self.recorded = 0
        self.stand_ins: list[Dispatch] = []


class Command:
    """The base class of commands.

    Attributes:
        footprint: The bytes that it reads and writes, which decide where barriers go.
        writes_host: Whether it writes host-visible memory, which needs a barrier for host reads.
        on_done: Called under the context's lock, once the device has finished the command.
        serial: A unique number, by which the recorder recognises commands that repeat.
        series: For a dispatch whose scalars have been changed, what it shares with the other changes.
    """

    __slots__ = ("footprint", "on_done", "serial", "series", "writes_host")
    is_replay = False

    def __init__(
        self,
        footprint: Footprint = NOTHING,
        writes_host: bool = False,
        on_done: Callable[[], None] | None = None,
    ) -> None:
        self.footprint, self.writes_host, self.on_done = footprint, writes_host, on_done
        self.serial = next(_serial_numbers)
        self.series: Series | None = None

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

    def with_push(self, push: bytes) -> "Dispatch":
        """Return the same dispatch with other push constants. For speed, this skips `__init__`."""
        new = _new(Dispatch)
        new.pipeline, new.bindings, new.groups = self.pipeline, self.bindings, self.groups
        new.indirect, new.reached, new.on_done = self.indirect, self.reached, self.on_done
        new.footprint, new.writes_host = self.footprint, self.writes_host
        new.push, new.serial, new.series = push, next(_serial_numbers), self.series or Series()
        return new

    def record(self, out: "Encoder") -> None:
        buffer, push = out.buffer, self.push
        if out.bindings is not self.bindings:
            out.bind(self.pipeline, self.bindings)
        if push != out.push:
            out.push_constants(buffer, out.layout, COMPUTE, 0, len(push), push)
            out.push = push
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


class Update(Command):
    """vkCmdUpdateBuffer: writes up to 64 KiB that travel in the command buffer."""

    def __init__(self, target: Region, data: bytes) -> None:
        self._target, self._data = target, data
        super().__init__(Footprint(writes=[target.span]), target.on_host)

    def record(self, out: "Encoder") -> None:
        target = self._target
        out.functions.vkCmdUpdateBuffer(
            out.buffer, target.block.buffer, target.offset, target.size, self._data
        )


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
