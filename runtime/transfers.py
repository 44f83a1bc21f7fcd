"""Copies and fills on the device, as work that can be queued or put in a graph."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from vkiln.runtime.array import Array
from vkiln.runtime.driver.commands import Command, Copy, Fill
from vkiln.runtime.driver.engine import Engine
from vkiln.runtime.driver.image_commands import Clear, CopyImage, CopyTexels
from vkiln.runtime.driver.images import DeviceImage
from vkiln.runtime.driver.memory import Region
from vkiln.runtime.dtypes import convert
from vkiln.runtime.errors import ArgumentError
from vkiln.runtime.image import Image, own_data
from vkiln.runtime.work import Work

if TYPE_CHECKING:
    from vkiln.runtime.device import Device

_SEED_ITEMS = 4096


class Transfer(Work):
    """The work that `Device.bind_copy` and `Device.bind_fill` return."""

    def __init__(self, device: "Device", commands: Iterable[Command]) -> None:
        self.device, self.commands = device, tuple(commands)


def bind_copy(device: "Device", source: Array | Image, target: Array | Image) -> Transfer:
    """Check the arguments of `Device.bind_copy`, and return its work."""
    source, target = own_data(device, source, "source"), own_data(device, target, "target")
    if (source.dtype, source.size) != (target.dtype, target.size):
        raise ArgumentError(f"Cannot copy {source!r} to {target!r}: their types or sizes differ.")
    if isinstance(source, Array) and isinstance(target, Array):
        return Transfer(device, copy(device.engine, source.region, target.region))
    return Transfer(device, _copy_texels(device.engine, source.storage, target.storage))


def bind_fill(device: "Device", target: Array | Image, value: ArrayLike) -> Transfer:
    """Check the arguments of `Device.bind_fill`, and return its work."""
    target = own_data(device, target, "The array to fill")
    if isinstance(target, Image):
        return Transfer(device, [Clear(target.storage, target.storage.format.colour(value))])
    item = convert(value, target.dtype)
    if item.size != 1:
        raise ArgumentError(f"An array is filled with one value, not {item.size}.")
    return Transfer(device, fill(device.engine, target.region, item.tobytes()))


def _copy_texels(engine: Engine, source: Region | DeviceImage, target: Region | DeviceImage) -> list[Command]:
    """Return the commands of a copy from or to an image. What Vulkan cannot copy goes through a temporary."""
    match source, target:
        case DeviceImage(), DeviceImage() if source is target:
            return []
        case DeviceImage(), DeviceImage() if source.is_like(target):
            return [CopyImage(source, target)]
        case DeviceImage(), Region() if source.can_copy_at(target.offset):
            return [CopyTexels(source, 0, target, to_image=False)]
        case Region(), DeviceImage() if target.can_copy_at(source.offset):
            return [CopyTexels(target, 0, source, to_image=True)]
    between = engine.allocate(source.size)
    return [
        Copy(source, between)
        if isinstance(source, Region)
        else CopyTexels(source, 0, between, to_image=False),
        Copy(between, target)
        if isinstance(target, Region)
        else CopyTexels(target, 0, between, to_image=True),
    ]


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
