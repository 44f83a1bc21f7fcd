"""What a tile of matrix.comp costs one workgroup on an H200. cost.py turns that into a time."""

from typing import NamedTuple

from vkiln.kernels.conv.cost import MAX_REGISTERS, Workgroup
from vkiln.kernels.conv.geometry import Extent
from vkiln.kernels.conv.matrix_plan import Layer, Plan

_PRODUCT_CYCLES = 12.4  # follows from the matrix ceiling
_FRAGMENT_BYTES, _FRAGMENTS_PER_LINE = 512, 4  # a cache line has a pixel's channels for that many
_L1_BYTES_PER_CYCLE, _MEMORY_BYTES_PER_CYCLE = 128, 16  # for one compute unit
_CROWDED_IN_NCHW = 240  # with more registers, its tiles were about a tenth slower than counted
_CACHED_BYTES = 35e6  # a layer with more input and output does not stay in the L2 cache


class Cycles(NamedTuple):
    """What each thing costs, as bench/ops/conv/fit_tiles.py found."""

    # A subgroup keeps its scheduler busy with these.
    byte_fragment: float = 36  # of 8-bit filters, which the compiler takes apart
    piece: float = 7.9  # of the strip, moved with one load
    element: float = 11  # of the strip, moved on its own
    finishing: float = 44  # a fragment of sums
    staging: float = 75  # one, if it passes through shared memory
    # Each missing register slows these by a share, as loads can no longer start early.
    crowded_product: float = 0.002
    crowded_element: float = 0.0073
    # A workgroup keeps the L2 cache busy with these, for each fragment's worth.
    weights_read: float = 5.6
    strip_read: float = 12
    sums_written: float = 24
    short_read: float = 0.083  # a share of the strip's cost, for each further step in the same cache line
    # A subgroup waits for these.
    starting: float = 1100
    step: float = 150
    piece_wait: float = 24
    element_wait: float = 7.3
    weights: float = 40  # for a product, if they were loaded only one product ahead
    lone_product: float = 9.8  # for the previous product, if it has only one fragment of sums
    staged_pass: float = 190  # of sums, through shared memory


def registers(plan: Plan, whole_pieces: bool) -> float:
    """An estimate of the registers that NVIDIA 580 gives an invocation, if it has enough."""
    layer, tile = plan.layer, plan.tile
    operands = 3.5 * min(plan.products * tile.columns, 16) + min(plan.products * plan.pixel_loads, 16)
    fetched = plan.strip_loads * (7.5 if whole_pieces else 1.5 * layer.piece)
    ahead = fetched + 4 * plan.ahead * tile.columns if plan.steps > 1 else fetched / 7
    return 13 + 9 * tile.rows * tile.columns + operands + ahead - 20 * (layer.element_bytes == 1)


def workgroup(plan: Plan, extent: Extent, cycles: Cycles) -> Workgroup:
    layer, tile, by_column = plan.layer, plan.tile, plan.by_column(extent)
    whole_pieces = layer.whole_pieces or layer.is_planar(extent)
    sums, needed = tile.rows * tile.columns, registers(plan, whole_pieces)
    products, loads = plan.steps * plan.products, plan.steps * plan.strip_loads
    pieces, elements = (loads, 0) if whole_pieces else (0, loads * layer.piece)

    missing = max(needed - MAX_REGISTERS, 0)
    per_product = sums * _PRODUCT_CYCLES + tile.columns * cycles.byte_fragment * (layer.element_bytes == 1)
    work = products * per_product * (1 + missing * cycles.crowded_product) + sums * cycles.finishing
    work += pieces * cycles.piece + elements * cycles.element * (1 + missing * cycles.crowded_element)
    waiting = cycles.starting + plan.steps * cycles.step
    waiting += products * (cycles.weights / plan.ahead + cycles.lone_product / sums)
    waiting += pieces * cycles.piece_wait + elements * cycles.element_wait
    if plan.stages_sums:
        passes = tile.columns if by_column else tile.rows // plan.pass_rows(by_column)
        work, waiting = work + sums * cycles.staging, waiting + passes * cycles.staged_pass
    if not layer.nhwc and needed > _CROWDED_IN_NCHW:
        work, waiting = 1.1 * work, 1.1 * waiting
    traffic = _traffic(plan, extent, pieces, cycles)
    return Workgroup(plan.threads, needed, plan.shared_bytes(by_column), work, waiting, traffic=traffic)


def _traffic(plan: Plan, extent: Extent, pieces: int, cycles: Cycles) -> tuple[float, float, float]:
    """The cycles of the L1 cache, the L2 cache and the memory."""
    layer, tile, products = plan.layer, plan.tile, plan.steps * plan.products
    # A piece is loaded and then staged. Sums are twice a fragment's size, and may be staged too.
    stored = tile.rows * tile.columns * (5 if plan.stages_sums else 2.5)
    through_l1 = tile.workers * (products * (plan.pixel_loads + tile.columns) + 2 * pieces + stored)
    is_split = layer.nhwc and tile.depth < layer.fragments
    waste = 1 + is_split * max(_FRAGMENTS_PER_LINE / tile.depth - 1, 0) * cycles.short_read
    l2 = products * tile.columns * tile.across_filters * tile.slices * cycles.weights_read
    l2 += plan.steps * plan.strip_bytes / _FRAGMENT_BYTES * cycles.strip_read * waste
    l2 += tile.rows * tile.columns * tile.across_pixels * tile.across_filters * cycles.sums_written
    from_memory = _uncached_bytes(layer, extent) / max(1, plan.workgroups(extent)) * waste
    return through_l1 * _FRAGMENT_BYTES / _L1_BYTES_PER_CYCLE, l2, from_memory / _MEMORY_BYTES_PER_CYCLE


def _uncached_bytes(layer: Layer, extent: Extent) -> int:
    g = layer.geometry
    outputs = extent.out_plane * g.filters * (2 if layer.has_operands else 1)
    inputs = extent.height * extent.width * g.channels
    size = extent.batch * g.groups * (inputs + outputs) * layer.element_bytes
    return size if size > _CACHED_BYTES else 0
