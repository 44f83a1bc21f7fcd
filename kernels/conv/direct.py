"""The host side of direct.comp and direct.cl."""

from abc import abstractmethod
from bisect import bisect
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkiln.kernels.conv.algorithm import Launch, Packing, StripAlgorithm, pad_axis
from vkiln.kernels.conv.cost import Workgroup, predict
from vkiln.kernels.conv.geometry import Extent
from vkiln.kernels.conv.tile import Tile, divisors
from vkiln.kernels.launch import ceil_div, divisor, max_invocations, opencl_local_size

_QUAD_BYTES = 16


def _positions(tile: Tile) -> int:
    """TILE_POSITIONS of direct.comp: an eighth more than the tile's pixels, for the gaps between rows."""
    return tile.rows * tile.across_pixels * 9 // 8


def _filters(tile: Tile) -> int:
    return 4 * tile.columns * tile.across_filters


class Direct(StripAlgorithm):
    """What the GLSL and OpenCL C direct kernels share: the weights' order and the cost model."""

    typical_tile = Tile(4, 1, 16, 8, 1)

    @property
    def channel_quads(self) -> int:
        return ceil_div(self.geometry.channels, 4)

    def slots(self, tile: Tile, taps: int) -> int:
        return self.geometry.slots(_positions(tile), taps)

    def staged_quads(self, tile: Tile, taps: int) -> tuple[int, int]:
        """The sizes of the strip and of the weights in shared memory, in quads."""
        return (self.slots(tile, taps) | 1) * tile.depth, tile.depth * taps * _filters(tile)

    def per_tile(self, tile: Tile, extent: Extent) -> int:
        """The most pixels that fit a tile's positions, wherever in a row they start."""
        gap = self.geometry.pitch(extent, self.taps) - extent.out_width
        counts = range(1, tile.rows * tile.across_pixels + 1)
        return bisect(counts, _positions(tile), key=lambda n: n + gap * ceil_div(n - 1, extent.out_width))

    def workgroups(self, tile: Tile, extent: Extent) -> int:
        along_pixels = ceil_div(extent.batch * extent.out_plane, self.per_tile(tile, extent))
        return along_pixels * self.geometry.groups * ceil_div(self.geometry.filters, _filters(tile))

    def fits(self, tile: Tile) -> bool:
        """Whether the tile is within the device's limits on invocations and shared memory."""
        available: int = self.limits.max_compute_shared_memory_size
        return (
            tile.workers <= max_invocations(self.device) and self.shared_bytes(tile, self.taps) <= available
        )

    def sizes(self, tile: Tile, extent: Extent) -> dict[str, Any]:
        return self._sizes(extent, self.geometry.pitch(extent, self.taps), self.per_tile(tile, extent))

    def shared_bytes(self, tile: Tile, taps: int) -> int:
        return _QUAD_BYTES * sum(self.staged_quads(tile, taps))

    def pack(self, weights: NDArray[Any], packing: Packing) -> NDArray[Any]:
        padded = pad_axis(pad_axis(weights.astype(self.sum_type), 1, 4), 2, 4)
        split = padded.reshape(
            *padded.shape[:2], -1, 4, self.geometry.y.taps, self.geometry.x.taps // self.taps, self.taps
        )
        return split.transpose(0, 4, 5, 2, 6, 3, 1)

    def cost(self, tile: Tile, extent: Extent) -> float:
        g, sums = self.geometry, tile.rows * tile.columns
        steps = self.channel_quads // tile.depth * g.y.taps * g.x.taps // self.taps
        strip, taps = (ceil_div(quads, tile.workers) for quads in self.staged_quads(tile, self.taps))
        # The numbers from here on are fitted cycle counts: see cost.py.
        multiplying = self.taps * (tile.depth * (15 * sums + 4 * tile.rows + 18 * tile.columns) + 4 * sums)
        each = Workgroup(
            threads=tile.workers,
            registers=self._registers(tile, strip, taps),
            shared_bytes=self.shared_bytes(tile, self.taps),
            work=steps * (multiplying + 37 * strip + 8 * taps) + 175 * sums,
            waiting=500 * steps,
            stalls=2,
        )
        if self.device.info.is_software:  # a processor has no waits to hide, so only the total work counts
            return self.workgroups(tile, extent) * each.threads * each.work
        return predict(self.device, self.workgroups(tile, extent), each)

    @abstractmethod
    def _registers(self, tile: Tile, strip_loads: int, tap_loads: int) -> int:
        """An estimate of one invocation's registers, given how many quads it loads in a step."""


class DirectGlsl(Direct):
    impl, kernel = "glsl", "conv_glsl"

    def candidates(self) -> Iterator[Tile]:
        quads = ceil_div(self.geometry.filters, 4)
        for (rows, columns), threads, across, depth in product(
            [(2, 1), (4, 1), (4, 2), (8, 1), (8, 2)],
            [64, 128, 256],
            [2, 4, 8, 16],
            divisors(self.channel_quads, 8),
        ):
            tile = Tile(rows, columns, threads // across, across, depth)
            if columns * across <= 2 * quads and self.fits(tile):
                yield tile

    def _registers(self, tile: Tile, strip_loads: int, tap_loads: int) -> int:
        return 6 * tile.rows * tile.columns + tile.rows + 7 * strip_loads + 3 * tap_loads + 22

    def launch(self, tile: Tile, extent: Extent) -> Launch:
        constants = self._constants() | tile.constants() | {"TAPS": self.taps, "THREADS": tile.workers}
        return Launch(self.workgroups(tile, extent), constants, self.sizes(tile, extent))


class DirectOpencl(Direct):
    impl, kernel = "opencl", "conv_opencl"

    def _local_quads(self, tile: Tile, taps: int) -> tuple[int, int]:
        """The sizes of `corners` and `staged`. Each pair needs a pipeline, so they are rounded up to share
        some.
        """
        return ceil_div(self.slots(tile, taps), 80) * 80, ceil_div(
            sum(self.staged_quads(tile, taps)), 128
        ) * 128

    def _registers(self, tile: Tile, strip_loads: int, tap_loads: int) -> int:
        return 72 + 6 * tile.rows

    def shared_bytes(self, tile: Tile, taps: int) -> int:
        return _QUAD_BYTES * sum(self._local_quads(tile, taps))

    def candidates(self) -> Iterator[Tile]:
        # direct.cl ties the register tile to the work-group's size, and takes the depth as a power of two.
        for threads, across, depth in product([64, 128, 256], [2, 4, 8, 16, 32], [1, 2, 4, 8]):
            tile = Tile(8 if threads > 128 else 4, 1, threads // across, across, depth)
            if self.channel_quads % depth == 0 and self.fits(tile):
                yield tile

    def launch(self, tile: Tile, extent: Extent) -> Launch:
        g, sizes = self.geometry, self.sizes(tile, extent)
        phases, slots, tap_chunks = g.phases(self.taps), self.slots(tile, self.taps), g.x.taps // self.taps
        divided_by = (
            phases,
            slots,
            ceil_div(g.filters, _filters(tile)),
            g.groups,
            g.y.taps * tap_chunks,
            tap_chunks,
        )
        fields = [  # of the struct ConvGeometry
            *map(divisor, divided_by),
            *sizes.values(),
            *(g.y.stride, g.x.stride, g.y.dilation, g.x.dilation, g.channels, g.filters),
            *(self.taps, slots // phases, tile.depth.bit_length() - 1),
            *(self.epilogue.float_bias, self.epilogue.scaled, self.epilogue.input_zero_point),
        ]
        corners, staged = self._local_quads(tile, self.taps)
        words = [np.float32(field).view(np.uint32) if isinstance(field, float) else field for field in fields]
        geometry = self.device.array(np.hstack(words).astype(np.uint32))
        arguments = {"problem": geometry, "corners": corners, "staged": staged}
        local_size = opencl_local_size(tile.across_pixels, tile.across_filters)
        return Launch(self.workgroups(tile, extent), local_size, arguments)
