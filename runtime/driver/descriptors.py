"""Pipeline layouts, and the descriptor sets that point a layout's bindings at memory."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from vkiln.runtime.driver.api import NULL, Handle, ffi, vk
from vkiln.runtime.driver.context import Context
from vkiln.runtime.driver.hazards import Footprint
from vkiln.runtime.driver.memory import Region

COMPUTE = vk.VK_SHADER_STAGE_COMPUTE_BIT
_TYPES = {"storage": vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, "uniform": vk.VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER}
_GROUPS_PER_POOL = 64


class Slot(NamedTuple):
    set: int
    binding: int
    kind: str
    length: int
    used: bool = True  # an unused slot stays empty, but NVIDIA's compiler crashes if the layout lacks it


class Layout:
    """Shared by all pipelines with the same slots. Its descriptor sets are rewritten, never freed."""

    def __init__(self, context: Context, slots: Sequence[Slot], push_bytes: int) -> None:
        self._context, self._slots = context, slots
        self.set_count = max((slot.set + 1 for slot in slots), default=0)
        self._set_layouts = [self._set_layout(index) for index in range(self.set_count)]
        ranges = [vk.VkPushConstantRange(COMPUTE, 0, push_bytes)] if push_bytes else []
        info = vk.VkPipelineLayoutCreateInfo(pSetLayouts=self._set_layouts, pPushConstantRanges=ranges)
        self.handle = context.create_permanent("PipelineLayout", info)
        self._unused: list[Handle] = []  # each is an array of `set_count` sets
        self._used = [slot for slot in slots if slot.used]
        self._targets = ffi.new("VkDescriptorBufferInfo[]", sum(slot.length for slot in self._used))
        self._writes = ffi.new("VkWriteDescriptorSet[]", len(self._used))
        first = 0
        for write, slot in zip(self._writes, self._used, strict=True):
            write.sType = vk.VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET
            write.dstBinding, write.descriptorType = slot.binding, _TYPES[slot.kind]
            write.descriptorCount, write.pBufferInfo = slot.length, self._targets + first
            first += slot.length

    def _set_layout(self, index: int) -> Handle:
        bindings = [
            vk.VkDescriptorSetLayoutBinding(slot.binding, _TYPES[slot.kind], slot.length, COMPUTE)
            for slot in self._slots
            if slot.set == index
        ]
        info = vk.VkDescriptorSetLayoutCreateInfo(pBindings=bindings)
        return self._context.create_permanent("DescriptorSetLayout", info)

    def write_sets(self, owner: object, regions: Sequence[Region]) -> Handle:
        """Return sets that point at `regions`, in slot order. They are `owner`'s until it is gone."""
        context = self._context
        with context.lock:
            context.lease()
            if not self._slots:
                return NULL
            context.collect()
            if not self._unused:
                self._add_pool()
            sets = self._unused.pop()
            context.on_release(owner, partial(self._unused.append, sets))
            # An empty range is not allowed; one byte still gives a kernel's length() zero.
            self._targets[0 : len(regions)] = [(r.block.buffer, r.offset, r.size or 1) for r in regions]
            for write, slot in zip(self._writes, self._used, strict=True):
                write.dstSet = sets[slot.set]
            context.functions.vkUpdateDescriptorSets(context.handle, len(self._used), self._writes, 0, NULL)
            return sets

    def _add_pool(self) -> None:
        context = self._context
        totals = Counter(slot.kind for slot in self._slots for _ in range(slot.length))
        sizes = [vk.VkDescriptorPoolSize(_TYPES[kind], n * _GROUPS_PER_POOL) for kind, n in totals.items()]
        info = vk.VkDescriptorPoolCreateInfo(maxSets=self.set_count * _GROUPS_PER_POOL, pPoolSizes=sizes)
        pool = context.create_permanent("DescriptorPool", info)
        request = vk.VkDescriptorSetAllocateInfo(descriptorPool=pool, pSetLayouts=self._set_layouts)
        for _ in range(_GROUPS_PER_POOL):
            sets = ffi.new("VkDescriptorSet[]", self.set_count)
            result = context.functions.vkAllocateDescriptorSets(context.handle, ffi.addressof(request), sets)
            context.check(result, "allocating descriptor sets")
            self._unused.append(sets)


class Bindings:
    """The memory that a call is bound to. It never changes, and keeps that memory alive."""

    __slots__ = ("__weakref__", "footprint", "regions", "sets", "writes_host")

    def __init__(self, layout: Layout, uses: Sequence[tuple[Region, bool]]) -> None:
        """`uses` has each descriptor's region, in slot order, and whether the kernel writes it."""
        self.regions = [region for region, _ in uses]
        self.sets = layout.write_sets(self, self.regions)
        self.footprint = Footprint(
            [region.span for region, written in uses if not written],
            [region.span for region, written in uses if written],
        )
        self.writes_host = any(written and region.on_host for region, written in uses)
