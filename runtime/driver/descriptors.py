"""Pipeline layouts, and the descriptor sets that point a layout's bindings at memory."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple, Protocol

from vkiln.runtime.driver.api import NULL, Handle, ffi, vk
from vkiln.runtime.driver.context import Context
from vkiln.runtime.driver.hazards import Footprint, Span

COMPUTE = vk.VK_SHADER_STAGE_COMPUTE_BIT
_TYPES = {
    "storage": vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
    "uniform": vk.VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER,
    "storage_image": vk.VK_DESCRIPTOR_TYPE_STORAGE_IMAGE,
    "sampled_image": vk.VK_DESCRIPTOR_TYPE_SAMPLED_IMAGE,
    "sampler": vk.VK_DESCRIPTOR_TYPE_SAMPLER,
    "combined_image_sampler": vk.VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER,
    "storage_texel_buffer": vk.VK_DESCRIPTOR_TYPE_STORAGE_TEXEL_BUFFER,
    "uniform_texel_buffer": vk.VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER,
}
_CALLS_PER_POOL = 64


class Resource(Protocol):
    """What one descriptor points at: a Region, a TexelView or an ImageResource. It keeps its memory alive."""

    @property
    def descriptor(self) -> tuple[Handle, ...]:
        """The members of a VkDescriptorBufferInfo or VkDescriptorImageInfo, or a VkBufferView alone."""

    @property
    def span(self) -> Span: ...

    @property
    def on_host(self) -> bool: ...


class LayoutBinding(NamedTuple):
    """One binding of a pipeline layout. `kind` is its descriptor type; `length` counts descriptors."""

    set: int
    binding: int
    kind: str
    length: int
    # An unused binding is declared in the module but never accessed, and gets no descriptor. Vulkan lets the
    # layout omit it, but NVIDIA's driver then crashes while compiling the pipeline.
    used: bool = True


class Layout:
    """A VkPipelineLayout, shared by all pipelines with the same bindings, and its descriptor sets.

    Sets are never freed. When their owner is dropped they go on a free list, and are rewritten for the next.
    """

    def __init__(self, context: Context, bindings: Sequence[LayoutBinding], push_bytes: int) -> None:
        self._context, self._bindings = context, bindings
        self.set_count = max((item.set + 1 for item in bindings), default=0)
        self._set_layouts = [self._set_layout(index) for index in range(self.set_count)]
        ranges = [vk.VkPushConstantRange(COMPUTE, 0, push_bytes)] if push_bytes else []
        info = vk.VkPipelineLayoutCreateInfo(pSetLayouts=self._set_layouts, pPushConstantRanges=ranges)
        self.handle = context.create_permanent("PipelineLayout", info)
        self._unused: list[Handle] = []  # each is an array of `set_count` sets
        self._used = [item for item in bindings if item.used]
        self._targets = ffi.new("VkDescriptorBufferInfo[]", sum(item.length for item in self._used))
        self._only_buffers = all(item.kind in ("storage", "uniform") for item in self._used)
        self._writes = ffi.new("VkWriteDescriptorSet[]", len(self._used))
        first = 0
        for write, item in zip(self._writes, self._used, strict=True):
            write.sType = vk.VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET
            write.dstBinding, write.descriptorType = item.binding, _TYPES[item.kind]
            write.descriptorCount, write.pBufferInfo = item.length, self._targets + first
            first += item.length

    def _set_layout(self, index: int) -> Handle:
        bindings = [
            vk.VkDescriptorSetLayoutBinding(item.binding, _TYPES[item.kind], item.length, COMPUTE)
            for item in self._bindings
            if item.set == index
        ]
        info = vk.VkDescriptorSetLayoutCreateInfo(pBindings=bindings)
        return self._context.create_permanent("DescriptorSetLayout", info)

    def write_sets(self, owner: object, resources: Sequence[Resource]) -> Handle:
        """Return descriptor sets for `resources`, in binding order. They last as long as `owner`."""
        context = self._context
        with context.lock:
            context.lease()
            if not self._bindings:
                return NULL
            context.collect()
            if not self._unused:
                self._add_pool()
            sets = self._unused.pop()
            context.on_release(owner, partial(self._unused.append, sets))
            descriptors = [resource.descriptor for resource in resources]
            if self._only_buffers:
                self._targets[0 : len(descriptors)] = descriptors
            else:
                _keep = self._point_writes_at(descriptors)
            for write, item in zip(self._writes, self._used, strict=True):
                write.dstSet = sets[item.set]
            context.functions.vkUpdateDescriptorSets(context.handle, len(self._used), self._writes, 0, NULL)
            return sets

    def _point_writes_at(self, descriptors: list[tuple[Handle, ...]]) -> list[Handle]:
        """Give each write a new array of its own type of struct. The caller keeps the arrays alive."""
        arrays, remaining = [], iter(descriptors)
        for write, item in zip(self._writes, self._used, strict=True):
            mine = list(islice(remaining, item.length))
            if item.kind in ("storage", "uniform"):
                write.pBufferInfo = array = ffi.new("VkDescriptorBufferInfo[]", mine)
            elif item.kind.endswith("texel_buffer"):
                write.pTexelBufferView = array = ffi.new("VkBufferView[]", [view for (view,) in mine])
            else:
                write.pImageInfo = array = ffi.new("VkDescriptorImageInfo[]", mine)
            arrays.append(array)
        return arrays

    def _add_pool(self) -> None:
        context = self._context
        totals = Counter(item.kind for item in self._bindings for _ in range(item.length))
        sizes = [vk.VkDescriptorPoolSize(_TYPES[kind], n * _CALLS_PER_POOL) for kind, n in totals.items()]
        info = vk.VkDescriptorPoolCreateInfo(maxSets=self.set_count * _CALLS_PER_POOL, pPoolSizes=sizes)
        pool = context.create_permanent("DescriptorPool", info)
        request = vk.VkDescriptorSetAllocateInfo(descriptorPool=pool, pSetLayouts=self._set_layouts)
        for _ in range(_CALLS_PER_POOL):
            sets = ffi.new("VkDescriptorSet[]", self.set_count)
            result = context.functions.vkAllocateDescriptorSets(context.handle, ffi.addressof(request), sets)
            context.check(result, "allocating descriptor sets")
            self._unused.append(sets)


class Bindings:
    """The descriptor sets of one call. They never change, and keep the memory that they point at alive."""

    __slots__ = ("__weakref__", "footprint", "sets", "uses", "writes_host")

    def __init__(self, layout: Layout, uses: Sequence[tuple[Resource, bool]]) -> None:
        """`uses` has each descriptor's resource, in binding order, and whether the kernel writes it."""
        self.uses, self.sets = uses, layout.write_sets(self, [region for region, _ in uses])
        self.footprint = Footprint(
            [region.span for region, written in uses if not written],
            [region.span for region, written in uses if written],
        )
        self.writes_host = any(written and region.on_host for region, written in uses)
