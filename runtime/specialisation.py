"""Applies specialisation constants to a module, and checks the result against the device's limits."""

from collections.abc import Mapping
from functools import lru_cache
from math import prod
from typing import Any

from vkiln.runtime import subgroups
from vkiln.runtime.driver.descriptors import LayoutBinding
from vkiln.runtime.driver.info import DeviceInfo
from vkiln.runtime.driver.matrices import MatrixOffer, unsupported
from vkiln.runtime.driver.pipeline import PipelineSource
from vkiln.runtime.driver.requirements import COOPERATIVE_MATRIX, COOPERATIVE_MATRIX_NV
from vkiln.runtime.errors import ArgumentError, UnsupportedError
from vkiln.runtime.launch import check_local_size, require
from vkiln.runtime.library import Shader
from vkiln.runtime.reflection import EntryPoint, InvalidShaderError, Module, reflect
from vkiln.runtime.spirv.matrices import WORKGROUP, matrices_of

_LISTED_OFFERS = 8
# The kinds of descriptor that count against each of Vulkan's limits.
_LIMITED = {
    "storage buffers": ("storage",),
    "uniform buffers": ("uniform",),
    "storage images": ("storage_image", "storage_texel_buffer"),
    "sampled images": ("sampled_image", "combined_image_sampler", "uniform_texel_buffer"),
    "samplers": ("sampler", "combined_image_sampler"),
}


@lru_cache(maxsize=64)
def module_of(shader: Shader) -> Module:
    """Return a shader's reflection, which is cached."""
    try:
        return reflect(shader.spirv, check_code=True)
    except InvalidShaderError as error:
        raise InvalidShaderError(f"{shader.label}: {error}") from None


def _bits(constants: Mapping[int, bytes]) -> dict[int, int]:
    return {constant_id: int.from_bytes(value, "little") for constant_id, value in constants.items()}


def specialise(shader: Shader, name: str, constants: Mapping[int, bytes]) -> EntryPoint:
    """Return an entry point with the sizes that these constants give it."""
    if not constants:
        return module_of(shader).entry(name)
    return reflect(shader.spirv, _bits(constants)).entry(name)


def pipeline_source(
    info: DeviceInfo,
    shader: Shader,
    entry: EntryPoint,
    constants: Mapping[int, bytes],
    lengths: Mapping[str, int],
) -> PipelineSource:
    """Return all that is needed to create a pipeline, or raise if it exceeds a limit of the device.

    `entry` is already specialised with `constants`. `lengths` gives the length of each unsized descriptor
    array, by name.
    """
    label, limits = shader.label, info.limits
    bindings = tuple(
        LayoutBinding(b.set, b.binding, b.kind, lengths[b.names[0]] if b.count == 0 else b.count or 1)
        for b in entry.bindings
    )
    idle = {(b.set, b.binding): b for b in entry.idle_images + entry.idle_buffers}  # they may share a binding
    bindings += tuple(
        LayoutBinding(*slot, b.kind, b.count or 1, used=False)
        for slot, b in idle.items()
        if b.kind != "acceleration_structure"
    )
    push_end = max(
        [entry.push_bytes, *(f.offset + f.size for f in entry.push_constants + entry.launch_fields)]
    )
    check_local_size(label, entry.local_size, limits)
    if entry.conflicts:
        raise ArgumentError(f"{label}: with these constants, {entry.conflicts[0]}.")
    shared_limit = limits.max_compute_shared_memory_size
    require(label, "bytes of shared memory", entry.shared_bytes, "maxComputeSharedMemorySize", shared_limit)
    require(
        label, "bytes of push constants", push_end, "maxPushConstantsSize", limits.max_push_constants_size
    )
    _check_descriptors(label, bindings, limits)
    module = module_of(shader)
    if module.language == "opencl":
        subgroup_size = subgroups.wanted_size(shader, entry) or info.subgroup_size
        # clspv may read the workgroup size from constants even if the source has reqd_work_group_size.
        sizes = dict(zip(entry.local_size_ids, entry.local_size, strict=True))
        sizes |= {c.id: subgroup_size for c in entry.constants if c.name == "max_sub_group_size"}
        constants = {
            **constants,
            **{i: size.to_bytes(4, "little") for i, size in sizes.items() if i is not None},
        }
    if has_matrices(module):
        _check_matrices(info, shader, entry, constants)
    required, full = subgroups.requirements(info, shader, module, entry)
    return PipelineSource(
        label,
        shader.spirv,
        entry.name,
        constants,
        bindings,
        push_end + -push_end % 4,
        full,
        subgroup_size=required,
    )


def _check_descriptors(label: str, bindings: tuple[LayoutBinding, ...], limits: Any) -> None:
    sets = max((item.set + 1 for item in bindings), default=0)
    require(label, "descriptor sets", sets, "maxBoundDescriptorSets", limits.max_bound_descriptor_sets)
    for what, kinds in _LIMITED.items():
        if count := sum(item.length for item in bindings if item.kind in kinds):
            for scope in ("per stage descriptor", "descriptor set"):
                words = f"{scope} {what}".split()
                most = getattr(limits, "_".join(["max", *words]))
                require(label, what, count, "".join(["max", *map(str.title, words)]), most)
    total = sum(item.length for item in bindings if item.kind != "sampler")
    require(label, "buffers and images", total, "maxPerStageResources", limits.max_per_stage_resources)


def has_matrices(module: Module) -> bool:
    return COOPERATIVE_MATRIX in module.capabilities or COOPERATIVE_MATRIX_NV in module.capabilities


def _check_matrices(
    info: DeviceInfo, shader: Shader, entry: EntryPoint, constants: Mapping[int, bytes]
) -> None:
    """Drivers do not check a cooperative matrix's shape: they crash, or compute something else."""
    label, limits, invocations = shader.label, info.limits, prod(entry.local_size)
    matrices, products = matrices_of(shader.spirv, _bits(constants))
    offers = [MatrixOffer(s.m, s.n, s.k, s[3:]) for s in info.matrix_shapes] + [*info.other_matrix_offers]
    usable = [offer for offer in offers if offer.invocations in (0, invocations)]
    if lacking := next(unsupported(matrices, products, usable), None):
        kinds = {matrix.type for matrix in matrices}
        similar = [offer for offer in offers if offer.types[0] in kinds] or offers
        listing = "; ".join(dict.fromkeys(map(str, similar[:_LISTED_OFFERS])))
        listing += "; and more" if len(similar) > _LISTED_OFFERS else ""
        raise UnsupportedError(
            f"{label} needs {lacking}, which {info.name} lacks. It offers {listing or 'none'}."
        )
    if any(matrix.scope == WORKGROUP for matrix in matrices):
        needed = entry.shared_bytes + limits.cooperative_matrix_workgroup_scope_reserved_shared_memory
        what, most = "bytes of shared memory, with the driver's own", limits.max_compute_shared_memory_size
        require(label, what, needed, "maxComputeSharedMemorySize", most)
