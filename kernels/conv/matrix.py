"""The host side of matrix.comp."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import product
from math import prod
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from vkiln.kernels.conv.algorithm import Launch, Packing, StripAlgorithm, pad_axis
from vkiln.kernels.conv.cost import Workgroup, predict
from vkiln.kernels.conv.epilogue import Epilogue
from vkiln.kernels.conv.geometry import ConvGeometry, Extent
from vkiln.kernels.conv.layout import FragmentLayout
from vkiln.kernels.conv.tile import Tile, divisors
from vkiln.kernels.launch import ceil_div
from vkiln.runtime.call import Call
from vkiln.runtime.device import Device
from vkiln.runtime.dtypes import dtype_name
from vkiln.runtime.errors import UnsupportedError
from vkiln.runtime.kernel import Kernel

_PIECE_BYTES = 16
_MAX_TILE_FILTERS = 256  # in a tile
# NVIDIA 580 fits a tile whose estimate is up to this into its 255 registers, and spills beyond it.
_MAX_REGISTER_ESTIMATE = 290

# Subgroups along the positions, along the filters, and splitting the channels.
_ARRANGEMENTS = [each for each in product([1, 2, 4, 8], repeat=3) if prod(each) <= 8] + [(1, 3, 1), (1, 6, 1)]
_LAYOUTS = WeakKeyDictionary[Kernel, FragmentLayout]()


@dataclass(frozen=True)
class MatrixPacking(Packing):
    """The paths that filters.glsl and sums.glsl take, and the layout that those depend on."""

    fragments: int  # of filters, in a group
    by_lane: bool
    held_pixels: int
    run: int
    layout: FragmentLayout = field(default_factory=FragmentLayout)

    def constants(self) -> dict[str, int]:
        return {
            "FILTER_FRAGMENTS": ceil_div(self.fragments, self.run) * self.run,
            "BY_LANE": self.by_lane,
            "HELD_PIXELS": self.held_pixels,
            "RUN": self.run,
        }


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

    def _strip_bytes(self, tile: Tile, taps: int) -> int:
        slots = self.geometry.slots(self.tile_size(tile)[0], taps)
        return _PIECE_BYTES * slots * (tile.depth * self.k_pieces | 1)

    def aligned(self, extent: Extent) -> bool:
        """With no gaps between rows, a quad in NCHW can be four pixels of one filter."""
        if self.geometry.layout == "nchw":
            return self.taps == 1 and extent.out_plane % 4 == 0
        return super().aligned(extent)

    def _staged_lines(self, tile: Tile, by_column: bool) -> tuple[int, int]:
        """LINES and LINE_QUADS of sums.glsl."""
        return (self.n, tile.rows * self.m // 4) if by_column else (self.m, tile.columns * self.n // 4)

    def _sums_bytes(self, tile: Tile, taps: int) -> int:
        """What the sums need if they pass through shared memory."""
        ways = [
            self._staged_lines(tile, by_column)
            for by_column in (False, self.geometry.layout == "nchw" and taps == 1)
        ]
        return _PIECE_BYTES * tile.workers * max(lines * (quads | 1) for lines, quads in ways)

    def shared_bytes(self, tile: Tile, taps: int) -> int:
        return max(self._strip_bytes(tile, taps), self._sums_bytes(tile, taps))

    def _buffers(self, tile: Tile) -> int:
        room = self.limits.max_compute_shared_memory_size
        return 2 if self._steps(tile) > 1 and 2 * self._strip_bytes(tile, self.taps) <= room else 1

    def _products(self, tile: Tile) -> int:
        """How many products each fragment of sums takes in one step."""
        return tile.depth // tile.slices * self.taps

    def _ahead(self, tile: Tile) -> int:
        """How many products early the weights are loaded."""
        return max(divisors(self._products(tile), max(2, 8 // tile.columns)))

    def _strip_loads(self, tile: Tile) -> int:
        """How many pieces of the strip an invocation fetches in a step."""
        slots = self.geometry.slots(self.tile_size(tile)[0], self.taps)
        threads, pieces = tile.workers * self.lanes, tile.depth * self.k_pieces
        return ceil_div(slots, threads) * pieces if self.fold > 1 else ceil_div(slots * pieces, threads)

    def _steps(self, tile: Tile) -> int:
        strips = self.geometry.y.taps // self.fold * (self.geometry.x.taps // self.taps)
        return self.fragments // tile.depth * strips

    def _registers(self, tile: Tile) -> float:
        """An estimate of one invocation's registers."""
        per_load = 6 if self.whole_pieces else 3 + self.piece
        fragments = 8 * tile.rows * tile.columns + 4 * tile.rows + 4 * self._ahead(tile) * tile.columns
        strip = self._strip_loads(tile) * per_load
        return 24 + (fragments + strip if self._steps(tile) > 1 else max(fragments, strip))

    def packing(self, tile: Tile, out_dtype: np.dtype[Any], bind: Callable[..., Call]) -> MatrixPacking:
        """Try the paths that depend on the layout, and keep those that the pipeline's own layout allows."""
        wanted = self._fastest_packing(tile, out_dtype)
        while wanted.by_lane or wanted.held_pixels:
            layout = self._measure(wanted, bind)
            by_lane, held = wanted.by_lane and bool(layout.weight_places), bool(layout.held_rows)
            if (by_lane, held) == (wanted.by_lane, bool(wanted.held_pixels)):
                return replace(wanted, layout=layout)
            wanted = replace(wanted, by_lane=by_lane)
            wanted = wanted if held else replace(wanted, held_pixels=0, run=1)
        return wanted

    def _fastest_packing(self, tile: Tile, out_dtype: np.dtype[Any]) -> MatrixPacking:
        fragments, by_lane = ceil_div(self.geometry.filters, self.n), self.n * self.k_pieces == self.lanes
        # A guess, which the measurement checks: outside NVIDIA, an invocation tends to hold one column.
        pixels = 4 if self.device.info.driver.startswith("NVIDIA") else 1
        held_filters = self.n * self.m // self.lanes // pixels
        runs = [run for run in (1, 2, 4) if tile.columns % run == 0 and run * held_filters % 4 == 0]
        if not (runs and held_filters and self.geometry.layout == "nhwc" and tile.slices == 1):
            return MatrixPacking(fragments, by_lane, 0, 1)
        # The longest run that one store of 16 bytes can hold.
        run = max((run for run in runs if run * held_filters * out_dtype.itemsize <= 16), default=runs[0])
        return MatrixPacking(fragments, by_lane, pixels, run)

    def _measure(self, packing: MatrixPacking, bind: Callable[..., Call]) -> FragmentLayout:
        shape = self.n, self.m, self.k
        report = self.device.zeros(FragmentLayout.report_words(shape), np.uint32, memory="host")
        call = bind(
            packing.constants(), groups=1, out_rows=0, y=report, weights=self.device.empty(4, np.uint32)
        )
        if call.kernel not in _LAYOUTS:
            self.device.run(call)
            _LAYOUTS[call.kernel] = FragmentLayout.read(
                np.asarray(report), shape, self.dtype, self.lanes, packing.held_pixels
            )
        return _LAYOUTS[call.kernel]

    def pack(self, weights: NDArray[Any], packing: Packing) -> NDArray[Any]:
        assert isinstance(packing, MatrixPacking)
        groups, filters, channels, rows, width = weights.shape
        bits = weights.view(f"u{self.dtype.itemsize}")
        by_tap = bits.reshape(groups, filters, channels, rows // self.fold, self.fold, width)
        summed = by_tap.transpose(0, 1, 3, 5, 4, 2).reshape(groups, filters, -1, self.fold * channels)
        padded = pad_axis(pad_axis(summed, 3, self.k), 1, packing.run * self.n)
        if packing.held_pixels:
            held = np.array(packing.layout.held_rows)[:, None] + self.n * np.arange(packing.run)[:, None]
            runs = padded.reshape(-1, held.size, *padded.shape[2:])
            padded = runs[:, np.argsort(held, axis=None)]
        split = padded.reshape(-1, self.n, summed.shape[2], self.fragments, self.k)
        fragments = split.transpose(0, 3, 2, 1, 4).reshape(-1, self.n * self.k)
        per_piece = _PIECE_BYTES // self.dtype.itemsize
        places = np.arange(self.n * self.k_pieces)[:, None] * per_piece + np.arange(self.piece)
        packed = np.zeros((len(fragments), len(places) * per_piece), bits.dtype)
        packed[:, packing.layout.weight_places if packing.by_lane else places.ravel()] = fragments
        return packed.view(np.uint32)

    def candidates(self) -> Iterator[Tile]:
        max_filters = min(_MAX_TILE_FILTERS, max(self.n, 2 * self.geometry.filters - 1))
        for rows, columns, (pixels, filters, slices), depth in product(
            range(1, 9), [1, 2, 3, 4, 6], _ARRANGEMENTS, divisors(self.fragments, 32)
        ):
            if depth % slices or columns * filters * self.n > max_filters:
                continue
            tile = Tile(rows, columns, pixels, filters, depth, slices)
            if self._registers(tile) <= _MAX_REGISTER_ESTIMATE and self.fits(tile, tile.workers * self.lanes):
                yield tile

    def cost(self, tile: Tile, extent: Extent) -> float:
        strip, steps, sums = self._strip_loads(tile), self._steps(tile), tile.rows * tile.columns
        # The numbers from here on are fitted cycle counts: see cost.py.
        multiplying = self.taps * tile.depth // tile.slices * (14 * sums + 6.5 * (tile.rows + tile.columns))
        staging = strip * (50 + 14 / min(tile.depth, 4) if self.whole_pieces else 13 * self.piece)
        each = Workgroup(
            threads=tile.workers * self.lanes,
            registers=self._registers(tile),
            shared_bytes=self.shared_bytes(tile, self.taps),
            work=steps * (multiplying + staging) + sums * (65 + 95 / tile.slices) + 300,
            waiting=190 * steps + 440 * tile.rows + 1800,
        )
        return predict(self.device, self.workgroups(tile, extent), each)

    def launch(self, tile: Tile, extent: Extent) -> Launch:
        lines, quads = self._staged_lines(tile, self.geometry.layout == "nchw" and self.aligned(extent))
        quads_each = lines * quads / (tile.slices * self.lanes)
        buffers = self._buffers(tile)
        shared_bytes = max(buffers * self._strip_bytes(tile, self.taps), self._sums_bytes(tile, self.taps))
        constants = tile.constants() | {
            "THREADS": tile.workers * self.lanes,
            "SLICES": tile.slices,
            "TAPS": self.taps,
            "FOLDED": self.fold > 1,
            "LANES": self.lanes,
            "M": self.m,
            "N": self.n,
            "K": self.k,
            "BUFFERS": buffers,
            # Measured: this order is 10% faster in long products on the largest tiles, and slower elsewhere.
            "STAGE_LAST": buffers == 2
            and self.taps == 1
            and tile.depth == 4
            and tile.rows * tile.columns >= 16
            and self._steps(tile) >= 24,
            "STAGED_PIECES": shared_bytes // _PIECE_BYTES,
            "AHEAD": self._ahead(tile),
            "AT_ONCE": max(count for count in (1, 2, 3, 4) if count == 1 or quads_each % count == 0),
        }
        sizes = self._sizes(extent, self.geometry.pitch(extent, self.taps), self.tile_size(tile)[0])
        return Launch(self.workgroups(tile, extent), self._constants() | constants, sizes)
