"""The host side of depthwise.comp."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from math import gcd
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkiln.kernels.conv.algorithm import Algorithm, Launch, Packing, pad_axis
from vkiln.kernels.conv.cost import Workgroup, compute_units, predict
from vkiln.kernels.conv.epilogue import Epilogue
from vkiln.kernels.conv.geometry import ConvGeometry, Extent
from vkiln.kernels.conv.tile import Tile, divisors
from vkiln.kernels.launch import ceil_div, divisor
from vkiln.kernels.postops.chain import Chain
from vkiln.runtime.device import Device

_THREADS = 128
_MAX_WINDOW = 32  # pixels of a row that an invocation keeps in registers
_MAX_GROUP = 8  # channels or filters; wider groups fill enough of a matrix fragment
_MAX_SUMS = 32
_MAX_REGISTERS = 160  # by the estimate of `_registers`, which leaves out addresses and loads in flight
_MAX_STEP_WEIGHTS = 196  # a step takes the whole filter up to this, and otherwise one row
_SIDE_BY_SIDE = 16  # 128 bytes of f16


class Depthwise(Algorithm):
    """For groups of few channels and filters, down to one of each. `geometry` has them as a single group.

    A tile's `rows` and `columns` are the pixels that an invocation owns, across and down.
    """

    impl, kernel = "glsl", "conv_depthwise"

    def __init__(
        self, dev: Device, geometry: ConvGeometry, dtype: np.dtype[Any], epilogue: Epilogue, chain: Chain
    ) -> None:
        self.group = g = geometry
        whole = replace(g, groups=1, channels=g.groups * g.channels, filters=g.groups * g.filters)
        super().__init__(dev, whole, dtype, epilogue, chain)
        self.nhwc = g.layout == "nhwc"
        spans_groups = self.nhwc and g.channels <= g.filters <= 2
        self.own_filters = 4 if spans_groups else max(divisors(g.filters, 4))
        self.owners = ceil_div(whole.filters, self.own_filters)
        self.step_channels = gcd(g.channels, 4) if self.nhwc else 1
        self.window_channels = ceil_div(self.own_filters, g.filters) * self.step_channels
        self.row_weights = g.x.taps * self.step_channels * self.own_filters
        is_small = g.y.taps <= 7 and g.y.taps * self.row_weights <= _MAX_STEP_WEIGHTS
        self.step_rows = g.y.taps if is_small else 1

    @classmethod
    def suits(cls, geometry: ConvGeometry, requested: bool) -> bool:
        g = geometry
        row_fits = g.x.taps * min(g.channels, 4) <= _MAX_WINDOW
        return g.groups > 1 and max(g.channels, g.filters) <= _MAX_GROUP and row_fits

    def pack(self, weights: NDArray[Any], packing: Packing) -> NDArray[Any]:
        by_filter = pad_axis(
            weights.astype(self.sum_type).reshape(-1, *weights.shape[2:]), 0, self.own_filters
        )
        split = by_filter.reshape(self.owners, self.own_filters, -1, self.step_channels, *weights.shape[3:])
        rows = split.transpose(0, 2, 4, 5, 3, 1)  # owner, step, filter row, tap, channel, filter
        quads = pad_axis(rows.reshape(*rows.shape[:3], -1), 3, 4).reshape(self.owners, -1, 4)
        return quads.transpose(1, 0, 2)

    def candidates(self) -> Iterator[Tile]:
        g = self.geometry
        for across, down in product((1, 2, 4, 7, 8), (1, 2) if self.nhwc else (1, 2, 4, 7)):
            tile = Tile(across, down, _THREADS, 1, 1)
            width, height = self._window(tile)
            dense = (across == 1 or g.x.dilation == 1) and (down == 1 or g.y.dilation == 1)
            small = self._sums(tile) <= _MAX_SUMS and self._registers(tile) <= _MAX_REGISTERS
            # NVIDIA 580 does not unroll a loop over many rows with a long body, and the sums go to memory.
            short_body = self.own_filters == 1 and height * across * down * g.x.taps <= 1280
            unrolls = height <= 11 or (short_body and height <= 17)
            if across * down == 1 or (dense and small and unrolls and width <= _MAX_WINDOW):
                yield tile

    def cost(self, tile: Tile, extent: Extent) -> float:
        """Counts multiplications. A weight's load is worth 2, an input's 4, and a store 25."""
        g, (width, height), run = self.geometry, self._window(tile), self._load_run(tile, extent)
        if self.nhwc:
            loads = height * width * self.window_channels / run
        else:  # The wider the blocks, the more cache lines each load touches.
            loads = height * ceil_div(self._skew(run) + width, run) * tile.rows * g.x.stride / run
        weights = self.step_rows * self.row_weights
        steps = self.group.channels // self.step_channels * g.y.taps // self.step_rows
        work = steps * (weights * (tile.rows * tile.columns + 2) + 4 * loads)
        work += self._sums(tile) * (5 + 25 / self._store_run(tile, extent))
        workgroup = Workgroup(_THREADS, self._registers(tile), 0, work, waiting=work)
        return predict(self.device, ceil_div(self._invocations(tile, extent), _THREADS), workgroup)

    def yields_to_matrices(self, extent: Extent) -> bool:
        # An invocation takes a group's channels in turn, and with few outputs nothing hides those waits.
        outputs = extent.out_rows * extent.out_width * self.geometry.filters
        is_small = outputs < 6000 * compute_units(self.device)
        return self.group.channels > 4 and (is_small or (self.dtype.kind == "i" and not self.nhwc))

    def aligned(self, tile: Tile, extent: Extent) -> bool:
        return self._store_run(tile, extent) == 4

    def launch(self, tile: Tile, extent: Extent) -> Launch:
        run, invocations = self._load_run(tile, extent), self._invocations(tile, extent)
        # In NHWC a workgroup takes few channels of many blocks, which share weights and inputs in the cache.
        widths = (n for n in range(_SIDE_BY_SIDE, self.owners, 4) if self.owners % n == 0)
        constants = self._constants() | {
            "ACROSS": tile.rows,
            "DOWN": tile.columns,
            "GROUP_CHANNELS": self.group.channels,
            "GROUP_FILTERS": self.group.filters,
            "OWN_FILTERS": self.own_filters,
            "STEP_CHANNELS": self.step_channels,
            "STEP_ROWS": self.step_rows,
            "RUN": run,
            "SKEW": self._skew(run),
            "PAIRED": self._store_run(tile, extent) > 1,
            "SIDE_BY_SIDE": next(widths, self.owners) if self.nhwc else 1,
        }
        sizes = self._sizes(extent, ceil_div(extent.out_width, tile.rows), per_tile=0)
        sizes |= {"bands": divisor(ceil_div(extent.out_height, tile.columns)), "invocations": invocations}
        return Launch(ceil_div(invocations, _THREADS), constants, sizes)

    def _invocations(self, tile: Tile, extent: Extent) -> int:
        blocks = ceil_div(extent.out_width, tile.rows) * ceil_div(extent.out_height, tile.columns)
        return extent.batch * blocks * self.owners

    def _window(self, tile: Tile) -> tuple[int, int]:
        """The width and height of the inputs that a block reads in one step."""
        x, y = self.geometry.x, self.geometry.y
        return (tile.rows - 1) * x.stride + x.taps, (tile.columns - 1) * y.stride + self.step_rows

    def _sums(self, tile: Tile) -> int:
        return tile.rows * tile.columns * self.own_filters

    def _registers(self, tile: Tile) -> int:
        """The sums, a row of the window, and the rows of the filter that reach it."""
        reaching = min(tile.columns, ceil_div(self.step_rows, self.geometry.y.stride))
        return self._sums(tile) + self._window(tile)[0] * self.window_channels + reaching * self.row_weights

    def _store_run(self, tile: Tile, extent: Extent) -> int:
        """How many of an invocation's results are neighbours in the output, from a multiple of as many."""
        if self.nhwc:
            return gcd(4, self.own_filters, self.geometry.filters)
        return gcd(4, tile.rows, extent.out_width)

    def _load_run(self, tile: Tile, extent: Extent) -> int:
        """The same for its inputs."""
        g = self.geometry
        if self.nhwc:
            return gcd(self.window_channels, g.channels)
        return gcd(4, tile.rows * g.x.stride, extent.width) if g.x.dilation == 1 else 1

    def _skew(self, run: int) -> int:
        return 0 if self.nhwc else -self.geometry.x.before % run
