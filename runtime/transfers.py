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
    def __init__(self, device: "Device", commands: Iterator[Command]) -> None:
        self.device, self.commands = device, tuple(commands)


def copy(engine: Engine, source: Region, target: Region) -> Iterator[Command]:
    if source.overlaps(target):
        between = engine.allocate(source.size)
        yield from (Copy(source, between), Copy(between, target))
    elif source.size:
        yield Copy(source, target)


def fill(engine: Engine, target: Region, item: bytes) -> Iterator[Command]:
    if not target.size:
        return
    word = (item * 4)[:4]
    if word * len(item) == item * 4 and target.offset % 4 == 0 and target.size % 4 == 0:
        yield Fill(target, int.from_bytes(word, "little"))
        return
    # Vulkan fills only whole words with one word. So copy in a few items, and keep doubling them.
    done = min(target.size, len(item) * _SEED_ITEMS)
    yield Copy(engine.constant(item * (done // len(item))), target.part(0, done))
    while more := min(done, target.size - done):
        yield Copy(target.part(0, more), target.part(done, more))
        done += more
