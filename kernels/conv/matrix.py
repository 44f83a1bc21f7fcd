"""The host side of matrix.comp."""

from collections.abc import Callable, Iterator
from itertools import product
from math import inf, prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkiln.kernels.conv.algorithm import Launch, Packing, StripAlgorithm, pad_axis
from vkiln.kernels.conv.cost import compute_units, predict
from vkiln.kernels.conv.epilogue import Epilogue
from vkiln.kernels.conv.geometry import ConvGeometry, Extent
from vkiln.kernels.conv.matrix_cost import Cycles, registers, workgroup
from vkiln.kernels.conv.matrix_plan import Layer, Plan
from vkiln.kernels.conv.packing import PIECE_BYTES, MatrixPacking
from vkiln.kernels.conv.tile import Tile, divisors
from vkiln.kernels.launch import ceil_div, max_invocations, on_nvidia
from vkiln.kernels.postops.chain import Chain
from vkiln.runtime.call import Call
from vkiln.runtime.device import Device
from vkiln.runtime.dtypes import dtype_name
from vkiln.runtime.errors import UnsupportedError

_MAX_TILE_FILTERS = 256
# The largest tiles that do not spill: an estimate of their registers, and their loads of a strip. NVIDIA 580
# finds a way to fit more than its 255 registers, and spreads the loads out. AMD's compiler does neither.
_LARGEST_ON_NVIDIA, _LARGEST_ELSEWHERE = (330, inf), (225, 24)
_MAX_TOUCHES, _TOUCHED_BYTES = 8, 64  # see touch_weights in touch.glsl

# A subgroup's rows and columns of fragments.
_SHAPES = list(product(range(1, 9), [1, 2, 3, 4, 6]))
_MAX_SUMS, _MAX_SUMS_WITH_OPERANDS = 24, 16  # a chain's operands need registers too
# Subgroups along the positions, along the filters, and splitting the channels.
_ARRANGEMENTS = [each for each in product([1, 2, 4, 8], repeat=3) if prod(each) <= 8] + [(1, 3, 1), (1, 6, 1)]


class Matrix(StripAlgorithm):
    """Convolution on the largest cooperative matrices that the device has for the type."""

    impl, kernel = "matrix", "conv_matrix"
    typical_tile = Tile(2, 4, 4, 1, 1)

    def __init__(
        self, dev: Device, geometry: ConvGeometry, dtype: np.dtype[Any], epilogue: Epilogue, chain: Chain
    ) -> None:
        super().__init__(dev, geometry, dtype, epilogue, chain)
        operand, sums = dtype_name(dtype), dtype_name(self.sum_type)
        if not (shapes := dev.info.matrix_shapes_for(operand, sums)):
            raise UnsupportedError(
                f"{dev.info.name} has no cooperative matrices of {operand} with {sums} sums."
            )
        shape = max(shapes)  # filters are the product's rows
        self.layer = Layer(dev.info, geometry, shape, dtype.itemsize, self.chain.loads_operands)

    @classmethod
    def suits(cls, geometry: ConvGeometry, requested: bool) -> bool:
        # A group of fewer filters would leave most of each fragment empty.
        return requested or geometry.groups == 1 or geometry.filters >= 4

    def input_offset(self, dtype: np.dtype[Any]) -> int:
        return 128 if dtype == np.uint8 else 0

    def plan(self, tile: Tile) -> Plan:
        return Plan(self.layer, tile, self.taps)

    def aligned(self, tile: Tile, extent: Extent) -> bool:
        return super().aligned(tile, extent) or self.plan(tile).by_column(extent)

    def shared_bytes(self, tile: Tile, taps: int) -> int:
        return Plan(self.layer, tile, taps).least_shared_bytes()

    def packing(self, tile: Tile, out_dtype: np.dtype[Any], bind: Callable[..., Call]) -> MatrixPacking:
        layer = self.layer
        wanted = MatrixPacking(
            shape=(layer.n, layer.m, layer.k),
            filter_fragments=ceil_div(self.geometry.filters, tile.columns * layer.n) * tile.columns,
            channel_fragments=ceil_div(layer.fragments, tile.depth) * tile.depth,
            by_lane=layer.n * layer.k_pieces == layer.lanes,
        )
        if layer.nhwc and tile.slices == 1:
            # A run can fill one store. But a chain loads quads, and only neighbouring ones coalesce.
            longest_run = 4 if layer.has_operands else PIECE_BYTES // out_dtype.itemsize
            wanted = wanted.with_sums_in_registers(self.device, tile.columns, longest_run)
        return wanted.checked(self.device, self.dtype, bind)

    def pack(self, weights: NDArray[Any], packing: Packing) -> NDArray[Any]:
        assert isinstance(packing, MatrixPacking)
        (groups, filters, channels, rows, width), fold = weights.shape, self.layer.fold
        n, _, k = packing.shape
        bits = weights.view(f"u{self.dtype.itemsize}")
        by_tap = bits.reshape(groups, filters, channels, rows // fold, fold, width)
        summed = by_tap.transpose(0, 1, 3, 5, 4, 2).reshape(groups, filters, -1, fold * channels)
        ordered = packing.ordered_filters(pad_axis(summed, 3, packing.channel_fragments * k))
        split = ordered.reshape(-1, n, summed.shape[2], packing.channel_fragments, k)
        return packing.as_pieces(split.transpose(0, 3, 2, 1, 4).reshape(-1, n * k))

    def _depths(self) -> list[int]:
        """Those that divide the fragments, and the powers of two that add little padding."""
        fragments = self.layer.fragments
        padded = [depth for depth in (2, 4, 8, 16, 32) if -fragments % depth <= fragments / 7]
        return sorted({*divisors(fragments, 48), *padded})

    def candidates(self) -> Iterator[Tile]:
        layer, depths, max_threads = self.layer, self._depths(), max_invocations(self.device)
        max_columns = max(1, min(_MAX_TILE_FILTERS, 2 * self.geometry.filters - 1) // layer.n)
        is_roomy = on_nvidia(self.device) or self.device.info.is_software
        max_registers, max_loads = _LARGEST_ON_NVIDIA if is_roomy else _LARGEST_ELSEWHERE
        max_sums = _MAX_SUMS_WITH_OPERANDS if layer.has_operands else _MAX_SUMS
        shapes = [shape for shape in _SHAPES if prod(shape) <= max_sums]
        may_stack = layer.whole_pieces and self.taps > 1 and layer.lanes % layer.m == 0
        for (rows, columns), (pixels, filters, slices), stacked in product(
            shapes, _ARRANGEMENTS, [False, True] if may_stack else [False]
        ):
            if columns * filters > max_columns or pixels * filters * slices * layer.lanes > max_threads:
                continue
            for depth in (depth for depth in depths if depth % slices == 0):
                plan = self.plan(Tile(rows, columns, pixels, filters, depth, slices, stacked))
                if plan.least_shared_bytes() > layer.shared_limit or plan.strip_loads > max_loads:
                    break
                if registers(plan, layer.whole_pieces) <= max_registers:
                    yield plan.tile

    def cost(self, tile: Tile, extent: Extent, cycles: Cycles = Cycles()) -> float:  # noqa: B008
        plan = self.plan(tile)
        return predict(self.device, plan.workgroups(extent), workgroup(plan, extent, cycles))

    def _touches(self, plan: Plan, extent: Extent) -> int:
        """The loads of each invocation in touch_weights. They pay if many workgroups read each weight."""
        g = self.geometry
        size = g.groups * g.filters * g.channels * g.y.taps * g.x.taps * self.dtype.itemsize
        first_workgroups = min(plan.workgroups(extent), compute_units(self.device))
        touches = ceil_div(size // _TOUCHED_BYTES, max(1, first_workgroups) * plan.threads)
        return (
            touches if touches <= _MAX_TOUCHES and plan.along_positions(extent) >= 4 and plan.steps > 1 else 0
        )

    def launch(self, tile: Tile, extent: Extent) -> Launch:
        layer, plan = self.layer, self.plan(tile)
        by_column = plan.by_column(extent)
        quads_each = (
            plan.pass_rows(by_column) * prod(plan.staged_lines(by_column)) / (tile.slices * layer.lanes)
        )
        in_pieces = layer.whole_pieces and layer.piece * layer.element_bytes == PIECE_BYTES
        constants = tile.constants() | {
            "THREADS": plan.threads,
            "SLICES": tile.slices,
            "STACKED": tile.stacked,
            "TAPS": self.taps,
            "FOLDED": layer.fold > 1,
            "POINTWISE": layer.pointwise,
            "PLANAR": layer.is_planar(extent),
            "UNIT": layer.piece if in_pieces else 1,
            "LANES": layer.lanes,
            "M": layer.m,
            "N": layer.n,
            "K": layer.k,
            "BUFFERS": plan.buffers,
            "STAGED_PIECES": plan.shared_bytes(by_column) // PIECE_BYTES,
            "AHEAD": plan.ahead,
            "TOUCHES": self._touches(plan, extent),
            "PASS_ROWS": plan.pass_rows(by_column),
            "AT_ONCE": max(count for count in (1, 2, 3, 4) if count == 1 or quads_each % count == 0),
        }
        sizes = self._sizes(extent, plan.pitch(extent), plan.per_tile)
        return Launch(plan.workgroups(extent), self._constants() | constants, sizes)
