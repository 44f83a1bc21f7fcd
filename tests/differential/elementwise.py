"""Kernels that apply one expression to vectors of `x`, `y` and `z`."""

from tests.differential.sample import ITEMS, TYPES, write_kernel

COUNT = ITEMS * 48  # elements: a whole number of vectors, of any width, for each invocation
WIDTHS = [1, 1, 1, 2, 3, 4, 4, 8, 16]


def vector(name, width):
    return f"{name}{width if width > 1 else ''}"


def elementwise(code, arrays, width):
    """`code` is statements that set `r`, and `r2` if there is an `out2`."""
    names = {dtype: name for name, dtype in TYPES.items()}
    before, after = [], []
    for name, array in arrays.items():
        kind = vector(names[array.dtype.type], width)
        if name.startswith("out"):
            result = name.replace("out", "r")
            before.append(f"{kind} {result};")
            after.append(f"vstore{width}({result}, i, {name});" if width > 1 else f"{name}[i] = {result};")
        else:
            load = f"vload{width}(i, {name})" if width > 1 else f"{name}[i]"
            before.append(f"{kind} {name[0]} = {load};")
    loop = f"for (int i = id; i < {COUNT // width}; i += {ITEMS}) {{"
    return write_kernel([loop, *before, code, *after, "}"], arrays)
