"""Compute pipelines. They compile outside the lock and the GIL, so threads can compile in parallel."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

from vkiln.runtime.driver.api import NULL, Handle, chain, enumerate_all, ffi, text, vk
from vkiln.runtime.driver.context import Context
from vkiln.runtime.driver.descriptors import COMPUTE, Layout, LayoutBinding
from vkiln.runtime.driver.pipeline_cache import PipelineCache
from vkiln.runtime.spirv.binary import Binary, strip_non_semantic
from vkiln.runtime.spirv.usage import reads_length

_STATISTIC_MEMBERS = ["b32", "i64", "u64", "f64"]  # by VkPipelineExecutableStatisticFormatKHR
_UNCHECKED = vk.VK_PIPELINE_ROBUSTNESS_BUFFER_BEHAVIOR_DISABLED_EXT


@dataclass(frozen=True)
class PipelineSource:
    """All that a pipeline is created from. `constants` has the specialisation constants' bytes, by id."""

    label: str
    spirv: bytes
    entry: str
    constants: Mapping[int, bytes]
    bindings: tuple[LayoutBinding, ...]
    push_bytes: int
    full_subgroups: bool
    robust: bool = True  # whether accesses to buffers are bounds-checked
    subgroup_size: int | None = None  # to require of the driver

    def reads_length(self, descriptor_set: int, binding: int) -> bool:
        """Whether it may call length() on a binding, so that a longer one would change what it computes."""
        return _reads_length(self.spirv, descriptor_set, binding)


@dataclass(frozen=True, eq=False)
class Pipeline:
    """A VkPipeline, which is destroyed some time after this object is dropped."""

    handle: Handle
    layout: Layout
    source: PipelineSource


class Compiler:
    """Creates a device's pipelines, and shares layouts between them."""

    def __init__(self, context: Context, cache_folder: Path | None) -> None:
        self._context = context
        self._layouts: dict[tuple[tuple[LayoutBinding, ...], int], Layout] = {}
        self.cache = PipelineCache(context, cache_folder)

    def compile(self, source: PipelineSource, flags: int = 0) -> Pipeline:
        """Create a pipeline. `flags` are VkPipelineCreateFlags."""
        context = self._context
        _lease = context.lease()
        layout, handle = self._layout(source), ffi.new("VkPipeline*")
        allows_non_semantic = "VK_KHR_shader_non_semantic_info" in context.info.extensions
        spirv = source.spirv if allows_non_semantic else strip_non_semantic(source.spirv)
        code = vk.VkShaderModuleCreateInfo(codeSize=len(spirv), pCode=spirv)
        module = context.create("ShaderModule", code)
        try:
            specialisation = _specialisation(source.constants)
            size = vk.VkPipelineShaderStageRequiredSubgroupSizeCreateInfo(
                requiredSubgroupSize=source.subgroup_size or 0
            )
            stage = vk.VkPipelineShaderStageCreateInfo(
                stage=COMPUTE, module=module, pName=source.entry, pSpecializationInfo=specialisation
            )
            if source.full_subgroups:
                stage.flags = vk.lib.VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT
            if source.subgroup_size:
                stage.pNext = chain(size)
            info = vk.VkComputePipelineCreateInfo(flags=flags, stage=stage, layout=layout.handle)
            if not source.robust and "robustBufferAccess" in context.info.features:
                unchecked = vk.VkPipelineRobustnessCreateInfoEXT(
                    storageBuffers=_UNCHECKED, uniformBuffers=_UNCHECKED
                )
                info.pNext = chain(unchecked)
            result = context.functions.vkCreateComputePipelines(
                context.handle, self.cache.handle(), 1, ffi.addressof(info), NULL, handle
            )
            pipeline = Pipeline(handle[0], layout, source)
            context.on_release(pipeline, partial(context.destroy, "Pipeline", handle[0]))
        finally:
            context.destroy("ShaderModule", module)
        context.check(result, f"compiling {source.label}")
        return pipeline

    def statistics(self, source: PipelineSource) -> dict[str, int | float]:
        """Compile again, asking the driver to report on the result."""
        context = self._context
        _lease = context.lease()
        if "pipelineExecutableInfo" not in context.info.features:
            return {}
        pipeline = self.compile(source, vk.VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR)
        executable = vk.VkPipelineExecutableInfoKHR(pipeline=pipeline.handle)
        query, blank = (
            context.functions.vkGetPipelineExecutableStatisticsKHR,
            vk.VkPipelineExecutableStatisticKHR(),
        )
        return {
            text(item.name): getattr(item.value, _STATISTIC_MEMBERS[item.format])
            for item in enumerate_all(query, context.handle, ffi.addressof(executable), blank=blank)
        }

    def _layout(self, source: PipelineSource) -> Layout:
        key = source.bindings, source.push_bytes
        with self._context.lock:
            if key not in self._layouts:
                self._layouts[key] = Layout(self._context, *key)
            return self._layouts[key]


def _specialisation(constants: Mapping[int, bytes]) -> Handle:
    entries = [
        vk.VkSpecializationMapEntry(constant, 8 * index, len(value))
        for index, (constant, value) in enumerate(constants.items())
    ]
    data = struct.pack("8s" * len(constants), *constants.values())
    return vk.VkSpecializationInfo(pMapEntries=entries, dataSize=len(data), pData=ffi.from_buffer(data))


@lru_cache(maxsize=1024)
def _reads_length(spirv: bytes, descriptor_set: int, binding: int) -> bool:
    return reads_length(Binary(spirv), descriptor_set, binding)
