"""Memory, sub-allocated from large blocks: drivers allow few allocations, and make each one slowly."""

from bisect import bisect_left, insort
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkiln.runtime.driver.api import NULL, Handle, ffi, vk
from vkiln.runtime.driver.context import Context
from vkiln.runtime.driver.errors import OutOfMemoryError
from vkiln.runtime.driver.hazards import Span

PADDING = 16  # kernels may read an array's last elements as part of a whole uvec4
_BLOCK_BYTES = 32 << 20
_SPARE_BYTES = 256 << 20  # of empty blocks kept for reuse
_ADDRESS_BITS = 40  # an address is a block's number followed by an offset of this many bits
_USAGE = (
    vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT
    | vk.VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT
    | vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT
    | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
)
# Every device has a host-coherent memory type. Only such types are mapped, so nothing needs flushing.
_COHERENT = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
_block_numbers = count(1)


def choose_memory_type(flags: list[int], allowed: int, on_host: bool) -> int:
    """Return the index of the best memory type in the bit mask `allowed`, given each type's `flags`.

    Among equally good types the first wins, because Vulkan lists the simpler and faster ones first.
    """
    required = _COHERENT if on_host else 0
    preferred = vk.VK_MEMORY_PROPERTY_HOST_CACHED_BIT if on_host else vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT
    fitting = [i for i, bits in enumerate(flags) if allowed >> i & 1 and bits & required == required]
    return min(fitting, key=lambda index: not flags[index] & preferred)


def _new_buffer(context: Context, size: int) -> Handle:
    return context.create("Buffer", vk.VkBufferCreateInfo(size=size, usage=_USAGE))


def _buffer_granularity(context: Context) -> int:
    """The bytes of memory that the smallest VkBuffer occupies, as a power of two."""
    buffer = _new_buffer(context, 1)
    needs = vk.vkGetBufferMemoryRequirements(context.handle, buffer)
    context.destroy("Buffer", buffer)
    return 1 << int(max(needs.alignment, needs.size) - 1).bit_length()


class Block:
    """One VkDeviceMemory, with one VkBuffer over all of it. `host` is its mapping, if it is host-visible."""

    def __init__(self, context: Context, size: int, on_host: bool) -> None:
        self.number, self.size = next(_block_numbers), size
        self.host: NDArray[np.uint8] | None = None
        self.buffer = _new_buffer(context, size)
        buffer, memory, functions = self.buffer, ffi.new("VkDeviceMemory*"), context.functions

        def release() -> None:
            context.destroy("Buffer", buffer)
            functions.vkFreeMemory(context.handle, memory[0], NULL)

        context.on_release(self, release)
        needs, types = vk.vkGetBufferMemoryRequirements(context.handle, buffer), context.physical.memory
        flags = [kind.propertyFlags for kind in types.memoryTypes[0 : types.memoryTypeCount]]
        index = choose_memory_type(flags, needs.memoryTypeBits, on_host)
        doing, heap = f"allocating {size:,} bytes", types.memoryTypes[index].heapIndex
        # A driver that allocates from system memory may overcommit: vkAllocateMemory succeeds, and the
        # process is killed when it touches the memory. So the heap's size is enforced here.
        used = sum(taken for where, taken in context.allocations.values() if where == heap)
        if needs.size > (left := context.info.heaps[heap].size - used):
            raise OutOfMemoryError(f"Out of memory, while {doing}: the heap has {left:,} left.")
        info = vk.VkMemoryAllocateInfo(allocationSize=needs.size, memoryTypeIndex=index)
        context.check(functions.vkAllocateMemory(context.handle, ffi.addressof(info), NULL, memory), doing)
        context.allocations[self] = heap, needs.size
        self.memory = memory[0]
        context.check(functions.vkBindBufferMemory(context.handle, buffer, memory[0], 0), doing)
        if on_host:
            pointer = ffi.new("void**")
            context.check(functions.vkMapMemory(context.handle, memory[0], 0, size, 0, pointer), doing)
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
    def span(self) -> Span:
        """The start and end in an address space that all blocks share, for comparing regions."""
        start = (self.block.number << _ADDRESS_BITS) + self.offset
        return start, start + self.size

    def overlaps(self, other: "Region") -> bool:
        return max(self.span[0], other.span[0]) < min(self.span[1], other.span[1])

    @property
    def on_host(self) -> bool:
        return self.block.host is not None

    @property
    def host(self) -> NDArray[Any]:
        """The mapped bytes. Use them only while holding this region and a lease."""
        assert self.block.host is not None
        return self.block.host[self.offset : self.offset + self.size]


class Pool:
    """A best-fit allocator for one kind of memory. A hole is a free range; neighbouring holes merge."""

    def __init__(self, context: Context, on_host: bool) -> None:
        self._context, self._on_host = context, on_host
        limits = context.info.limits
        self._alignment = max(
            PADDING, limits.min_storage_buffer_offset_alignment, limits.min_uniform_buffer_offset_alignment
        )
        # Without robustBufferAccess2, a stray write is only kept within the memory of its VkBuffer.
        features = context.info.features
        self._separates = "robustBufferAccess" in features and "robustBufferAccess2" not in features
        if self._separates:
            self._alignment = max(self._alignment, _buffer_granularity(context))
        self._largest = min(limits.max_memory_allocation_size, getattr(limits, "max_buffer_size", 1 << 62))
        self._blocks: dict[int, Block] = {}
        self._own_buffers: dict[int, Handle] = {}  # by address
        self._holes: list[tuple[int, int]] = []  # (size, address), sorted
        self._end_of: dict[int, int] = {}  # a hole's end, by its start
        self._start_of: dict[int, int] = {}  # and its start, by its end

    @property
    def reserved(self) -> int:
        """Bytes taken from the driver."""
        return sum(block.size for block in self._blocks.values())

    def allocate(self, size: int) -> Region:
        """Return a region of `size` bytes, which is freed after it and all its parts are dropped."""
        # Large arrays start on a cache line, so that a subgroup's contiguous loads do not straddle two.
        alignment = self._alignment if size < 256 else max(self._alignment, 256)
        padded = -(-max(size, 1) // alignment) * alignment
        if padded > self._largest:
            raise OutOfMemoryError(
                f"Out of memory: {size:,} bytes is more than one allocation can hold on this device "
                f"(maxMemoryAllocationSize is {self._largest:,})."
            )
        with self._context.lock:
            self._context.lease()
            self._context.collect()
            hole = self._find_hole(padded, alignment) or self._grow(padded)
            start = hole + -hole % alignment
            end = self._remove_hole(hole)
            self._add_hole(hole, start)
            self._add_hole(start + padded, end)
            number, offset = divmod(start, 1 << _ADDRESS_BITS)
            region = Region(self._blocks[number], offset, size)
            self._context.on_release(region, partial(self._free, start, start + padded))
            if self._separates:
                region.own_buffer = self._own_buffers[start] = _new_buffer(self._context, padded)
                bind, device = self._context.functions.vkBindBufferMemory, self._context.handle
                self._context.check(
                    bind(device, region.own_buffer, region.block.memory, offset), "allocating"
                )
            return region

    def trim(self, spare: int = 0) -> None:
        """Give empty blocks back to the driver, largest first, until `spare` bytes of them are left."""
        empty = sorted(filter(self._is_empty, self._blocks.values()), key=lambda block: block.size)
        while sum(block.size for block in empty) > spare:
            self._remove_hole(self._blocks.pop(empty.pop().number).number << _ADDRESS_BITS)

    def _is_empty(self, block: Block) -> bool:
        start = block.number << _ADDRESS_BITS
        return self._end_of.get(start) == start + block.size

    def _find_hole(self, size: int, alignment: int) -> int | None:
        """Return the address of a hole that fits.

        The smallest candidate may be too small once aligned. One that is larger by the alignment never is.
        """
        for least in (size, size + alignment):
            if (index := bisect_left(self._holes, (least, 0))) < len(self._holes):
                room, start = self._holes[index]
                if size + -start % alignment <= room:
                    return start
        return None

    def _grow(self, size: int) -> int:
        """Allocate a block of at least `size` bytes, and return its address."""
        block = Block(self._context, max(size, _BLOCK_BYTES), self._on_host)
        self._blocks[block.number] = block
        start = block.number << _ADDRESS_BITS
        self._add_hole(start, start + block.size)
        return start

    def _free(self, start: int, end: int) -> None:
        if start in self._own_buffers:
            self._context.destroy("Buffer", self._own_buffers.pop(start))
        if end in self._end_of:
            end = self._remove_hole(end)
        if start in self._start_of:
            self._remove_hole(start := self._start_of[start])
        self._add_hole(start, end)
        if self._is_empty(self._blocks[start >> _ADDRESS_BITS]):
            self.trim(_SPARE_BYTES)

    def _add_hole(self, start: int, end: int) -> None:
        if start < end:
            self._end_of[start], self._start_of[end] = end, start
            insort(self._holes, (end - start, start))

    def _remove_hole(self, start: int) -> int:
        """Remove the hole that begins at `start`, and return its end."""
        del self._holes[bisect_left(self._holes, (self._end_of[start] - start, start))]
        end = self._end_of.pop(start)
        del self._start_of[end]
        return end
