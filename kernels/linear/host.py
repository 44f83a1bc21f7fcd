"""Linear: each row of the input is one pixel of a 1×1 convolution in NHWC."""

from collections.abc import Sequence
from math import prod
from typing import Any

from numpy.typing import ArrayLike, DTypeLike, NDArray

from vkiln.kernels.conv.base import BaseConvolution, checked_weights
from vkiln.kernels.conv.epilogue import Epilogue
from vkiln.kernels.conv.geometry import ConvGeometry, Extent
from vkiln.kernels.conv.naming import Operands, Types
from vkiln.kernels.launch import LibrarySource
from vkiln.kernels.linear.naming import layer_name, problem_name
from vkiln.kernels.postops.chain import Chain
from vkiln.kernels.tensors import Shape
from vkiln.kernels.winners import TuningSource
from vkiln.runtime.array import Array
from vkiln.runtime.device import Device
from vkiln.runtime.errors import ArgumentError
from vkiln.runtime.work import Work


class Linear(BaseConvolution):
    """`post_ops(x @ weights.T + bias)` with fixed weights, for x of shape (..., in). See docs/linear.md.

    Args:
        dev: The device that holds the weights and runs the kernel.
        weights: A NumPy array (out, in) of f32, f16, bf16 or s8. Inputs must have the same type; s8 weights
            also take u8.
        bias: One number for each output.
        post_ops: A chain such as "gelu_erf" or "add", applied after the bias. Its operands are broadcast
            against the result, (..., out).
        out_dtype: f32, f16, bf16, s8, u8 or s32. The default is the input's type.
        impl: "matrix", "glsl" or "opencl". By default a stored winner or else a rule picks one.
        tile: One of `tiles(x.shape)`. By default a stored winner or else a cost model picks one.
        library: A Library or its path, in place of the built-in kernels.
        tuning: The file of winners. True is the one that `vkiln tune` writes by default, and False is none.
        input_scale: An element of x stands for input_scale * (x - input_zero_point).
        input_zero_point: For s8 and u8 inputs.
        weight_scales: One number, or one for each output. The bias is added after the scales.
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
        weights = checked_weights(weights)
        if weights.ndim != 2 or not weights.size:
            raise ArgumentError(f"weights must have the shape (out, in), not {weights.shape}.")
        self.out_features, self.in_features = weights.shape
        geometry = ConvGeometry.of((*weights.shape, 1, 1), 1, 0, 1, 1, "nhwc")
        epilogue = Epilogue(
            weights, bias, input_scale, input_zero_point, weight_scales, output_scale, output_zero_point
        )
        chain = Chain("" if post_ops is None else post_ops, matmul=True)
        layer = layer_name(self.in_features, self.out_features)
        super().__init__(
            dev, weights, geometry, epilogue, chain, out_dtype, impl, tile, library, tuning, layer
        )

    def output_shape(self, x_shape: Shape) -> Shape:
        """The shape of the result for an input of `x_shape`."""
        self._extent(x_shape)
        return *x_shape[:-1], self.out_features

    def _bind(self, x: Array, operands: Sequence[Array], out: Array) -> Work:
        if isinstance(operands, list | tuple):  # the chain says what is wrong with anything else
            operands = [_with_axes(each, out.ndim) if isinstance(each, Array) else each for each in operands]
        return super()._bind(x, operands, out)

    def _extent(self, x_shape: Shape) -> Extent:
        if tuple(x_shape[-1:]) != (self.in_features,):
            raise ArgumentError(
                f"x has the shape {x_shape}, but weights of the shape (out, in) = "
                f"{self.out_features, self.in_features} take (..., {self.in_features})."
            )
        return self.geometry.extent(prod(x_shape[:-1]), self.in_features, 1, 1)

    def _problem_name(self, extent: Extent, types: Types, operands: Operands) -> str:
        return problem_name(self.in_features, self.out_features, extent.batch, types, self.chain, operands)


def _with_axes(operand: Array, ndim: int) -> Array:
    """Add leading axes of size 1, as NumPy's broadcasting does."""
    return operand.reshape((1,) * (ndim - operand.ndim) + operand.shape)
