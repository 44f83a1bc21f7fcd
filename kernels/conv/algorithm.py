"""The interface between Conv2d and each of its kernels."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from vkiln.kernels.conv.epilogue import Epilogue
from vkiln.kernels.conv.geometry import ConvGeometry, Extent
from vkiln.kernels.conv.tile import Tile, divisors
from vkiln.kernels.launch import divisor
from vkiln.kernels.postops.chain import Chain
from vkiln.kernels.tensors import MAX_ELEMENTS
from vkiln.runtime.call import Call
from vkiln.runtime.device import Device
from vkiln.runtime.errors import UnsupportedError

_MAX_TAPS = 16  # in one strip; the matrix kernel unrolls them


@dataclass(frozen=True)
class Launch:
    """A dispatch's workgroup count, specialisation constants and arguments."""

    workgroups: int
    constants: dict[Any, Any]
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Packing:
    """An order of the weights that the kernel's constants select. Most kernels have only one."""

    def constants(self) -> dict[str, int]:
        return {}


class Algorithm(ABC):
    """One convolution kernel for a given geometry: packs the weights, ranks tiles, sizes the dispatch."""

    impl: ClassVar[str]
    kernel: ClassVar[str]

    def __init__(
        self, dev: Device, geometry: ConvGeometry, dtype: np.dtype[Any], epilogue: Epilogue, chain: Chain
    ) -> None:
        self.device, self.geometry, self.dtype, self.epilogue = dev, geometry, dtype, epilogue
        self.chain, self.limits = chain, dev.info.limits
        self.sum_type = np.dtype(np.int32 if dtype.kind == "i" else np.float32)

    @classmethod
    def suits(cls, geometry: ConvGeometry, requested: bool) -> bool:
        """Whether to try this algorithm. `requested` says that the caller asked for its `impl`."""
        return True

    @abstractmethod
    def pack(self, weights: NDArray[Any], packing: Packing) -> NDArray[Any]:
        """`weights`, of the shape (groups, filters, channels, kh, kw), in the order that the kernel reads."""

    @abstractmethod
    def candidates(self) -> Iterator[Tile]:
        """The tiles that suit the weights and fit the device."""

    @abstractmethod
    def cost(self, tile: Tile, extent: Extent) -> float:
        """A prediction of the time, good only for ranking tiles."""

    @abstractmethod
    def launch(self, tile: Tile, extent: Extent) -> Launch:
        """The dispatch for one input."""

    def packing(self, tile: Tile, out_dtype: np.dtype[Any], bind: Callable[..., Call]) -> Packing:
        """The order of the weights for one call, which `bind(constants, **changed_arguments)` makes."""
        return Packing()

    def yields_to_matrices(self, extent: Extent) -> bool:
        """Whether the matrix kernel, if it can run, is the better default for this input."""
        return False

    def aligned(self, tile: Tile, extent: Extent) -> bool:
        """Whether every quad of outputs is contiguous and starts at a multiple of 4."""
        return self.geometry.layout == "nhwc" and self.geometry.filters % 4 == 0

    def input_offset(self, dtype: np.dtype[Any]) -> int:
        """What the kernel subtracts from every input of this type, padding included."""
        return 0

    def _constants(self) -> dict[str, int]:
        """The constants of geometry.glsl."""
        g = self.geometry
        return {
            "GROUPS": g.groups,
            "CHANNELS": g.channels,
            "FILTERS": g.filters,
            "FILTER_HEIGHT": g.y.taps,
            "FILTER_WIDTH": g.x.taps,
            "DILATION_Y": g.y.dilation,
            "DILATION_X": g.x.dilation,
            "ANY_STRIDE_Y": g.y.stride,
            "ANY_STRIDE_X": g.x.stride,
            "FLOAT_BIAS": self.epilogue.float_bias,
            "BIASED": self.epilogue.biased,
            "SCALED": self.epilogue.scaled,
            "PADDING": self.epilogue.input_zero_point,
        }

    def _sizes(self, extent: Extent, pitch: int, per_tile: int) -> dict[str, Any]:
        """The push constants of geometry.glsl."""
        if (positions := extent.out_rows * pitch) > MAX_ELEMENTS:
            raise UnsupportedError(
                f"The padded rows have {positions:,} positions; the limit is {MAX_ELEMENTS:,}."
            )
        return {
            "pitch": divisor(pitch),
            "out_width": divisor(extent.out_width),
            "out_height": divisor(extent.out_height),
            "out_plane": divisor(extent.out_plane),
            "out_rows": extent.out_rows,
            "per_tile": per_tile,
            "height": extent.height,
            "width": extent.width,
            "pad_top": self.geometry.y.before,
            "pad_left": self.geometry.x.before,
            "output_factor": self.epilogue.output_factor,
            "output_zero_point": float(self.epilogue.output_zero_point),
        }


class StripAlgorithm(Algorithm):
    """An algorithm whose workgroups stage strips of the input in shared memory, as strip.glsl describes."""

    typical_tile: ClassVar[Tile]  # a strip serves as many taps as still lets this tile fit

    @abstractmethod
    def shared_bytes(self, tile: Tile, taps: int) -> int:
        """The shared memory that a workgroup needs if `taps` taps read each strip."""

    @cached_property
    def taps(self) -> int:
        """How many taps of a filter row read one strip."""
        available = self.limits.max_compute_shared_memory_size
        counts = divisors(self.geometry.x.taps, _MAX_TAPS)
        return max(
            (taps for taps in counts if self.shared_bytes(self.typical_tile, taps) <= available), default=1
        )


def pad_axis(array: NDArray[Any], axis: int, multiple: int) -> NDArray[Any]:
    """`array` with zeros appended along `axis`, until its length is a multiple of `multiple`."""
    widths = [(0, 0)] * array.ndim
    widths[axis] = (0, -array.shape[axis] % multiple)
    return np.pad(array, widths)
