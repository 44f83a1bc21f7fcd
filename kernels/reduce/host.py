"""The host side of reduce.cl."""

from collections.abc import Iterator
from itertools import groupby
from math import prod
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from vkiln.kernels.launch import (
    LibrarySource,
    as_bound,
    ceil_div,
    kernel_for,
    opencl_local_size,
    spread,
    workgroup_size,
)
from vkiln.kernels.operation import Operation
from vkiln.kernels.tensors import Shape, element_type
from vkiln.runtime.array import Array
from vkiln.runtime.device import Device
from vkiln.runtime.dtypes import DTYPES
from vkiln.runtime.errors import ArgumentError
from vkiln.runtime.parsing import one_of
from vkiln.runtime.work import Steps, Work

_RESULT_TYPES = {"f32": "f32", "f16": "f32", "bf16": "f32", "f64": "f64", "s32": "s32", "s64": "s64"}
_LANES = 32  # neighbouring work-items that should read neighbouring elements
_MIN_PER_ITEM, _MAX_PER_ITEM = 8, 32  # elements for one work-item


class Reduce(Operation):
    """The sum, minimum or maximum along some axes of an array of any rank. See docs/small-kernels.md.

    Args:
        dev: The device that runs the kernel.
        op: "sum", "min" or "max".
        axis: The axis or axes to reduce, as in NumPy. The default is all of them.
        keepdims: Whether the reduced axes stay in the result, with a size of 1.
        library: A Library or its path, in place of the built-in kernels.
    """

    def __init__(
        self,
        dev: Device,
        op: str,
        axis: int | tuple[int, ...] | None = None,
        keepdims: bool = False,
        library: LibrarySource = None,
    ) -> None:
        super().__init__(dev, library)
        self.op, self.axis, self.keepdims = one_of(op, ("sum", "min", "max"), "op"), axis, keepdims

    def _axes(self, shape: Shape) -> tuple[int, ...]:
        try:
            axes = normalize_axis_tuple(range(len(shape)) if self.axis is None else self.axis, len(shape))
        except (ValueError, TypeError) as error:
            raise ArgumentError(f"Cannot reduce the shape {shape} along {self.axis!r}: {error}.") from None
        if self.op != "sum" and any(shape[axis] == 0 for axis in axes):
            raise ArgumentError(f"The shape {shape} has no elements to take the {self.op} of.")
        return tuple(axes)

    def _output_of(self, x: Array) -> tuple[Shape, np.dtype[Any]]:
        dtype, axes = _RESULT_TYPES[element_type(x.dtype, "x", (*_RESULT_TYPES,))], self._axes(x.shape)
        shape = [
            1 if axis in axes else size
            for axis, size in enumerate(x.shape)
            if self.keepdims or axis not in axes
        ]
        return tuple(shape), DTYPES["s64" if (self.op, dtype) == ("sum", "s32") else dtype]

    def _bind(self, x: Array, out: Array) -> Work:
        if x.size == 0:
            return self.device.bind_fill(out, 0)
        threads = workgroup_size(self.device)
        passes = list(_passes(x.shape, self._axes(x.shape), threads)) or [_pass(x.size, 1, 1, threads)]
        arrays = [x, *(self.device.empty(sizes["outputs"], out.dtype) for sizes in passes[:-1]), out]
        return Steps([self._call(*step) for step in zip(arrays, arrays[1:], passes, strict=False)])

    def _call(self, x: Array, y: Array, sizes: dict[str, int]) -> Work:
        dtype, threads = element_type(x.dtype, "x", (*_RESULT_TYPES,)), workgroup_size(self.device)
        name = kernel_for(self.device, self.library, "reduce", dtype, *["shaderInt16"] * (dtype == "bf16"))
        shader = self.library.get(name, op=self.op, dtype=dtype)
        kernel = self.device.kernel(shader, constants=opencl_local_size(threads), robust=False)
        groups = spread(ceil_div(sizes["outputs"] * sizes["team"], threads))
        return kernel.bind(sizes, x=as_bound(shader, x), y=y, groups=groups)


def _passes(shape: Shape, axes: tuple[int, ...], threads: int) -> Iterator[dict[str, int]]:
    """The arguments of each pass. Adjacent reduced axes are merged, and take passes until one element is
    left.
    """
    outer, inner = 1, prod(shape)
    for reduced, run in groupby(range(len(shape)), key=axes.__contains__):
        count = prod(shape[axis] for axis in run)
        inner //= count
        while reduced and count > 1:
            yield (sizes := _pass(outer, count, inner, threads))
            count = sizes["chunks"]
        outer *= count


def _pass(outer: int, count: int, inner: int, threads: int) -> dict[str, int]:
    """The arguments with which reduce.cl shortens the middle axis of (outer, count, inner)."""
    # With a short inner axis, loads coalesce only if neighbouring work-items walk the reduced axis.
    along_count = inner < _LANES // 4
    team = min(
        1 << (ceil_div(count, _MIN_PER_ITEM) - 1).bit_length(),
        threads if along_count else threads // _LANES,
    )
    chunks = ceil_div(count, team * _MAX_PER_ITEM)
    return {
        "outputs": outer * chunks * inner,
        "count": count,
        "inner": inner,
        "chunks": chunks,
        "chunk_size": team * _MAX_PER_ITEM,
        "team": team,
        "spacing": 1 if along_count else threads // team,
    }
