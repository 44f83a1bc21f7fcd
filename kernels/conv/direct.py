"""The host side of direct.comp and direct.cl."""

from abc import abstractmethod
from bisect import bisect
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkiln.kernels.conv.cost import Workgroup, predict
from vkiln.kernels.conv.method import Launch, StripMethod, pad_axis
from vkiln.kernels.conv.problem import Extent
from vkiln.kernels.conv.tile import Tile, divisors
from vkiln.kernels.launch import ceil_div, divisor

_QUAD_BYTES = 16


def _positions(tile: Tile) -> int:
    """An eighth more than its pixels, for the gaps between rows."""
    return tile.rows * tile.across_pixels * 9 // 8


def _filters(tile: Tile) -> int:
    return 4 * tile.columns * tile.across_filters


class Direct(StripMethod):
    typical = Tile(4, 1, 16, 8, 1)

    @property
    def channel_fours(self) -> int:
        return ceil_div(self.problem.channels, 4)

    def slots(self, tile: Tile, taps: int) -> int:
        return self.problem.slots(_positions(tile), taps)

    def staged_quads(self, tile: Tile, taps: int) -> tuple[int, int]:
        """The sizes of the strip and of the taps in shared memory."""
        return (self.slots(tile, taps) | 1) * tile.depth, tile.depth * taps * _filters(tile)

    def per_tile(self, tile: Tile, extent: Extent) -> int:
        """The most pixels that fit a tile's positions, wherever in a row they start."""
        gap = self.problem.pitch(extent, self.taps) - extent.out_width
        counts = range(1, tile.rows * tile.across_pixels + 1)
        return bisect(counts, _positions(tile), key=lambda n: n + gap * ceil_div(n - 1, extent.out_width))

    def workgroups(self, tile: Tile, extent: Extent) -> int:
        return self._workgroups(
            ceil_div(extent.batch * extent.out_plane, self.per_tile(tile, extent)), _filters(tile)
        )

    def sizes(self, tile: Tile, extent: Extent) -> dict[str, Any]:
        return self._sizes(extent, self.problem.pitch(extent, self.taps), self.per_tile(tile, extent))

    def shared_bytes(self, tile: Tile, taps: int) -> int:
        return _QUAD_BYTES * sum(self.staged_quads(tile, taps))

    def pack(self, weights: NDArray[Any]) -> NDArray[Any]:
        padded = pad_axis(pad_axis(weights.astype(self.sum_type), 1, 4), 2, 4)
        split = padded.reshape(
            *padded.shape[:2], -1, 4, self.problem.y.taps, self.problem.x.taps // self.taps, self.taps
        )
        return split.transpose(0, 4, 5, 2, 6, 3, 1)

    def cost(self, tile: Tile, extent: Extent) -> float:
        p, sums = self.problem, tile.rows * tile.columns
        steps = self.channel_fours // tile.depth * p.y.taps * p.x.taps // self.taps
        strip, taps = (ceil_div(quads, tile.workers) for quads in self.staged_quads(tile, self.taps))
        multiplying = self.taps * (tile.depth * (15 * sums + 4 * tile.rows + 18 * tile.columns) + 4 * sums)
        each = Workgroup(
            threads=tile.workers,
            registers=self._registers(tile, strip, taps),
            shared_bytes=self.shared_bytes(tile, self.taps),
            work=steps * (multiplying + 37 * strip + 8 * taps) + 175 * sums,
            waiting=500 * steps,
            stalls=2,
        )
        return predict(self.device, self.workgroups(tile, extent), each)

    @abstractmethod
    def _registers(self, tile: Tile, strip_turns: int, tap_turns: int) -> int: ...


class DirectGlsl(Direct):
    impl, kernel = "glsl", "conv_glsl"

    def candidates(self) -> Iterator[Tile]:
        quads = ceil_div(self.problem.filters, 4)
        for (rows, columns), threads, across, depth in product(
            [(2, 1), (4, 1), (4, 2), (8, 1), (8, 2)],
            [64, 128, 256],
            [2, 4, 8, 16],
            divisors(self.channel_fours, 8),
        ):
            tile = Tile(rows, columns, threads // across, across, depth)
            if columns * across <= 2 * quads and self.fits(tile, threads):
                yield tile

    def _registers(self, tile: Tile, strip_turns: int, tap_turns: int) -> int:
        return 6 * tile.rows * tile.columns + tile.rows + 7 * strip_turns + 3 * tap_turns + 22

    def launch(self, tile: Tile, extent: Extent, float_bias: bool) -> Launch:
        constants = (
            self._constants(float_bias) | tile.constants() | {"TAPS": self.taps, "THREADS": tile.workers}
        )
        return Launch(self.workgroups(tile, extent), constants, self.sizes(tile, extent))


class DirectOpencl(Direct):
    impl, kernel = "opencl", "conv_opencl"

    def _local_quads(self, tile: Tile, taps: int) -> tuple[int, int]:
        """The sizes of `corners` and `staged`, rounded up: each pair of sizes is a pipeline of its own."""
        return ceil_div(self.slots(tile, taps), 80) * 80, ceil_div(
            sum(self.staged_quads(tile, taps)), 128
        ) * 128

    def _registers(self, tile: Tile, strip_turns: int, tap_turns: int) -> int:
        return 72 + 6 * tile.rows

    def shared_bytes(self, tile: Tile, taps: int) -> int:
        return _QUAD_BYTES * sum(self._local_quads(tile, taps))

    def candidates(self) -> Iterator[Tile]:
        # direct.cl ties the register tile to the work-group's size, and takes the depth as a power of two.
        for threads, across, depth in product([64, 128, 256], [2, 4, 8, 16, 32], [1, 2, 4, 8]):
            tile = Tile(8 if threads > 128 else 4, 1, threads // across, across, depth)
            if self.channel_fours % depth == 0 and self.fits(tile, threads):
                yield tile

    def launch(self, tile: Tile, extent: Extent, float_bias: bool) -> Launch:
        p, sizes = self.problem, self.sizes(tile, extent)
        phases, slots, runs_of_taps = p.phases(self.taps), self.slots(tile, self.taps), p.x.taps // self.taps
        divided_by = (
            phases,
            slots,
            ceil_div(p.filters, _filters(tile)),
            p.groups,
            p.y.taps * runs_of_taps,
            runs_of_taps,
        )
        fields = [  # of the struct Problem
            *map(divisor, divided_by),
            *sizes.values(),
            *(p.y.stride, p.x.stride, p.y.dilation, p.x.dilation, p.channels, p.filters),
            *(self.taps, slots // phases, tile.depth.bit_length() - 1, float_bias),
        ]
        corners, staged = self._local_quads(tile, self.taps)
        problem = self.device.array(np.hstack(fields).astype(np.uint32))
        arguments = {"problem": problem, "corners": corners, "staged": staged}
        local_size = {0: tile.across_pixels, 1: tile.across_filters, 2: 1}  # clspv's constants
        return Launch(self.workgroups(tile, extent), local_size, arguments)
