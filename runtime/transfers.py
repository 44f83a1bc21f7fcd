"""Copies and fills on the device, as work that can be queued or put in a graph."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from vkiln.runtime.driver.commands import Command, Copy, Fill
from vkiln.runtime.driver.engine import Engine
from vkiln.runtime.driver.memory import Region
from vkiln.runtime.work import Work

if TYPE_CHECKING:
    from vkiln.runtime.device import Device

_SEED_ITEMS = 4096


class Transfer(Work):
    """The work that `Device.bind_copy` and `Device.bind_fill` return."""

    def __init__(self, device: "Device", commands: Iterator[Command]) -> None:
        self.device, self.commands = device, tuple(commands)


def copy(engine: Engine, source: Region, target: Region) -> Iterator[Command]:
    """Yield the commands of a copy. Vulkan forbids overlap, so overlapping regions go through a temporary."""
    if source.overlaps(target):
        between = engine.allocate(source.size)
        yield from (Copy(source, between), Copy(between, target))
    elif source.size:
        yield Copy(source, target)


def fill(engine: Engine, target: Region, item: bytes) -> Iterator[Command]:
    """Yield the commands that repeat the bytes of `item` over `target`."""
    if not target.size:
        return
    word = (item * 4)[:4]
    if word * len(item) == item * 4 and target.offset % 4 == 0 and target.size % 4 == 0:
        yield Fill(target, int.from_bytes(word, "little"))
        return
    # vkCmdFillBuffer only repeats one 32-bit word over an aligned range. For anything else, copy in the
    # first items, then double the filled part with each further copy.
    done = min(target.size, len(item) * _SEED_ITEMS)
    yield Copy(engine.constant(item * (done // len(item))), target.part(0, done))
    while more := min(done, target.size - done):
        yield Copy(target.part(0, more), target.part(done, more))
        done += more
