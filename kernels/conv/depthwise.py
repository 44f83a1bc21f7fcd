"""The host side of depthwise.comp."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkiln.kernels.conv.algorithm import Algorithm, Launch, Packing, pad_axis
from vkiln.kernels.conv.epilogue import Epilogue
from vkiln.kernels.conv.geometry import ConvGeometry, Extent
from vkiln.kernels.conv.tile import Tile
from vkiln.kernels.launch import ceil_div
from vkiln.runtime.device import Device

_THREADS = 128
_MAX_WINDOW = 32  # pixels that an invocation keeps in registers


class Depthwise(Algorithm):
    """For convolutions in which each filter reads one channel. The kernel sees them as a single group."""

    impl, kernel = "glsl", "conv_depthwise"

    def __init__(self, dev: Device, geometry: ConvGeometry, dtype: np.dtype[Any], epilogue: Epilogue) -> None:
        super().__init__(
            dev,
            replace(geometry, groups=1, channels=geometry.groups, filters=geometry.groups),
            dtype,
            epilogue,
        )

    @classmethod
    def suits(cls, geometry: ConvGeometry, requested: bool) -> bool:
        return (
            geometry.groups > 1
            and geometry.channels == geometry.filters == 1
            and geometry.x.taps <= _MAX_WINDOW
        )

    def pack(self, weights: NDArray[Any], packing: Packing) -> NDArray[Any]:
        return pad_axis(weights[:, 0, 0].astype(self.sum_type), 0, 4).transpose(1, 2, 0)

    def _window(self, rows: int) -> int:
        return (rows - 1) * self.geometry.x.stride + self.geometry.x.taps

    def candidates(self) -> Iterator[Tile]:
        for rows in (1, 2, 4, 8) if self.geometry.x.dilation == 1 else (1,):
            if self._window(rows) <= _MAX_WINDOW:
                yield Tile(rows, 1, _THREADS, 1, 1)

    def cost(self, tile: Tile, extent: Extent) -> float:
        # More rows share more of their loads. In NCHW they also spread neighbouring invocations' loads over
        # more cache lines.
        apart = tile.rows if self.geometry.layout == "nchw" else 1
        loads = self.geometry.y.taps * (self._window(tile.rows) * apart + self.geometry.x.taps)
        return ceil_div(extent.out_width, tile.rows) * (loads + tile.rows**2)

    def launch(self, tile: Tile, extent: Extent) -> Launch:
        across = ceil_div(extent.out_width, tile.rows)
        groups = ceil_div(extent.out_rows * across, _THREADS) * ceil_div(self.geometry.filters, 4)
        constants = self._constants() | {"ROWS": tile.rows}
        return Launch(groups, constants, self._sizes(extent, across * tile.rows, _THREADS * tile.rows))
