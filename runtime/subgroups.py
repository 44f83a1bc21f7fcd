"""Decides what a pipeline requires of its subgroups, and refuses what the device cannot promise."""

from math import prod

from vkiln.runtime.driver.descriptors import COMPUTE
from vkiln.runtime.driver.info import DeviceInfo
from vkiln.runtime.driver.requirements import COOPERATIVE_MATRIX
from vkiln.runtime.errors import ArgumentError, UnsupportedError
from vkiln.runtime.launch import require
from vkiln.runtime.library import Shader
from vkiln.runtime.reflection import EntryPoint, Module


def wanted_size(shader: Shader, entry: EntryPoint) -> int | None:
    """Return the subgroup size that the caller, the manifest or the source asks for, if any does."""
    if shader.subgroup_size and entry.subgroup_size not in (None, shader.subgroup_size):
        raise ArgumentError(
            f"{shader.label} has the subgroup size {entry.subgroup_size} in its source, "
            f"not {shader.subgroup_size}."
        )
    return shader.subgroup_size or entry.subgroup_size


def check_size(label: str, size: int, info: DeviceInfo) -> None:
    if size not in info.subgroup_sizes:
        offered = ", ".join(map(str, info.subgroup_sizes))
        reason = f"offers {offered}" if offered else "cannot fix their size (requiredSubgroupSizeStages)"
        raise UnsupportedError(f"{label} needs subgroups of {size}, but {info.name} {reason}.")


def requirements(
    info: DeviceInfo, shader: Shader, module: Module, entry: EntryPoint
) -> tuple[int | None, bool]:
    """Return the pipeline's requiredSubgroupSize, if it needs one, and whether it requires full subgroups."""
    label, limits, wanted = shader.label, info.limits, wanted_size(shader, entry)
    size, width, invocations = wanted or info.subgroup_size, entry.local_size[0], prod(entry.local_size)
    can_fill = "computeFullSubgroups" in info.features
    if shader.full_subgroups and not can_fill:
        raise UnsupportedError(f"{label} needs computeFullSubgroups, which {info.name} lacks.")
    if shader.full_subgroups and width % size:
        raise ArgumentError(
            f"{label} needs full subgroups of {size}, but its workgroup is {width} wide along x."
        )
    # Vulkan demands full subgroups for cooperative matrices, even where their size cannot be required.
    has_matrices = COOPERATIVE_MATRIX in module.capabilities
    full = shader.full_subgroups or (has_matrices and can_fill and width % size == 0)
    if not (wanted or full) or not _can_require(info):
        return None, full
    most = limits.max_compute_workgroup_subgroups
    if wanted and len(info.subgroup_sizes) > 1:
        require(label, f"subgroups of {size}", -(-invocations // size), "maxComputeWorkgroupSubgroups", most)
    return (size if invocations <= most * size else None), full


def _can_require(info: DeviceInfo) -> bool:
    return "subgroupSizeControl" in info.features and bool(
        info.limits.required_subgroup_size_stages & COMPUTE
    )
