"""Conv2d: checks the caller's arguments, picks an algorithm and a tile, and binds the call."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from vkiln.kernels.conv.algorithm import Algorithm, pad_axis
from vkiln.kernels.conv.depthwise import Depthwise
from vkiln.kernels.conv.direct import DirectGlsl, DirectOpencl
from vkiln.kernels.conv.geometry import ConvGeometry, Extent
from vkiln.kernels.conv.matrix import Matrix
from vkiln.kernels.conv.tile import Tile
from vkiln.kernels.launch import LibrarySource, spread
from vkiln.kernels.postops.fused import FusedOperation
from vkiln.kernels.tensors import Shape, Sizes, element_type, reorder
from vkiln.runtime.array import Array
from vkiln.runtime.device import Device
from vkiln.runtime.dtypes import convert
from vkiln.runtime.errors import ArgumentError, UnsupportedError
from vkiln.runtime.library import Shader, VariantError
from vkiln.runtime.parsing import one_of
from vkiln.runtime.work import Work

_ALGORITHMS: tuple[type[Algorithm], ...] = (Depthwise, Matrix, DirectGlsl, DirectOpencl)  # fastest first


class Conv2d(FusedOperation):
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
        impl: "matrix", "glsl" or "opencl". The default is the fastest that can run; `self.impl` names it.
        tile: One of `tiles(x.shape)`. By default a cost model picks one for each input shape.
        library: A Library or its path, in place of the built-in kernels.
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
    ) -> None:
        super().__init__(dev, post_ops, layout, out_dtype, library)
        weights = np.asarray(weights)
        self._weight_type = element_type(weights.dtype, "weights", ("f32", "f16", "bf16", "s8"))
        self.geometry = ConvGeometry.of(weights.shape, stride, padding, dilation, groups, self.layout)
        self._bias = _checked_bias(bias, weights)
        self._algorithm = self._choose_algorithm(impl, weights.dtype)
        self.impl = self._algorithm.impl
        self._tile = None if tile is None else self._checked_tile(tile)
        self._best_tiles: dict[Extent, Tile] = {}
        self._biases: dict[int, Array] = {}
        self._weight_sums = weights.sum((1, 2, 3), np.int32) if self._weight_type == "s8" else 0
        grouped = weights.reshape(self.geometry.groups, -1, *weights.shape[1:])
        self._weights = dev.array(self._algorithm.pack(grouped))

    def output_shape(self, x_shape: Shape) -> Shape:
        """The shape of the result for an input of `x_shape`. Both are in the order `layout`."""
        extent, filters = self._extent(x_shape), self.geometry.groups * self.geometry.filters
        return reorder((extent.batch, filters, extent.out_height, extent.out_width), "nchw", self.layout)

    def tiles(self, x_shape: Shape) -> list[str]:
        """The values that `tile=` can take, the most promising for this input first."""
        extent = self._extent(x_shape)
        return [
            str(tile)
            for tile in sorted(self._algorithm.candidates(), key=lambda tile: self._rank(tile, extent))
        ]

    def _bind(self, x: Array, operands: Sequence[Array], out: Array) -> Work:
        accepted = ("s8", "u8") if self._weight_type == "s8" else (self._weight_type,)
        shader = self._shader(
            self._algorithm, element_type(x.dtype, f"With {self._weight_type} weights, x", accepted)
        )
        extent = self._extent(x.shape)
        launch = self._algorithm.launch(
            self._tile or self._best_tile(extent), extent, self._bias.dtype.kind == "f"
        )
        fusion = self._fuse(shader, x, operands, out, self._algorithm.aligned())
        kernel = self.device.kernel(shader, constants=launch.constants | fusion.constants, robust=False)
        bias = self._packed_bias(self._algorithm.input_offset(x.dtype))
        return kernel.bind(
            launch.arguments | fusion.arguments,
            weights=self._weights,
            bias=bias,
            groups=spread(launch.workgroups),
        )

    def _extent(self, x_shape: Shape) -> Extent:
        if len(x_shape) != 4:
            raise ArgumentError(f"x must have the 4 axes {self.layout.upper()}, but has the shape {x_shape}.")
        return self.geometry.extent(*reorder(x_shape, self.layout, "nchw"))

    def _choose_algorithm(self, impl: str | None, dtype: np.dtype[Any]) -> Algorithm:
        wanted = None if impl is None else one_of(impl, ("opencl", "glsl", "matrix"), "impl")
        refusals = []
        for kind in _ALGORITHMS:
            if wanted not in (None, kind.impl) or not kind.suits(self.geometry, requested=wanted is not None):
                continue
            try:
                algorithm = kind(self.device, self.geometry, dtype)
                if missing := self.device.missing(self._shader(algorithm, self._weight_type)):
                    raise UnsupportedError(f"{self.device.info.name} lacks {', '.join(missing)}.")
                if not any(algorithm.candidates()):
                    raise UnsupportedError(
                        "No tile fits maxComputeWorkGroupInvocations and maxComputeSharedMemorySize."
                    )
            except (UnsupportedError, VariantError) as error:
                refusals.append(f"impl={kind.impl!r} cannot run this convolution: {error}")
            else:
                return algorithm
        raise UnsupportedError("\n".join(refusals))

    def _shader(self, algorithm: Algorithm, dtype: str) -> Shader:
        axes = {"dtype": dtype, "layout": self.layout}
        # Fall back to the variant for any stride: the depthwise and `_words` kernels have no other, and the
        # default build has no other for integers.
        return self._variant(algorithm.kernel, axes | {"stride": self.geometry.stride_variant}, axes)

    def _checked_tile(self, text: str) -> Tile:
        if (tile := Tile.parse(text)) not in self._algorithm.candidates():
            raise ArgumentError(
                f"The tile {tile} does not suit these weights with impl={self.impl!r} on this device. "
                "conv.tiles(x.shape) lists those that do."
            )
        return tile

    def _rank(self, tile: Tile, extent: Extent) -> tuple[bool, float]:
        # A software device spends longer compiling a large register tile than that saves.
        slow_to_compile = self.device.info.is_software and (tile.rows * tile.columns > 4 or tile.depth > 2)
        return slow_to_compile, self._algorithm.cost(tile, extent)

    def _best_tile(self, extent: Extent) -> Tile:
        if extent not in self._best_tiles:
            self._best_tiles[extent] = min(
                self._algorithm.candidates(), key=lambda tile: self._rank(tile, extent)
            )
        return self._best_tiles[extent]

    def _packed_bias(self, input_offset: int) -> Array:
        """Two entries for each quad of filters: the bias in the sums' type, then the bias in f32.

        The first also makes up for the `input_offset` that the kernel subtracts from its inputs.
        """
        if input_offset not in self._biases:
            parts = np.zeros((2, len(self._bias)), np.int32)
            parts[int(self._bias.dtype.kind == "f")] = self._bias.view(np.int32)
            parts[0] += input_offset * self._weight_sums
            quads = pad_axis(parts.reshape(2, self._algorithm.geometry.groups, -1), 2, 4).reshape(2, -1, 4)
            self._biases[input_offset] = self.device.array(quads.transpose(1, 0, 2).view(np.uint32))
        return self._biases[input_offset]


def _checked_bias(bias: ArrayLike | None, weights: NDArray[Any]) -> NDArray[Any]:
    """The bias as s32 if it can be added exactly, and else as f32."""
    values = np.zeros(len(weights), np.int32) if bias is None else np.asarray(bias)
    if values.shape != (len(weights),):
        raise ArgumentError(
            f"bias must have the shape ({len(weights)},), one per output channel, not {values.shape}."
        )
    if not np.can_cast(values.dtype, np.float64):
        raise ArgumentError(f"bias must hold real numbers, not {values.dtype}.")
    return convert(
        values, np.int32 if weights.dtype.kind == "i" and values.dtype.kind in "iu" else np.float32
    )
