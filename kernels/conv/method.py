"""What each way of computing a convolution provides to Conv2d."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from vkiln.kernels.conv.problem import Extent, Problem
from vkiln.kernels.conv.tile import Tile, divisors
from vkiln.kernels.launch import ceil_div, divisor
from vkiln.kernels.tensors import MAX_ELEMENTS
from vkiln.runtime.device import Device
from vkiln.runtime.errors import UnsupportedError

_MOST_TAPS = 16  # in one strip; the matrix kernel unrolls them


@dataclass(frozen=True)
class Launch:
    workgroups: int
    constants: dict[Any, Any]
    arguments: dict[str, Any]


class Method(ABC):
    """One kernel family, with the weights packed for it."""

    impl: ClassVar[str]
    kernel: ClassVar[str]

    def __init__(self, dev: Device, problem: Problem, dtype: np.dtype[Any]) -> None:
        self.device, self.problem, self.dtype = dev, problem, dtype
        self.limits = dev.info.limits
        self.sum_type = np.dtype(np.int32 if dtype.kind == "i" else np.float32)

    @classmethod
    def suits(cls, problem: Problem, named: bool) -> bool:
        """Whether to try this method. `named` says that the caller asked for its `impl`."""
        return True

    @abstractmethod
    def pack(self, weights: NDArray[Any]) -> NDArray[Any]:
        """`weights`, of the shape (groups, filters, channels, kh, kw), in the order that the kernel reads."""

    @abstractmethod
    def candidates(self) -> Iterator[Tile]:
        """The tiles that suit the weights and fit the device."""

    @abstractmethod
    def cost(self, tile: Tile, extent: Extent) -> float:
        """A prediction of the time, good only for ranking tiles."""

    @abstractmethod
    def launch(self, tile: Tile, extent: Extent, float_bias: bool) -> Launch: ...

    def aligned(self) -> bool:
        """Whether every quad is four neighbours in memory, from a multiple of 4."""
        return self.problem.layout == "nhwc" and self.problem.filters % 4 == 0

    def input_offset(self, dtype: np.dtype[Any]) -> int:
        """What the kernel takes off every input of this type, padding included."""
        return 0

    def _constants(self, float_bias: bool) -> dict[str, int]:
        """The constants of problem.glsl."""
        p = self.problem
        return {
            "GROUPS": p.groups,
            "CHANNELS": p.channels,
            "FILTERS": p.filters,
            "FILTER_HEIGHT": p.y.taps,
            "FILTER_WIDTH": p.x.taps,
            "DILATION_Y": p.y.dilation,
            "DILATION_X": p.x.dilation,
            "ANY_STRIDE_Y": p.y.stride,
            "ANY_STRIDE_X": p.x.stride,
            "FLOAT_BIAS": float_bias,
        }

    def _sizes(self, extent: Extent, pitch: int, per_tile: int) -> dict[str, Any]:
        """The push constants of problem.glsl."""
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
            "pad_top": self.problem.y.before,
            "pad_left": self.problem.x.before,
        }


class StripMethod(Method):
    """A method whose workgroups stage strips of the input in shared memory, as strip.glsl describes."""

    typical: ClassVar[Tile]  # strips are as wide as lets this tile fit

    @abstractmethod
    def shared_bytes(self, tile: Tile, taps: int) -> int: ...

    @cached_property
    def taps(self) -> int:
        """How many taps of a filter row read one strip."""
        room = self.limits.max_compute_shared_memory_size
        counts = divisors(self.problem.x.taps, _MOST_TAPS)
        return max((taps for taps in counts if self.shared_bytes(self.typical, taps) <= room), default=1)

    def fits(self, tile: Tile, threads: int) -> bool:
        most = min(self.limits.max_compute_work_group_invocations, self.limits.max_compute_work_group_size[0])
        room: int = self.limits.max_compute_shared_memory_size
        return bool(threads <= most) and self.shared_bytes(tile, self.taps) <= room

    def _workgroups(self, along_pixels: int, tile_filters: int) -> int:
        return along_pixels * self.problem.groups * ceil_div(self.problem.filters, tile_filters)


def pad_axis(array: NDArray[Any], axis: int, multiple: int) -> NDArray[Any]:
    """`array` with zeros after the end of one axis, up to a multiple."""
    widths = [(0, 0)] * array.ndim
    widths[axis] = (0, -array.shape[axis] % multiple)
    return np.pad(array, widths)
