"""Blocks of memory from the driver, and the regions that arrays and images occupy in them."""

from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkiln.runtime.driver.api import NULL, Handle, ffi, vk
from vkiln.runtime.driver.context import Context
from vkiln.runtime.driver.hazards import Span
from vkiln.runtime.driver.memory_types import CACHED, COHERENT, LOCAL, allocate_memory, is_unified

PADDING = 16  # kernels may read an array's last elements as part of a whole uvec4
ADDRESS_BITS = 40  # an address is a block's number followed by an offset of this many bits
_USAGE = (
    vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT
    | vk.VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT
    | vk.VK_BUFFER_USAGE_STORAGE_TEXEL_BUFFER_BIT
    | vk.VK_BUFFER_USAGE_UNIFORM_TEXEL_BUFFER_BIT
    | vk.VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT
    | vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT
    | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
)
_block_numbers = count(1)


def new_buffer(context: Context, size: int) -> Handle:
    addressable = "bufferDeviceAddress" in context.info.features
    usage = _USAGE | vk.lib.VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT * addressable
    return context.create("Buffer", vk.VkBufferCreateInfo(size=size, usage=usage))


class Block:
    """One VkDeviceMemory. Unless it is for images, one VkBuffer covers all of it.

    Args:
        context: The device.
        size: In bytes.
        on_host: Whether it is for host memory, which the program may map.
        image_types: For a block of images, the bit mask of the memory types that they accept.
        spill: Whether a slower type of memory will do, if the best is full.

    Attributes:
        host: Its mapping. Device memory has one too where memory is unified.
        address: Its buffer's device address, or 0 on a device without bufferDeviceAddress.
    """

    def __init__(self, context: Context, size: int, on_host: bool, image_types: int, spill: bool) -> None:
        self.number, self.size, self.on_host, self.address = next(_block_numbers), size, on_host, 0
        self.host: NDArray[np.uint8] | None = None
        self.buffer = NULL if image_types else new_buffer(context, size)
        buffer, memory, functions = self.buffer, ffi.new("VkDeviceMemory*"), context.functions

        def release() -> None:
            context.destroy("Buffer", buffer)
            functions.vkFreeMemory(context.handle, memory[0], NULL)

        context.on_release(self, release)
        needs = vk.VkMemoryRequirements(size=size, memoryTypeBits=image_types)
        if not image_types:
            needs = vk.vkGetBufferMemoryRequirements(context.handle, buffer)
        flags = allocate_memory(context, self, needs, on_host, spill, memory)
        self.memory, self.is_cached = memory[0], bool(flags & CACHED)
        self.is_spilled = spill and not flags & (CACHED if on_host else LOCAL)
        if image_types:
            return
        doing = f"allocating {size:,} bytes"
        context.check(functions.vkBindBufferMemory(context.handle, buffer, self.memory, 0), doing)
        if "bufferDeviceAddress" in context.info.features:
            which = vk.VkBufferDeviceAddressInfo(buffer=buffer)
            self.address = functions.vkGetBufferDeviceAddress(context.handle, ffi.addressof(which))
        if flags & COHERENT == COHERENT and (on_host or is_unified(context)):
            pointer = ffi.new("void**")
            context.check(functions.vkMapMemory(context.handle, self.memory, 0, size, 0, pointer), doing)
            self.host = np.frombuffer(ffi.buffer(pointer[0], size), np.uint8)


class Region:
    """A range of bytes in a block. A part keeps its `root`, the whole allocation, from being freed."""

    __slots__ = ("__weakref__", "block", "offset", "own_buffer", "root", "size")

    def __init__(self, block: Block, offset: int, size: int, root: "Region | None" = None) -> None:
        self.block, self.offset, self.size, self.root = block, offset, size, root
        self.own_buffer: Handle | None = None  # a VkBuffer over just this allocation, on some devices

    def part(self, offset: int, size: int) -> "Region":
        """Return `size` bytes from `offset` within this region."""
        return Region(self.block, self.offset + offset, size, self.root or self)

    @property
    def is_last(self) -> bool:
        """Whether only padding follows it in its allocation."""
        return self.root is None or self.offset + self.size >= self.root.offset + self.root.size

    def rounded_up(self, stride: int) -> "Region":
        """Return it lengthened to a multiple of `stride` bytes, as far as its allocation's padding goes."""
        root = self.root or self
        room = root.offset + root.size + -root.size % PADDING - self.offset
        return self.part(0, min(self.size + -self.size % stride, room))

    @property
    def descriptor(self) -> tuple[Handle, int, int]:
        """The members of a VkDescriptorBufferInfo."""
        root, size = self.root or self, self.size
        # Vulkan forbids a range of 0. With 1 byte, length() is still 0 for any wider element.
        if root.own_buffer is None:
            return self.block.buffer, self.offset, size or 1
        return root.own_buffer, self.offset - root.offset, size or 1

    @property
    def address(self) -> int:
        """Its device address. That needs the feature bufferDeviceAddress."""
        return self.block.address + self.offset

    @property
    def span(self) -> Span:
        """The start and end in an address space that all blocks share, for comparing regions."""
        start = (self.block.number << ADDRESS_BITS) + self.offset
        return start, start + self.size

    def overlaps(self, other: "Region") -> bool:
        return max(self.span[0], other.span[0]) < min(self.span[1], other.span[1])

    @property
    def on_host(self) -> bool:
        return self.block.on_host

    @property
    def host(self) -> NDArray[Any]:
        """The mapped bytes. Use them only while holding this region and a lease."""
        assert self.block.host is not None
        return self.block.host[self.offset : self.offset + self.size]
