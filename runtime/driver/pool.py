"""Memory, sub-allocated from large blocks: drivers allow few allocations, and make each one slowly."""

from bisect import bisect_left, insort
from contextlib import nullcontext, suppress
from functools import partial

from vkiln.runtime.driver.api import Handle, vk
from vkiln.runtime.driver.context import Context
from vkiln.runtime.driver.errors import OutOfMemoryError
from vkiln.runtime.driver.memory import ADDRESS_BITS, PADDING, Block, Region, new_buffer

_BLOCK_BYTES = 32 << 20
_SPARE_BYTES = 256 << 20  # of empty blocks kept for reuse


def _buffer_granularity(context: Context) -> int:
    """The bytes of memory that the smallest VkBuffer occupies, as a power of two."""
    buffer = new_buffer(context, 1)
    needs = vk.vkGetBufferMemoryRequirements(context.handle, buffer)
    context.destroy("Buffer", buffer)
    return 1 << int(max(needs.alignment, needs.size) - 1).bit_length()


class Pool:
    """A best-fit allocator for one kind of memory. A hole is a free range; neighbouring holes merge.

    A pool with `image_types`, a bit mask of memory types, holds only images. As they never lie next to a
    buffer, bufferImageGranularity does not apply.
    """

    def __init__(self, context: Context, on_host: bool, image_types: int = 0) -> None:
        self._context, self._on_host, self._image_types = context, on_host, image_types
        limits = context.info.limits
        self._alignment = max(
            PADDING,
            limits.min_storage_buffer_offset_alignment,
            limits.min_uniform_buffer_offset_alignment,
            limits.min_texel_buffer_offset_alignment,
        )
        # Without robustBufferAccess2, a stray write is only kept within the memory of its VkBuffer.
        features = () if image_types else context.info.features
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

    def allocate(self, size: int, alignment: int = 1, spill: bool = False) -> Region:
        """Return a region of `size` bytes, which is freed after it and all its parts are dropped.

        With `spill`, a slower type of memory will do if the best is full.
        """
        # Large arrays start on a cache line, so that a subgroup's contiguous loads do not straddle two.
        alignment = max(alignment, self._alignment, 1 if size < 256 else 256)
        padded = -(-max(size, 1) // alignment) * alignment
        if padded > self._largest:
            raise OutOfMemoryError(
                f"Out of memory: {size:,} bytes is more than one allocation can hold on this device "
                f"(maxMemoryAllocationSize is {self._largest:,})."
            )
        with self._context.lock:
            self._context.lease()
            self._context.collect()
            hole = self._find_hole(padded, alignment) or self._grow(padded, spill)
            start = hole + -hole % alignment
            end = self._remove_hole(hole)
            self._add_hole(hole, start)
            self._add_hole(start + padded, end)
            number, offset = divmod(start, 1 << ADDRESS_BITS)
            region = Region(self._blocks[number], offset, size)
            self._context.on_release(region, partial(self._free, start, start + padded))
            if self._separates:
                region.own_buffer = self._own_buffers[start] = new_buffer(self._context, padded)
                bind, device = self._context.functions.vkBindBufferMemory, self._context.handle
                self._context.check(
                    bind(device, region.own_buffer, region.block.memory, offset), "allocating"
                )
            return region

    def trim(self, spare: int = 0) -> None:
        """Give empty blocks back to the driver, largest first, until `spare` bytes of them are left."""
        empty = sorted(filter(self._is_empty, self._blocks.values()), key=lambda block: block.size)
        while sum(block.size for block in empty) > spare:
            self._remove_hole(self._blocks.pop(empty.pop().number).number << ADDRESS_BITS)

    def _is_empty(self, block: Block) -> bool:
        start = block.number << ADDRESS_BITS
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

    def _grow(self, size: int, spill: bool) -> int:
        """Allocate a block of at least `size` bytes, and return its address."""
        new_block = partial(Block, self._context, on_host=self._on_host, image_types=self._image_types)
        block = None
        if size < _BLOCK_BYTES:
            with suppress(OutOfMemoryError) if spill else nullcontext():  # the last resort is an exact fit
                block = new_block(_BLOCK_BYTES, spill=spill)
        block = block or new_block(size, spill=spill)
        self._blocks[block.number] = block
        start = block.number << ADDRESS_BITS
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
        if self._is_empty(block := self._blocks[start >> ADDRESS_BITS]):
            # A spilled block is not kept, or later arrays would get slow memory while fast memory is free.
            self.trim(0 if block.is_spilled else _SPARE_BYTES)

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
