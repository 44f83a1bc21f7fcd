"""What the host classes share: finding the built kernels, and sizing dispatches."""

from os import PathLike

from vkiln.runtime import paths
from vkiln.runtime.library import Library

LibrarySource = Library | str | PathLike[str] | None

GROUPS_PER_AXIS = 65_535  # every Vulkan device allows at least this many


def open_library(library: LibrarySource) -> Library:
    """The caller's library, or else the built-in kernels."""
    return library if isinstance(library, Library) else Library(library or paths.builtin_library())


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
