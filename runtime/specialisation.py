"""Applies specialisation constants to a module, and checks the result against the device's limits."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from vkiln.runtime.driver.descriptors import COMPUTE, LayoutBinding
from vkiln.runtime.driver.info import DeviceInfo
from vkiln.runtime.driver.pipeline import PipelineSource
from vkiln.runtime.driver.requirements import COOPERATIVE_MATRIX
from vkiln.runtime.errors import ArgumentError, suggest
from vkiln.runtime.launch import check_local_size, require
from vkiln.runtime.library import Shader
from vkiln.runtime.reflection import EntryPoint, InvalidShaderError, Module, reflect
from vkiln.runtime.scalars import pack_scalar

ConstantValues = Mapping[Any, Any]  # by name or id


@lru_cache(maxsize=64)
def module_of(shader: Shader) -> Module:
    """Return a shader's reflection, which is cached."""
    try:
        return reflect(shader.spirv, check_code=True)
    except InvalidShaderError as error:
        raise InvalidShaderError(f"{shader.label}: {error}") from None


def pack_constants(label: str, entry: EntryPoint, values: ConstantValues) -> dict[int, bytes]:
    """Return the bytes of each given constant, by id."""
    by_name = {constant.name: constant for constant in entry.constants}
    known = by_name | {constant.id: constant for constant in entry.constants}
    packed: dict[int, bytes] = {}
    for key, value in values.items():
        if key not in known:
            raise ArgumentError(
                f"{label} has no specialisation constant {key!r}.{suggest(str(key), by_name)}"
            )
        data = pack_scalar(known[key].type, value, f"{label}: {known[key].name}")
        if packed.setdefault(known[key].id, data) != data:
            raise ArgumentError(f"{label}: the constant {known[key].name} is given two different values.")
    return packed


def specialise(shader: Shader, name: str, constants: Mapping[int, bytes]) -> EntryPoint:
    """Return an entry point with the sizes that these constants give it."""
    if not constants:
        return module_of(shader).entry(name)
    return reflect(shader.spirv, {id_: int.from_bytes(v, "little") for id_, v in constants.items()}).entry(
        name
    )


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
        for b in entry.buffers
    )
    bindings += tuple(
        LayoutBinding(b.set, b.binding, b.kind, b.count or 1, used=False) for b in entry.idle_buffers
    )
    push_end = max(
        [entry.push_bytes, *(f.offset + f.size for f in entry.push_constants + entry.launch_fields)]
    )
    check_local_size(label, entry.local_size, limits)
    shared_limit = limits.max_compute_shared_memory_size
    require(label, "bytes of shared memory", entry.shared_bytes, "maxComputeSharedMemorySize", shared_limit)
    require(
        label, "bytes of push constants", push_end, "maxPushConstantsSize", limits.max_push_constants_size
    )
    sets = max((item.set + 1 for item in bindings), default=0)
    require(label, "descriptor sets", sets, "maxBoundDescriptorSets", limits.max_bound_descriptor_sets)
    for kind in ("storage", "uniform"):
        count = sum(item.length for item in bindings if item.kind == kind)
        most = getattr(limits, f"max_per_stage_descriptor_{kind}_buffers")
        require(label, f"{kind} buffers", count, f"maxPerStageDescriptor{kind.title()}Buffers", most)
    module = module_of(shader)
    if module.language == "opencl":
        # clspv may read the workgroup size from constants even if the source has reqd_work_group_size.
        sizes = dict(zip(entry.local_size_ids, entry.local_size, strict=True))
        sizes |= {c.id: info.subgroup_size for c in entry.constants if c.name == "max_sub_group_size"}
        constants = {
            **constants,
            **{i: size.to_bytes(4, "little") for i, size in sizes.items() if i is not None},
        }
    full_subgroups = COOPERATIVE_MATRIX in module.capabilities and _can_fill_subgroups(info, entry)
    return PipelineSource(
        label, shader.spirv, entry.name, constants, bindings, push_end + -push_end % 4, full_subgroups
    )


def _can_fill_subgroups(info: DeviceInfo, entry: EntryPoint) -> bool:
    """Whether the pipeline may require full subgroups, which cooperative matrices depend on."""
    return (
        {"subgroupSizeControl", "computeFullSubgroups"} <= info.features
        and bool(info.limits.required_subgroup_size_stages & COMPUTE)
        and entry.local_size[0] % info.subgroup_size == 0
    )
