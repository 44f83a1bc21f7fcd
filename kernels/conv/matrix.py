"""The host side of matrix.comp."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkiln.kernels.conv.cost import Workgroup, predict
from vkiln.kernels.conv.method import Launch, StripMethod, pad_axis
from vkiln.kernels.conv.problem import Extent, Problem
from vkiln.kernels.conv.tile import Tile, divisors
from vkiln.kernels.launch import ceil_div
from vkiln.runtime.device import Device
from vkiln.runtime.dtypes import dtype_name
from vkiln.runtime.errors import UnsupportedError

_PIECE_BYTES = 16
_MOST_FILTERS = 256  # in a tile
_MOST_REGISTERS = 280  # wanted; up to here the driver squeezes them into 255 without spilling


class Matrix(StripMethod):
    impl, kernel = "matrix", "conv_matrix"
    typical = Tile(2, 4, 4, 1, 1)

    def __init__(self, dev: Device, problem: Problem, dtype: np.dtype[Any]) -> None:
        super().__init__(dev, problem, dtype)
        operand, sums = dtype_name(dtype), dtype_name(self.sum_type)
        shapes = [
            s for s in dev.info.matrix_shapes if (s.a, s.b, s.c, s.result) == (operand, operand, sums, sums)
        ]
        if not shapes:
            raise UnsupportedError(
                f"{dev.info.name} has no cooperative matrices of {operand} with {sums} sums."
            )
        self.m, self.n, self.k = max((shape.m, shape.n, shape.k) for shape in shapes)
        self.lanes = dev.info.subgroup_size
        self.piece = min(self.k, _PIECE_BYTES // dtype.itemsize)
        self.k_pieces = self.k // self.piece
        # Channels that fill under half a fragment are joined by those under the filter's other rows.
        self.fold = problem.y.taps if 2 * problem.channels < self.k else 1
        self.fragments = ceil_div(self.fold * problem.channels, self.k)
        self.whole_pieces = problem.layout == "nhwc" and self.fold == 1 and problem.channels % self.piece == 0

    @classmethod
    def suits(cls, problem: Problem, named: bool) -> bool:
        return named or problem.groups == 1 or problem.filters >= 4  # a narrower group leaves fragments empty

    def input_offset(self, dtype: np.dtype[Any]) -> int:
        return 128 if dtype == np.uint8 else 0

    def tile_size(self, tile: Tile) -> tuple[int, int]:
        """The positions and the filters that a workgroup owns."""
        return tile.rows * tile.across_pixels * self.m, tile.columns * tile.across_filters * self.n

    def workgroups(self, tile: Tile, extent: Extent) -> int:
        positions, filters = self.tile_size(tile)
        return self._workgroups(
            ceil_div(extent.out_rows * self.problem.pitch(extent, self.taps), positions), filters
        )

    def _staged_pieces(self, tile: Tile, taps: int) -> tuple[int, int]:
        """The slots of the strip, and the pieces of the taps."""
        positions, filters = self.tile_size(tile)
        return self.problem.slots(positions, taps), tile.depth * filters * (taps * self.k_pieces | 1)

    def shared_bytes(self, tile: Tile, taps: int) -> int:
        slots, tap_pieces = self._staged_pieces(tile, taps)
        staged = slots * (tile.depth * self.k_pieces | 1) + tap_pieces
        return _PIECE_BYTES * max(staged, tile.workers * self.m * (tile.columns * self.n // 4 | 1))

    def _turns(self, tile: Tile) -> tuple[int, int]:
        """How many pieces of the strip, and of the taps, an invocation fetches in a step."""
        slots, tap_pieces = self._staged_pieces(tile, self.taps)
        threads, pieces = tile.workers * self.lanes, tile.depth * self.k_pieces
        strip = ceil_div(slots, threads) * pieces if self.fold > 1 else ceil_div(slots * pieces, threads)
        return strip, ceil_div(tap_pieces, threads)

    def _steps(self, tile: Tile) -> int:
        strips = self.problem.y.taps // self.fold * (self.problem.x.taps // self.taps)
        return self.fragments // tile.depth * strips

    def _registers(self, tile: Tile) -> float:
        strip, taps = self._turns(tile)
        fragments = 8 * tile.rows * tile.columns + 6 * tile.columns
        wanted = fragments + strip * (7 if self.whole_pieces else 3 + self.piece) + 5 * taps + 40
        if self._steps(tile) == 1:  # nothing is fetched ahead
            return max(0.6 * wanted, fragments + 40)
        return wanted

    def pack(self, weights: NDArray[Any]) -> NDArray[Any]:
        groups, filters, channels, rows, width = weights.shape
        by_tap = weights.reshape(groups, filters, channels, rows // self.fold, self.fold, width).transpose(
            0, 1, 3, 5, 4, 2
        )
        summed = by_tap.reshape(groups, filters, -1, self.fold * channels).view(f"u{self.dtype.itemsize}")
        split = pad_axis(summed, 3, self.k).reshape(groups, filters, -1, self.taps, self.fragments, self.k)
        pieces = split.transpose(0, 2, 4, 1, 3, 5).reshape(-1, self.taps * self.k_pieces, self.piece)
        packed = np.zeros(
            (len(pieces) + _MOST_FILTERS, pieces.shape[1] | 1, _PIECE_BYTES // pieces.itemsize), pieces.dtype
        )
        packed[: len(pieces), : pieces.shape[1], : self.piece] = pieces
        return packed.view(np.uint32)

    def candidates(self) -> Iterator[Tile]:
        most_filters = min(_MOST_FILTERS, max(self.n, 2 * self.problem.filters - 1))
        crews = [(1, 1, 1), (2, 1, 1), (4, 1, 1), (8, 1, 1), (2, 2, 1), (1, 4, 1), (4, 2, 1), (2, 4, 1)]
        crews += [(2, 1, 2), (1, 2, 2), (1, 1, 4), (4, 1, 2), (2, 2, 2), (2, 1, 4), (1, 2, 4), (1, 1, 8)]
        for rows, columns, (pixels, filters, slices), depth in product(
            [1, 2, 3, 4, 5, 6, 7], [1, 2, 3, 4, 6], crews, divisors(self.fragments, 16)
        ):
            if depth % slices or columns * filters * self.n > most_filters:
                continue
            tile = Tile(rows, columns, pixels, filters, depth, slices)
            if self._registers(tile) <= _MOST_REGISTERS and self.fits(tile, tile.workers * self.lanes):
                yield tile

    def cost(self, tile: Tile, extent: Extent) -> float:
        (strip, taps), steps, sums = self._turns(tile), self._steps(tile), tile.rows * tile.columns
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

    def launch(self, tile: Tile, extent: Extent, float_bias: bool) -> Launch:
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
        sizes = self._sizes(extent, self.problem.pitch(extent, self.taps), self.tile_size(tile)[0])
        return Launch(self.workgroups(tile, extent), self._constants(float_bias) | constants, sizes)
