"""The size of a launch, and the checks of a kernel and a launch against the device's limits."""

import operator
from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from vkiln.runtime.errors import ArgumentError, UnsupportedError

Extent = int | Sequence[int]
_MAX_DEFAULT_INVOCATIONS = 128  # in a workgroup that the runtime sizes; every Vulkan device allows 128


def as_extent(value: Extent, name: str, least: int = 0) -> tuple[int, ...]:
    """Return one to three sizes as (x, y, z), padded with ones."""
    try:
        sizes = tuple(map(operator.index, value if np.iterable(value) else [value]))
    except TypeError:
        sizes = ()
    if not 1 <= len(sizes) <= 3 or min(sizes) < least:
        raise ArgumentError(f"{name} must be one to three integers of at least {least}, not {value!r}.")
    return (*sizes, 1, 1)[:3]


def dividing_local_size(grid: Sequence[int], limits: Any) -> tuple[int, ...]:
    """Choose a workgroup size that divides the grid, because OpenCL kernels often check no bounds."""
    sizes: list[int] = []
    for extent, most in zip(grid, limits.max_compute_work_group_size, strict=True):
        room = min(most, _MAX_DEFAULT_INVOCATIONS // prod(sizes))
        sizes.append(next(size for size in range(room, 0, -1) if max(extent, 1) % size == 0))
    return tuple(sizes)


def require(label: str, what: str, needed: int, limit_name: str, limit: int, advice: str = "") -> None:
    """Raise UnsupportedError, naming the Vulkan limit, if `needed` exceeds it."""
    if needed > limit:
        raise UnsupportedError(f"{label} needs {needed:,} {what}, but {limit_name} is {limit:,}.{advice}")


def check_local_size(label: str, local_size: Sequence[int], limits: Any) -> None:
    if min(local_size) < 1:
        raise ArgumentError(f"{label} has the workgroup size {tuple(local_size)}, which is empty.")
    for axis, (size, most) in enumerate(zip(local_size, limits.max_compute_work_group_size, strict=True)):
        require(label, f"invocations along {'xyz'[axis]}", size, f"maxComputeWorkGroupSize[{axis}]", most)
    most = limits.max_compute_work_group_invocations
    require(label, "invocations in a workgroup", prod(local_size), "maxComputeWorkGroupInvocations", most)


def check_groups(label: str, groups: Sequence[int], local_size: Sequence[int], limits: Any) -> None:
    for axis, (count, most) in enumerate(zip(groups, limits.max_compute_work_group_count, strict=True)):
        if count > most or count * local_size[axis] > 1 << 32:
            advice = " Spread the launch over more axes, or give each invocation more to do."
            where = f"along {'xyz'[axis]}"
            require(label, f"workgroups {where}", count, f"maxComputeWorkGroupCount[{axis}]", most, advice)
            require(
                label, f"invocations {where}", count * local_size[axis], "the range of their ids", 1 << 32
            )
