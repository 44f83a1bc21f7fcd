"""The host side of convert.comp."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from vkiln.kernels.headers import type_id
from vkiln.kernels.launch import LibrarySource, as_bound, ceil_div, kernel_for, spread, workgroup_size
from vkiln.kernels.operation import Operation
from vkiln.kernels.tensors import LAYOUTS, Shape, check_tensor, element_type, reorder
from vkiln.runtime.array import Array
from vkiln.runtime.device import Device
from vkiln.runtime.dtypes import DTYPES
from vkiln.runtime.parsing import one_of
from vkiln.runtime.work import Work

_TILE = 2048  # elements: a few quads per invocation, in the 16 KiB of shared memory that every device has
_THREADS_ID = 10


class Convert(Operation):
    """Changes a tensor's type, its layout or both, in one pass. See docs/small-kernels.md.

    Args:
        dev: The device that runs the kernel.
        out_dtype: f32, f16, bf16, s8, u8 or s32. The default is the input's type.
        layout: "nchw" or "nhwc": the order of the input's axes.
        out_layout: The order of the output's axes. The default is `layout`, and the input may then have any
            rank.
        library: A Library or its path, in place of the built-in kernels.
    """

    def __init__(
        self,
        dev: Device,
        out_dtype: DTypeLike | None = None,
        layout: str = "nchw",
        out_layout: str | None = None,
        library: LibrarySource = None,
    ) -> None:
        super().__init__(dev, library)
        self.out_dtype = None if out_dtype is None else DTYPES[element_type(out_dtype, "out_dtype")]
        self.layout = one_of(layout, LAYOUTS, "layout")
        self.out_layout = self.layout if out_layout is None else one_of(out_layout, LAYOUTS, "out_layout")

    def _output_of(self, x: Array) -> tuple[Shape, np.dtype[Any]]:
        element_type(x.dtype, "x")
        dtype = x.dtype if self.out_dtype is None else self.out_dtype
        if self.layout == self.out_layout:
            return x.shape, dtype
        return reorder(check_tensor(x, "x", self.layout).shape, self.layout, self.out_layout), dtype

    def _bind(self, x: Array, out: Array) -> Work:
        matrices, rows, columns = self._as_matrices(x)
        tile_rows, tile_columns = _tile(rows, columns)
        # A quad is contiguous if rows (columns, for the output) are a multiple of 4 long, or fit in the tile
        # whole.
        whole_quads = rows * columns % 4 == 0
        constants: dict[int | str, int] = {
            "TILE_ROWS": tile_rows,
            "TILE_COLUMNS": tile_columns,
            "WIDE_LOADS": columns % 4 == 0 or (whole_quads and tile_columns == columns),
            "ALIGNED": rows % 4 == 0 or (whole_quads and tile_rows == rows),
            "OUT_TYPE": type_id(out),
            _THREADS_ID: workgroup_size(self.device),
        }
        dtype = element_type(x.dtype, "x")
        shader = self.library.get(kernel_for(self.device, self.library, "convert", dtype), dtype=dtype)
        kernel = self.device.kernel(shader, constants=constants, robust=False)
        groups = spread(matrices * ceil_div(rows, tile_rows) * ceil_div(columns, tile_columns))
        return kernel.bind(
            x=as_bound(shader, x), y=out.words(), matrices=matrices, rows=rows, columns=columns, groups=groups
        )

    def _as_matrices(self, x: Array) -> Shape:
        """The stack of matrices that the kernel is to transpose."""
        if self.layout != self.out_layout:
            n, c, h, w = reorder(x.shape, self.layout, "nchw")
            if c > 1 and h * w > 1:
                return (n, c, h * w) if self.layout == "nchw" else (n, h * w, c)
        return 1, 1, x.size


def _tile(rows: int, columns: int) -> tuple[int, int]:
    """A tile of up to _TILE elements. Each side is a multiple of 4, or the matrix's whole side."""
    if rows < 32:
        return rows, _TILE // rows // 4 * 4
    if 0 < columns < 64:
        return _TILE // columns // 4 * 4, columns
    return 32, 64
