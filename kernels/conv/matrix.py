"""The host side of matrix.comp."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkiln.kernels.conv.algorithm import Launch, StripAlgorithm, pad_axis
from vkiln.kernels.conv.cost import Workgroup, predict
from vkiln.kernels.conv.epilogue import Epilogue
from vkiln.kernels.conv.geometry import ConvGeometry, Extent
from vkiln.kernels.conv.tile import Tile, divisors
from vkiln.kernels.launch import ceil_div
from vkiln.runtime.device import Device
from vkiln.runtime.dtypes import dtype_name
from vkiln.runtime.errors import UnsupportedError

_PIECE_BYTES = 16
_MAX_TILE_FILTERS = 256  # in a tile
# NVIDIA 580 fits a tile whose estimate is up to this into its 255 registers, and spills beyond it.
_MAX_REGISTER_ESTIMATE = 280


class Matrix(StripAlgorithm):
    """Convolution on the largest cooperative matrices that the device has for the type."""

    impl, kernel = "matrix", "conv_matrix"
    typical_tile = Tile(2, 4, 4, 1, 1)

    def __init__(self, dev: Device, geometry: ConvGeometry, dtype: np.dtype[Any], epilogue: Epilogue) -> None:
        super().__init__(dev, geometry, dtype, epilogue)
        operand, sums = dtype_name(dtype), dtype_name(self.sum_type)
        if not (shapes := dev.info.matrix_shapes_for(operand, sums)):
            raise UnsupportedError(
                f"{dev.info.name} has no cooperative matrices of {operand} with {sums} sums."
            )
        self.m, self.n, self.k = max(shapes)
        self.lanes = dev.info.subgroup_size
        self.piece = min(self.k, _PIECE_BYTES // dtype.itemsize)
        self.k_pieces = self.k // self.piece
        # If the channels fill under half a fragment, the filter's rows are folded into the channel axis.
        self.fold = geometry.y.taps if 2 * geometry.channels < self.k else 1
        self.fragments = ceil_div(self.fold * geometry.channels, self.k)
        self.whole_pieces = (
            geometry.layout == "nhwc" and self.fold == 1 and geometry.channels % self.piece == 0
        )

    @classmethod
    def suits(cls, geometry: ConvGeometry, requested: bool) -> bool:
        # A group of fewer filters would leave most of each fragment empty.
        return requested or geometry.groups == 1 or geometry.filters >= 4

    def input_offset(self, dtype: np.dtype[Any]) -> int:
        return 128 if dtype == np.uint8 else 0

    def tile_size(self, tile: Tile) -> tuple[int, int]:
        """The positions and the filters that a workgroup owns."""
        return tile.rows * tile.across_pixels * self.m, tile.columns * tile.across_filters * self.n

    def workgroups(self, tile: Tile, extent: Extent) -> int:
        positions, filters = self.tile_size(tile)
        return self._workgroups(
            ceil_div(extent.out_rows * self.geometry.pitch(extent, self.taps), positions), filters
        )

    def _staged_pieces(self, tile: Tile, taps: int) -> tuple[int, int]:
        """The slots of the strip, and the pieces of the weights."""
        positions, filters = self.tile_size(tile)
        return self.geometry.slots(positions, taps), tile.depth * filters * (taps * self.k_pieces | 1)

    def shared_bytes(self, tile: Tile, taps: int) -> int:
        slots, tap_pieces = self._staged_pieces(tile, taps)
        staged = slots * (tile.depth * self.k_pieces | 1) + tap_pieces
        return _PIECE_BYTES * max(staged, tile.workers * self.m * (tile.columns * self.n // 4 | 1))

    def _loads(self, tile: Tile) -> tuple[int, int]:
        """How many pieces of the strip, and of the weights, an invocation fetches in a step."""
        slots, tap_pieces = self._staged_pieces(tile, self.taps)
        threads, pieces = tile.workers * self.lanes, tile.depth * self.k_pieces
        strip = ceil_div(slots, threads) * pieces if self.fold > 1 else ceil_div(slots * pieces, threads)
        return strip, ceil_div(tap_pieces, threads)

    def _steps(self, tile: Tile) -> int:
        strips = self.geometry.y.taps // self.fold * (self.geometry.x.taps // self.taps)
        return self.fragments // tile.depth * strips

    def _registers(self, tile: Tile) -> float:
        """An estimate of one invocation's registers."""
        strip, taps = self._loads(tile)
        fragments = 8 * tile.rows * tile.columns + 6 * tile.columns
        estimate = fragments + strip * (7 if self.whole_pieces else 3 + self.piece) + 5 * taps + 40
        if self._steps(tile) == 1:  # nothing is fetched ahead
            return max(0.6 * estimate, fragments + 40)
        return estimate

    def pack(self, weights: NDArray[Any]) -> NDArray[Any]:
        groups, filters, channels, rows, width = weights.shape
        by_tap = weights.reshape(groups, filters, channels, rows // self.fold, self.fold, width).transpose(
            0, 1, 3, 5, 4, 2
        )
        summed = by_tap.reshape(groups, filters, -1, self.fold * channels).view(f"u{self.dtype.itemsize}")
        split = pad_axis(summed, 3, self.k).reshape(groups, filters, -1, self.taps, self.fragments, self.k)
        pieces = split.transpose(0, 2, 4, 1, 3, 5).reshape(-1, self.taps * self.k_pieces, self.piece)
        packed = np.zeros(
            (len(pieces) + _MAX_TILE_FILTERS, pieces.shape[1] | 1, _PIECE_BYTES // pieces.itemsize),
            pieces.dtype,
        )
        packed[: len(pieces), : pieces.shape[1], : self.piece] = pieces
        return packed.view(np.uint32)

    def candidates(self) -> Iterator[Tile]:
        max_filters = min(_MAX_TILE_FILTERS, max(self.n, 2 * self.geometry.filters - 1))
        # Subgroups along the positions, along the filters, and splitting the channels.
        arrangements = [
            (1, 1, 1),
            (2, 1, 1),
            (4, 1, 1),
            (8, 1, 1),
            (2, 2, 1),
            (1, 4, 1),
            (4, 2, 1),
            (2, 4, 1),
        ]
        arrangements += [
            (2, 1, 2),
            (1, 2, 2),
            (1, 1, 4),
            (4, 1, 2),
            (2, 2, 2),
            (2, 1, 4),
            (1, 2, 4),
            (1, 1, 8),
        ]
        for rows, columns, (pixels, filters, slices), depth in product(
            [1, 2, 3, 4, 5, 6, 7], [1, 2, 3, 4, 6], arrangements, divisors(self.fragments, 16)
        ):
            if depth % slices or columns * filters * self.n > max_filters:
                continue
            tile = Tile(rows, columns, pixels, filters, depth, slices)
            if self._registers(tile) <= _MAX_REGISTER_ESTIMATE and self.fits(tile, tile.workers * self.lanes):
                yield tile

    def cost(self, tile: Tile, extent: Extent) -> float:
        (strip, taps), steps, sums = self._loads(tile), self._steps(tile), tile.rows * tile.columns
        # The numbers from here on are fitted cycle counts: see cost.py.
        multiplying = self.taps * tile.depth // tile.slices * (14 * sums + 6.5 * (tile.rows + tile.columns))
        staging = 30 * taps + strip * (50 + 14 / min(tile.depth, 4) if self.whole_pieces else 13 * self.piece)
        each = Workgroup(
            threads=tile.workers * self.lanes,
            registers=self._registers(tile),
            shared_bytes=self.shared_bytes(tile, self.taps),
            work=steps * (multiplying + staging) + sums * (65 + 95 / tile.slices) + 300,
            waiting=190 * steps + 440 * tile.rows + 1800,
        )
        return predict(self.device, self.workgroups(tile, extent), each)

    def launch(self, tile: Tile, extent: Extent) -> Launch:
        quads_each = self.m * tile.columns * self.n // 4 / (tile.slices * self.lanes)
        constants = tile.constants() | {
            "THREADS": tile.workers * self.lanes,
            "SLICES": tile.slices,
            "TAPS": self.taps,
            "FOLDED": self.fold > 1,
            "LANES": self.lanes,
            "M": self.m,
            "N": self.n,
            "K": self.k,
            "AT_ONCE": max(count for count in (1, 2, 3, 4) if count == 1 or quads_each % count == 0),
        }
        sizes = self._sizes(extent, self.geometry.pitch(extent, self.taps), self.tile_size(tile)[0])
        return Launch(self.workgroups(tile, extent), self._constants() | constants, sizes)
