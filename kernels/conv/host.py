"""Conv2d: checks the caller's arguments, and works out the shapes."""

from typing import Any

from numpy.typing import ArrayLike, DTypeLike, NDArray

from vkiln.kernels.conv.base import BaseConvolution, checked_weights
from vkiln.kernels.conv.epilogue import Epilogue
from vkiln.kernels.conv.geometry import ConvGeometry, Extent
from vkiln.kernels.conv.naming import Operands, Types, layer_name, problem_name
from vkiln.kernels.launch import LibrarySource
from vkiln.kernels.postops.chain import Chain
from vkiln.kernels.tensors import LAYOUTS, Shape, Sizes, reorder
from vkiln.kernels.winners import TuningSource
from vkiln.runtime.device import Device
from vkiln.runtime.errors import ArgumentError
from vkiln.runtime.parsing import one_of


class Conv2d(BaseConvolution):
    """A 2-D convolution with fixed weights, for inputs of any size. See docs/convolution.md.

    Args:
        dev: The device that holds the weights and runs the kernel.
        weights: A NumPy array (out, in / groups, kh, kw) in either layout, of f32, f16, bf16 or s8. Inputs
            must have the same type; s8 weights also take u8.
        bias: One number for each output channel.
        stride: A number, or (height, width).
        padding: A number, (height, width), "same", "valid", or (top, bottom, left, right), where a negative
            side crops.
        dilation: A number, or (height, width). 1 is dense, as in PyTorch.
        groups: How many independent groups the channels form. The channel count makes it depthwise.
        layout: "nchw" or "nhwc": the order of the axes of the input, the output and the operands.
        post_ops: A chain such as "add+relu", applied after the bias.
        out_dtype: f32, f16, bf16, s8, u8 or s32. The default is the input's type.
        impl: "matrix", "glsl" or "opencl". By default a stored winner or else a rule picks one.
        tile: One of `tiles(x.shape)`. By default a stored winner or else a cost model picks one.
        library: A Library or its path, in place of the built-in kernels.
        tuning: The file of winners. True is the one that `vkiln tune` writes by default, and False is none.
        input_scale: An element of x stands for input_scale * (x - input_zero_point).
        input_zero_point: For s8 and u8 inputs. The padding has this value, and so adds nothing.
        weight_scales: One number, or one for each output channel. The bias is added after the scales.
        output_scale: The result of the post-ops is divided by this.
        output_zero_point: Added after that, before the result is rounded and saturated.

    Attributes:
        choice: The `impl`, `tile` and `winner` of the latest call. `winner` is None if none was used.
    """

    def __init__(
        self,
        dev: Device,
        weights: NDArray[Any],
        bias: ArrayLike | None = None,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        layout: str = "nchw",
        post_ops: str | None = None,
        out_dtype: DTypeLike | None = None,
        impl: str | None = None,
        tile: str | None = None,
        library: LibrarySource = None,
        tuning: TuningSource = True,
        *,
        input_scale: float = 1.0,
        input_zero_point: int = 0,
        weight_scales: ArrayLike = 1.0,
        output_scale: float = 1.0,
        output_zero_point: int = 0,
    ) -> None:
        weights, layout = checked_weights(weights), one_of(layout, LAYOUTS, "layout")
        geometry = ConvGeometry.of(weights.shape, stride, padding, dilation, groups, layout)
        epilogue = Epilogue(
            weights, bias, input_scale, input_zero_point, weight_scales, output_scale, output_zero_point
        )
        chain, layer = Chain("" if post_ops is None else post_ops, layout), layer_name(geometry)
        super().__init__(
            dev, weights, geometry, epilogue, chain, out_dtype, impl, tile, library, tuning, layer
        )

    def output_shape(self, x_shape: Shape) -> Shape:
        """The shape of the result for an input of `x_shape`. Both are in the order `layout`."""
        extent, filters = self._extent(x_shape), self.geometry.groups * self.geometry.filters
        return reorder((extent.batch, filters, extent.out_height, extent.out_width), "nchw", self.layout)

    def _extent(self, x_shape: Shape) -> Extent:
        if len(x_shape) != 4:
            raise ArgumentError(f"x must have the 4 axes {self.layout.upper()}, but has the shape {x_shape}.")
        return self.geometry.extent(*reorder(x_shape, self.layout, "nchw"))

    def _problem_name(self, extent: Extent, types: Types, operands: Operands) -> str:
        return problem_name(self.geometry, extent, types, self.chain, operands)
