"""The host side of direct.comp and direct.cl."""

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
_LOCAL_STEP = 8 * 1024


class Direct(StripMethod):
    typical = Tile(8, 2, 16, 8, 1)

    @property
    def channel_fours(self) -> int:
        return ceil_div(self.problem.channels, 4)

    def tile_size(self, tile: Tile) -> tuple[int, int]:
        return tile.rows * tile.across_pixels, 4 * tile.columns * tile.across_filters

    def staged_quads(self, tile: Tile, taps: int) -> tuple[int, int]:
        """The sizes of the strip and of the taps in shared memory."""
        pixels, filters = self.tile_size(tile)
        return (self.problem.slots(pixels, taps) | 1) * tile.depth, tile.depth * taps * filters

    def shared_bytes(self, tile: Tile, taps: int) -> int:
        return _QUAD_BYTES * sum(self.staged_quads(tile, taps))

    def pack(self, weights: NDArray[Any]) -> NDArray[Any]:
        padded = pad_axis(pad_axis(weights.astype(self.sum_type), 1, 4), 2, 4)
        split = padded.reshape(*padded.shape[:2], -1, 4, self.problem.y.taps, self.problem.x.taps // self.taps, self.taps)
        return split.transpose(0, 4, 5, 2, 6, 3, 1)

    def cost(self, tile: Tile, extent: Extent) -> float:
        p, warps = self.problem, ceil_div(tile.workers, 32)
        steps = self.channel_fours // tile.depth * p.y.taps * p.x.taps // self.taps
        staged = sum(self.staged_quads(tile, self.taps)) / tile.workers
        fours = self.taps * tile.depth
        issued = fours * (16 * tile.rows * tile.columns + tile.rows + 4 * tile.columns) + 20 * staged
        loaded = fours * (2 * tile.rows + 8 * tile.columns) + 8 * staged
        finishing = 100 * tile.rows * tile.columns
        busy = warps * (steps * max(issued / 4, loaded) + finishing / 4)
        alone = max(busy, 1.5 * steps * issued + 5 * finishing) + 900 * steps
        registers = 4 * tile.rows * tile.columns + 4 * tile.rows + 30 + 4 * staged * (tile.buffers - 1)
        each = Workgroup(tile.workers, registers, self.shared_bytes(tile, self.taps), busy, alone)
        return predict(self.device, self.workgroups(tile, extent), each)


class DirectGlsl(Direct):
    impl, kernel = "glsl", "conv_glsl"

    def candidates(self) -> Iterator[Tile]:
        quads = ceil_div(self.problem.filters, 4)
        for (rows, columns), threads, across, depth, buffers in product(
            [(2, 1), (4, 1), (4, 2), (8, 1), (8, 2), (4, 4)],
            [64, 128, 256],
            [2, 4, 8, 16],
            divisors(self.channel_fours, 8),
            [1, 2],
        ):
            tile = Tile(rows, columns, threads // across, across, depth, buffers=buffers)
            if columns * across <= 2 * quads and self.fits(tile, threads):
                yield tile

    def launch(self, tile: Tile, extent: Extent, float_bias: bool) -> Launch:
        pitch = self.problem.pitch(extent, self.taps)
        constants = tile.constants() | {"TAPS": self.taps, "GAPS": self.taps > 1, "THREADS": tile.workers, "AHEAD": tile.buffers > 1}
        return self._glsl_launch(self.workgroups(tile, extent), extent, pitch, float_bias, **constants)


class DirectOpencl(Direct):
    impl, kernel = "opencl", "conv_opencl"

    def candidates(self) -> Iterator[Tile]:
        # direct.cl fixes the register tile, and takes the depth as a power of two.
        for threads, across, depth in product([64, 128, 256], [2, 4, 8, 16], [1, 2, 4, 8]):
            tile = Tile(8, 2, threads // across, across, depth)
            if self.channel_fours % depth == 0 and self.fits(tile, threads):
                yield tile

    def launch(self, tile: Tile, extent: Extent, float_bias: bool) -> Launch:
        p, (pixels, filters) = self.problem, self.tile_size(tile)
        phases, slots = p.phases(self.taps), p.slots(pixels, self.taps)
        runs_of_taps = p.x.taps // self.taps
        divided_by = [
            *(p.pitch(extent, self.taps), extent.out_height, phases, slots),
            *(ceil_div(p.filters, filters), p.groups, p.y.taps * runs_of_taps, runs_of_taps),
        ]
        fields = [
            *(word for d in divided_by for word in divisor(d)),
            *(extent.out_width, extent.out_rows, extent.height, extent.width, p.y.before, p.x.before),
            *(p.y.stride, p.x.stride, p.y.dilation, p.x.dilation, p.channels, p.filters),
            *(self.taps, slots // phases, tile.depth.bit_length() - 1, float_bias),
        ]
        # Each size of local memory is a pipeline of its own, so there are only a few.
        room = ceil_div(self.shared_bytes(tile, self.taps), _LOCAL_STEP) * _LOCAL_STEP
        arguments = {
            "problem": self.device.array(np.array(fields).astype(np.uint32)),
            "staged": min(room, self.limits.max_compute_shared_memory_size) // _QUAD_BYTES,
        }
        local_size = {0: tile.across_pixels, 1: tile.across_filters, 2: 1}  # clspv's constants
        return Launch(self.workgroups(tile, extent), local_size, arguments)
