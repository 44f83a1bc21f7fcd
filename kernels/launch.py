"""What the host classes share: finding the built kernels, and sizing dispatches."""

from __future__ import annotations

from os import PathLike
from typing import TYPE_CHECKING

from vkiln.runtime import paths
from vkiln.runtime.dtypes import DTYPES
from vkiln.runtime.library import Library, Shader

if TYPE_CHECKING:  # reports on stored results import this module, and must not load Vulkan
    from vkiln.runtime.array import Array
    from vkiln.runtime.device import Device

LibrarySource = Library | str | PathLike[str] | None

GROUPS_PER_AXIS = 65_535  # every Vulkan device allows at least this many
BY_WORDS = "_words"  # ends the name of a kernel that needs no 8- or 16-bit storage


def open_library(library: LibrarySource) -> Library:
    """The caller's library, or else the built-in kernels."""
    return library if isinstance(library, Library) else Library(library or paths.builtin_library())


def kernel_for(dev: Device, library: Library, kernel: str, dtype: str, *needs: str) -> str:
    """`kernel`, or its twin that goes by 32-bit words if the device cannot load a `dtype` on its own.

    `needs` are further features without which the twin is to be used.
    """
    bits, twin = 8 * DTYPES[dtype].itemsize, kernel + BY_WORDS
    storage = [f"storageBuffer{bits}BitAccess"] if bits < 32 else []
    return kernel if dev.info.features >= {*storage, *needs} or twin not in library else twin


def as_bound(shader: Shader, array: Array) -> Array:
    """`array`, in the form that a kernel from `kernel_for` takes."""
    return array.words() if shader.name.endswith(BY_WORDS) else array


def storage_bindings(shader: Shader) -> int:
    """How many storage buffers a shader takes, with its default constants."""
    from vkiln.runtime.specialisation import module_of  # late import: it loads Vulkan

    entries = module_of(shader).entry_points
    return max(sum(each.count or 1 for each in entry.buffers if each.kind == "storage") for entry in entries)


def constant_names(shader: Shader) -> set[str]:
    """The names of a shader's specialisation constants."""
    from vkiln.runtime.specialisation import module_of  # late import: it loads Vulkan

    return {constant.name for entry in module_of(shader).entry_points for constant in entry.constants}


def on_nvidia(dev: Device) -> bool:
    """Whether the driver is NVIDIA's own, for whose compiler the kernels were tuned."""
    return dev.info.driver.startswith("NVIDIA")


def max_invocations(dev: Device) -> int:
    """The size of the device's largest one-dimensional workgroup."""
    limits = dev.info.limits
    return int(min(limits.max_compute_work_group_invocations, limits.max_compute_work_group_size[0]))


def workgroup_size(dev: Device) -> int:
    """256 invocations, or else the 128 that every device allows."""
    return 256 if max_invocations(dev) >= 256 else 128


def opencl_local_size(x: int, y: int = 1) -> dict[int | str, int]:
    """The constants that set the work-group size of an OpenCL C kernel whose source fixes none."""
    return {0: x, 1: y, 2: 1}


def ceil_div(n: int, d: int) -> int:
    return -(-n // d)


def spread(groups: int) -> tuple[int, int]:
    """Lay at least `groups` workgroups out on two axes. A kernel numbers them with `workgroup_index()`."""
    rows = max(1, ceil_div(groups, GROUPS_PER_AXIS))
    return ceil_div(groups, rows), rows


def divisor(d: int) -> tuple[int, int, int, int]:
    """(d, multiplier, shift, 0), with which the prelude's `quotient` and `modulo` divide by multiplying.

    The method is Granlund and Montgomery's.
    """
    shift = (d - 1).bit_length()
    return d, (2**32 * (2**shift - d)) // d + 1, shift, 0
