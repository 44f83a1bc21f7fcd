"""The host side of pool.comp."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from vkiln.kernels.launch import LibrarySource, as_bound, ceil_div, divisor, kernel_for, spread
from vkiln.kernels.operation import Operation
from vkiln.kernels.tensors import LAYOUTS, Shape, Sizes, check_tensor, element_type, reorder, sizes
from vkiln.runtime.array import Array
from vkiln.runtime.device import Device
from vkiln.runtime.errors import ArgumentError
from vkiln.runtime.parsing import one_of
from vkiln.runtime.work import Work

_TYPES = ("f32", "f16", "bf16", "s8", "u8")
_PACK_BYTES = 16


class Pool2d(Operation):
    """2-D max or average pooling, as in PyTorch. See docs/small-kernels.md.

    Args:
        dev: The device that runs the kernel.
        op: "max" or "avg".
        kernel_size: The window: a number, or (height, width).
        stride: A number, or (height, width). The default is `kernel_size`.
        padding: A number, or (height, width), of at most half the window.
        ceil_mode: Whether to round the output's size up, keeping a last window that is only partly filled.
        count_include_pad: Whether an average's divisor counts the padding in its window.
        layout: "nchw" or "nhwc": the order of the axes of the input and the output.
        library: A Library or its path, in place of the built-in kernels.
    """

    def __init__(
        self,
        dev: Device,
        op: str,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        layout: str = "nchw",
        library: LibrarySource = None,
    ) -> None:
        super().__init__(dev, library)
        self.op, self.layout = one_of(op, ("max", "avg"), "op"), one_of(layout, LAYOUTS, "layout")
        self.window = sizes(kernel_size, "kernel_size", least=1)
        self.stride = self.window if stride is None else sizes(stride, "stride", least=1)
        self.padding = sizes(padding, "The padding", least=0)
        self.ceil_mode, self.count_include_pad = ceil_mode, count_include_pad
        if any(2 * side > window for side, window in zip(self.padding, self.window, strict=True)):
            raise ArgumentError(f"padding {padding!r} is more than half of kernel_size {kernel_size!r}.")

    def output_shape(self, x_shape: Shape) -> Shape:
        """The shape of the result for an input of `x_shape`. Both are in the order `layout`."""
        n, c, *image = reorder(x_shape, self.layout, "nchw")
        if min(*image, *(out := list(self._output_sizes(image)))) < 1:
            raise ArgumentError(
                f"A window of {self.window} does not fit an image of {image} with padding {self.padding}."
            )
        return reorder((n, c, *out), "nchw", self.layout)

    def _output_sizes(self, image: list[int]) -> Iterator[int]:
        for size, window, stride, side in zip(image, self.window, self.stride, self.padding, strict=True):
            room = size + 2 * side - window
            steps = ceil_div(room, stride) if self.ceil_mode else room // stride
            yield min(steps + 1, ceil_div(size + side, stride))  # No window starts in the trailing padding.

    def _output_of(self, x: Array) -> tuple[Shape, np.dtype[Any]]:
        element_type(x.dtype, "x", _TYPES)
        return self.output_shape(check_tensor(x, "x", self.layout).shape), x.dtype

    def _bind(self, x: Array, out: Array) -> Work:
        channels = x.shape[3] if self.layout == "nhwc" else 1
        wide = channels * x.dtype.itemsize % _PACK_BYTES == 0
        lanes = _PACK_BYTES // x.dtype.itemsize if wide else 1
        dtype = element_type(x.dtype, "x")
        name = kernel_for(self.device, self.library, "pool", dtype)
        shader = self.library.get(name, op=self.op, dtype=dtype)
        kernel = self.device.kernel(
            shader, constants={"KH": self.window[0], "KW": self.window[1], "WIDE": wide}, robust=False
        )
        out_height, out_width = reorder(out.shape, self.layout, "hw")
        return kernel.bind(
            x=as_bound(shader, x),
            y=as_bound(shader, out),
            packs=divisor(max(1, channels // lanes)),
            out_width=divisor(out_width),
            out_height=divisor(out_height),
            size=reorder(x.shape, self.layout, "hw"),
            stride=self.stride,
            padding=self.padding,
            counted=self.padding if self.count_include_pad else (0, 0),
            outputs=out.size // lanes,
            groups=spread(ceil_div(out.size // lanes, kernel.local_size[0])),
        )
