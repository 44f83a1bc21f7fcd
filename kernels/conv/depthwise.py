"""The host side of depthwise.comp."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkiln.kernels.conv.method import Launch, Method, pad_axis
from vkiln.kernels.conv.problem import Extent, Problem
from vkiln.kernels.conv.tile import Tile
from vkiln.kernels.launch import ceil_div
from vkiln.runtime.device import Device

_THREADS = 128
_WIDEST_WINDOW = 32  # pixels that an invocation keeps in registers


class Depthwise(Method):
    impl, kernel = "glsl", "conv_depthwise"

    def __init__(self, dev: Device, problem: Problem, dtype: np.dtype[Any]) -> None:
        super().__init__(
            dev, replace(problem, groups=1, channels=problem.groups, filters=problem.groups), dtype
        )

    @classmethod
    def suits(cls, problem: Problem, named: bool) -> bool:
        return (
            problem.groups > 1
            and problem.channels == problem.filters == 1
            and problem.x.taps <= _WIDEST_WINDOW
        )

    def pack(self, weights: NDArray[Any]) -> NDArray[Any]:
        return pad_axis(weights[:, 0, 0].astype(self.sum_type), 0, 4).transpose(1, 2, 0)

    def _window(self, rows: int) -> int:
        return (rows - 1) * self.problem.x.stride + self.problem.x.taps

    def candidates(self) -> Iterator[Tile]:
        for rows in (1, 2, 4, 8) if self.problem.x.dilation == 1 else (1,):
            if self._window(rows) <= _WIDEST_WINDOW:
                yield Tile(rows, 1, _THREADS, 1, 1)

    def cost(self, tile: Tile, extent: Extent) -> float:
        # Neighbours in a row share loads, but in NCHW they also move the invocations' loads apart.
        apart = tile.rows if self.problem.layout == "nchw" else 1
        loads = self.problem.y.taps * (self._window(tile.rows) * apart + self.problem.x.taps)
        return ceil_div(extent.out_width, tile.rows) * (loads + tile.rows**2)

    def launch(self, tile: Tile, extent: Extent, float_bias: bool) -> Launch:
        across = ceil_div(extent.out_width, tile.rows)
        groups = ceil_div(extent.out_rows * across, _THREADS) * ceil_div(self.problem.filters, 4)
        constants = self._constants(float_bias) | {"ROWS": tile.rows}
        return Launch(groups, constants, self._sizes(extent, across * tile.rows, _THREADS * tile.rows))
