"""The host side of matrix.comp."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vkiln.kernels.conv.algorithm import Launch, Packing, StripAlgorithm, pad_axis
from vkiln.kernels.conv.cost import MAX_REGISTERS, Workgroup, predict
from vkiln.kernels.conv.epilogue import Epilogue
from vkiln.kernels.conv.geometry import Axis, ConvGeometry, Extent
from vkiln.kernels.conv.packing import PIECE_BYTES, MatrixPacking
from vkiln.kernels.conv.tile import Tile, divisors
from vkiln.kernels.launch import ceil_div
from vkiln.runtime.call import Call
from vkiln.runtime.device import Device
from vkiln.runtime.dtypes import dtype_name
from vkiln.runtime.errors import UnsupportedError

_MAX_TILE_FILTERS = 256
# Past this estimate, NVIDIA 580 no longer finds a way to fit a tile into its 255 registers, and spills.
_MAX_REGISTER_ESTIMATE = 360

# Subgroups along the positions, along the filters, and splitting the channels.
_ARRANGEMENTS = [each for each in product([1, 2, 4, 8], repeat=3) if prod(each) <= 8] + [(1, 3, 1), (1, 6, 1)]


class Cycles(NamedTuple):
    """What each thing costs one subgroup on an H200, as bench/ops/conv/fit_tiles.py found."""

    # Its scheduler is busy with these.
    pixel_fragment: float = 7
    filter_fragment: float = 9.1
    byte_fragment: float = 37  # of 8-bit filters, which the compiler takes apart
    crowded_product: float = 11  # for each fragment of sums past 16
    piece: float = 34  # of the strip, moved with one load
    element: float = 7.4  # of the strip, moved on its own
    finishing: float = 110  # a fragment of sums
    setting_up: float = 81
    # It waits for these.
    step: float = 140
    weights: float = 84  # for a product, if they were loaded only one product ahead
    uncached_piece: float = 7.2  # that no earlier tap brought into the cache
    missing_register: float = 0.52  # in each product, as such pieces then cannot be loaded early
    crowded_element: float = 5  # an element, if any registers are missing
    staged_row: float = 550  # of sums, through shared memory
    starting: float = 560


_PRODUCT_CYCLES = 14  # follows from the matrix ceiling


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
        self.n, self.m, self.k = max(shapes)  # filters are the product's rows
        self.lanes = dev.info.subgroup_size
        self.piece = min(self.k, PIECE_BYTES // dtype.itemsize)
        self.k_pieces = self.k // self.piece
        # If the channels fill under half a fragment, the filter's rows are folded into the channel axis.
        self.fold = geometry.y.taps if 2 * geometry.channels < self.k else 1
        self.fragments = ceil_div(self.fold * geometry.channels, self.k)
        self.whole_pieces = (
            geometry.layout == "nhwc" and self.fold == 1 and geometry.channels % self.piece == 0
        )
        is_pointwise = geometry.x == geometry.y == Axis(taps=1, stride=1, dilation=1, before=0, after=0)
        self._may_be_planar = geometry.layout == "nchw" and is_pointwise and dtype.itemsize == 2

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
        return self._workgroups(ceil_div(extent.out_rows * self._pitch(extent), positions), filters)

    def _pitch(self, extent: Extent) -> int:
        """In NCHW, a slightly wider gap is worth it if every row then starts a quad."""
        pitch = self.geometry.pitch(extent, self.taps)
        if self.geometry.layout == "nchw" and extent.out_width % 4 == 0 and -pitch % 4 <= pitch / 14:
            return pitch + -pitch % 4
        return pitch

    def aligned(self, tile: Tile, extent: Extent) -> bool:
        """In NCHW, a quad can be four pixels of one filter, if no gap or plane ends inside it."""
        if self.geometry.layout == "nhwc":
            return super().aligned(tile, extent)
        lengths = [extent.out_plane] if self.taps == 1 else [extent.out_width, self._pitch(extent)]
        return all(length % 4 == 0 for length in lengths)

    def _is_planar(self, extent: Extent) -> bool:
        return self._may_be_planar and extent.out_plane % self.piece == 0

    def _strip_bytes(self, tile: Tile, taps: int) -> int:
        positions = self.tile_size(tile)[0]
        by_slot = self.geometry.slots(positions, taps) * (tile.depth * self.k_pieces | 1)
        planar = tile.depth * self.k * (positions // self.piece | 1) if self._may_be_planar else 0
        return PIECE_BYTES * max(by_slot, planar)

    def _staged_lines(self, tile: Tile, by_column: bool) -> tuple[int, int]:
        """LINES and LINE_QUADS of sums.glsl."""
        return (self.n, tile.rows * self.m // 4) if by_column else (self.m, tile.columns * self.n // 4)

    def _sums_bytes(self, tile: Tile, by_column: bool) -> int:
        """What the sums need if they pass through shared memory."""
        lines, quads = self._staged_lines(tile, by_column)
        return PIECE_BYTES * tile.workers * lines * (quads | 1)

    def shared_bytes(self, tile: Tile, taps: int) -> int:
        sums = (self._sums_bytes(tile, by_column) for by_column in (False, self.geometry.layout == "nchw"))
        return max(self._strip_bytes(tile, taps), *sums)

    def _buffers(self, tile: Tile) -> int:
        room = self.limits.max_compute_shared_memory_size
        return 2 if self._steps(tile) > 1 and 2 * self._strip_bytes(tile, self.taps) <= room else 1

    def _staged_bytes(self, tile: Tile, extent: Extent) -> int:
        sums = self._sums_bytes(tile, self.geometry.layout == "nchw" and self.aligned(tile, extent))
        return max(self._buffers(tile) * self._strip_bytes(tile, self.taps), sums)

    def _products(self, tile: Tile) -> int:
        """How many products each fragment of sums takes in one step."""
        return tile.depth // tile.slices * self.taps

    def _ahead(self, tile: Tile) -> int:
        """How many products early the weights are loaded."""
        if self._products(tile) * tile.columns <= 12 and self._steps(tile) > 1:
            return self._products(tile)
        return max(divisors(self._products(tile), max(2, 8 // tile.columns)))

    def _strip_loads(self, tile: Tile) -> int:
        """How many pieces of the strip an invocation fetches in a step."""
        slots = self.geometry.slots(self.tile_size(tile)[0], self.taps)
        threads, pieces = tile.workers * self.lanes, tile.depth * self.k_pieces
        return ceil_div(slots, threads) * pieces if self.fold > 1 else ceil_div(slots * pieces, threads)

    def _steps(self, tile: Tile) -> int:
        strips = self.geometry.y.taps // self.fold * (self.geometry.x.taps // self.taps)
        return self.fragments // tile.depth * strips

    def _registers(self, tile: Tile, whole_pieces: bool) -> float:
        """An estimate of the registers that NVIDIA 580 gives an invocation, if it has enough."""
        fetched = self._strip_loads(tile) * (10 if whole_pieces else 2 * self.piece)
        fragments = 9 * tile.rows * tile.columns + 4.5 * self._ahead(tile) * tile.columns
        return 48 + fragments + (fetched if self._steps(tile) > 1 else fetched / 4)

    def packing(
        self, tile: Tile, out_dtype: np.dtype[Any], has_operands: bool, bind: Callable[..., Call]
    ) -> MatrixPacking:
        shape = self.n, self.m, self.k
        wanted = MatrixPacking(shape, ceil_div(self.geometry.filters, self.n))
        wanted = replace(wanted, by_lane=self.n * self.k_pieces == self.lanes)
        if self.geometry.layout == "nhwc" and tile.slices == 1:
            # A run can fill one store. But a chain loads quads, and only neighbouring ones coalesce.
            longest_run = 4 if has_operands else PIECE_BYTES // out_dtype.itemsize
            wanted = wanted.with_sums_in_registers(self.device, tile.columns, longest_run)
        return wanted.checked(self.device, self.dtype, bind)

    def pack(self, weights: NDArray[Any], packing: Packing) -> NDArray[Any]:
        assert isinstance(packing, MatrixPacking)
        groups, filters, channels, rows, width = weights.shape
        bits = weights.view(f"u{self.dtype.itemsize}")
        by_tap = bits.reshape(groups, filters, channels, rows // self.fold, self.fold, width)
        summed = by_tap.transpose(0, 1, 3, 5, 4, 2).reshape(groups, filters, -1, self.fold * channels)
        ordered = packing.ordered_filters(pad_axis(summed, 3, self.k))
        split = ordered.reshape(-1, self.n, summed.shape[2], self.fragments, self.k)
        return packing.as_pieces(split.transpose(0, 3, 2, 1, 4).reshape(-1, self.n * self.k))

    def candidates(self) -> Iterator[Tile]:
        max_filters = min(_MAX_TILE_FILTERS, max(self.n, 2 * self.geometry.filters - 1))
        for rows, columns, (pixels, filters, slices), depth in product(
            range(1, 9), [1, 2, 3, 4, 6], _ARRANGEMENTS, divisors(self.fragments, 32)
        ):
            if depth % slices or columns * filters * self.n > max_filters:
                continue
            tile = Tile(rows, columns, pixels, filters, depth, slices)
            registers = self._registers(tile, self.whole_pieces)
            if registers <= _MAX_REGISTER_ESTIMATE and self.fits(tile, tile.workers * self.lanes):
                yield tile

    def cost(self, tile: Tile, extent: Extent, cycles: Cycles = Cycles()) -> float:  # noqa: B008
        whole_pieces = self.whole_pieces or self._is_planar(extent)
        steps, registers, sums = (
            self._steps(tile),
            self._registers(tile, whole_pieces),
            tile.rows * tile.columns,
        )
        products, loads = steps * self._products(tile), steps * self._strip_loads(tile)
        pieces, elements = (loads, 0) if whole_pieces else (0, loads * self.piece)
        per_product = sums * _PRODUCT_CYCLES + max(sums - 16, 0) * cycles.crowded_product
        per_product += tile.rows * cycles.pixel_fragment + tile.columns * cycles.filter_fragment
        per_product += tile.columns * cycles.byte_fragment * (self.dtype.itemsize == 1)
        work = products * per_product + pieces * cycles.piece + elements * cycles.element
        work += sums * cycles.finishing + cycles.setting_up
        waiting = steps * cycles.step + products / self._ahead(tile) * cycles.weights + cycles.starting
        if self.taps == 1:
            waiting += (pieces + elements / 4) * cycles.uncached_piece
            waiting += products * max(registers - MAX_REGISTERS, 0) * cycles.missing_register
        waiting += elements * cycles.crowded_element * (registers > MAX_REGISTERS)
        if self.geometry.layout == "nchw" or tile.slices > 1 or tile.columns % 2:
            waiting += tile.rows * cycles.staged_row
        each = Workgroup(
            tile.workers * self.lanes, registers, self._staged_bytes(tile, extent), work, waiting
        )
        return predict(self.device, self.workgroups(tile, extent), each)

    def launch(self, tile: Tile, extent: Extent) -> Launch:
        lines, quads = self._staged_lines(tile, self.geometry.layout == "nchw" and self.aligned(tile, extent))
        quads_each = lines * quads / (tile.slices * self.lanes)
        # Staging last is 10% faster in long products on the largest tiles, and slower elsewhere.
        is_large_product = self.taps == 1 and tile.rows * tile.columns >= 16 and self._steps(tile) >= 24
        constants = tile.constants() | {
            "THREADS": tile.workers * self.lanes,
            "SLICES": tile.slices,
            "TAPS": self.taps,
            "FOLDED": self.fold > 1,
            "PLANAR": self._is_planar(extent),
            "LANES": self.lanes,
            "M": self.m,
            "N": self.n,
            "K": self.k,
            "BUFFERS": self._buffers(tile),
            "STAGE_LAST": is_large_product and tile.depth == 4 and self._buffers(tile) == 2,
            "STAGED_PIECES": self._staged_bytes(tile, extent) // PIECE_BYTES,
            "AHEAD": self._ahead(tile),
            "AT_ONCE": max(count for count in (1, 2, 3, 4) if count == 1 or quads_each % count == 0),
        }
        sizes = self._sizes(extent, self._pitch(extent), self.tile_size(tile)[0])
        return Launch(self.workgroups(tile, extent), self._constants() | constants, sizes)
