"""The sizes that follow in matrix.comp from a layer and a tile. The shader works most of them out again."""

from vkiln.kernels.conv.geometry import Axis, ConvGeometry, Extent
from vkiln.kernels.conv.packing import PIECE_BYTES
from vkiln.kernels.conv.tile import Tile, divisors
from vkiln.kernels.launch import ceil_div
from vkiln.runtime.driver.info import DeviceInfo


class Layer:
    """A geometry, cut into a device's fragments of `n` filters, `m` positions and `k` channels."""

    def __init__(
        self,
        info: DeviceInfo,
        geometry: ConvGeometry,
        shape: tuple[int, int, int],
        element_bytes: int,
        has_operands: bool,
    ) -> None:
        self.geometry, (self.n, self.m, self.k), self.element_bytes = geometry, shape, element_bytes
        self.lanes, self.shared_limit = info.subgroup_size, int(info.limits.max_compute_shared_memory_size)
        self.piece = min(self.k, PIECE_BYTES // element_bytes)
        self.k_pieces = self.k // self.piece
        # If the channels fill under half a fragment, the filter's rows are folded into the channel axis.
        self.fold = geometry.y.taps if 2 * geometry.channels < self.k else 1
        self.fragments = ceil_div(self.fold * geometry.channels, self.k)
        self.nhwc, self.has_operands = geometry.layout == "nhwc", has_operands
        self.whole_pieces = self.nhwc and self.fold == 1 and geometry.channels % self.piece == 0
        self.pointwise = geometry.x == geometry.y == Axis(taps=1, stride=1, dilation=1, before=0, after=0)
        self.may_be_planar = not self.nhwc and self.pointwise and element_bytes == 2

    def is_planar(self, extent: Extent) -> bool:
        return self.may_be_planar and extent.out_plane % self.piece == 0


class Plan:
    """A layer's work on one tile, if `taps` taps read each strip.

    Attributes:
        per_tile: The positions that a workgroup owns. Those of a stacked tile are columns of `m` rows.
        products: How many each fragment of sums takes in a step.
        strip_loads: The pieces of the strip that an invocation fetches in a step.
        pixel_loads: The fragments of pixels that a subgroup loads for each product.
        stages_sums: Whether the sums pass through shared memory, if the device's layout is NVIDIA's.
    """

    def __init__(self, layer: Layer, tile: Tile, taps: int) -> None:
        self.layer, self.tile, self.taps, g = layer, tile, taps, layer.geometry
        self.threads, self.filters = tile.workers * layer.lanes, tile.columns * tile.across_filters * layer.n
        self.per_tile = tile.rows * tile.across_pixels * (1 if tile.stacked else layer.m)
        self.products = tile.depth // tile.slices * taps
        self.steps = ceil_div(layer.fragments, tile.depth) * (g.y.taps // layer.fold) * (g.x.taps // taps)
        self.stages_sums = not layer.nhwc or tile.slices > 1 or tile.columns % 2 == 1
        self.strip_bytes, self.strip_loads, self.pixel_loads = self._stack() if tile.stacked else self._row()
        self.buffers = 2 if self.steps > 1 and 2 * self.strip_bytes <= layer.shared_limit else 1

    def _stack(self) -> tuple[int, int, float]:
        layer, tile, x = self.layer, self.tile, self.layer.geometry.x
        slots, own = ((count - 1) * x.stride + x.reach(self.taps) + 1 for count in (self.per_tile, tile.rows))
        line = slots * tile.depth * layer.k_pieces
        return PIECE_BYTES * layer.m * (line | 1), ceil_div(line, self.threads // layer.m), own / self.taps

    def _row(self) -> tuple[int, int, float]:
        layer, tile = self.layer, self.tile
        slots, pieces = layer.geometry.slots(self.per_tile, self.taps), tile.depth * layer.k_pieces
        planar = tile.depth * layer.k * (self.per_tile // layer.piece | 1) if layer.may_be_planar else 0
        items, each = (slots, pieces) if layer.fold > 1 else (slots * pieces, 1)
        return (
            PIECE_BYTES * max(slots * (pieces | 1), planar),
            ceil_div(items, self.threads) * each,
            tile.rows,
        )

    @property
    def ahead(self) -> int:
        """How many products early the weights are loaded: about 8 fragments, for whole filter rows."""
        depth, per_row = self.products // self.taps, self.taps * self.tile.columns
        sums = self.tile.rows * self.tile.columns
        # Loads from an earlier step are all waited for together, so a large tile does better with few.
        if (
            self.taps == 1
            and self.tile.columns >= 4
            and self.steps > 1
            and (sums >= 20 or (sums >= 12 and depth >= 8))
        ):
            return 1
        if per_row > 14:
            return divisors(self.products, max(2, 8 // self.tile.columns))[-1]
        return self.taps * divisors(depth, max(2 if self.taps == 1 else 1, min(depth // 2, 8 // per_row)))[-1]

    def pitch(self, extent: Extent) -> int:
        if self.tile.stacked:
            return extent.out_width + -extent.out_width % self.per_tile
        pitch = self.layer.geometry.pitch(extent, self.taps)
        # In NCHW, a slightly wider gap is worth it if every row then starts a quad.
        if not self.layer.nhwc and extent.out_width % 4 == 0 and -pitch % 4 <= pitch / 14:
            return pitch + -pitch % 4
        return pitch

    def along_positions(self, extent: Extent) -> int:
        """How many workgroups read the same weights."""
        rows = ceil_div(extent.out_rows, self.layer.m) if self.tile.stacked else extent.out_rows
        return ceil_div(rows * self.pitch(extent), self.per_tile)

    def workgroups(self, extent: Extent) -> int:
        g = self.layer.geometry
        return self.along_positions(extent) * g.groups * ceil_div(g.filters, self.filters)

    def by_column(self, extent: Extent) -> bool:
        """In NCHW, a quad can be four pixels of one filter, if no gap or plane ends inside it."""
        if self.layer.nhwc:
            return False
        lengths = [extent.out_plane] if self.taps == 1 else [extent.out_width, self.pitch(extent)]
        return all(length % 4 == 0 for length in lengths)

    def staged_lines(self, by_column: bool) -> tuple[int, int]:
        """LINES and LINE_QUADS of sums.glsl, for one row or column of fragments."""
        layer, tile = self.layer, self.tile
        return (layer.n, tile.rows * layer.m // 4) if by_column else (layer.m, tile.columns * layer.n // 4)

    def _sums_bytes(self, by_column: bool) -> int:
        lines, quads = self.staged_lines(by_column)
        return PIECE_BYTES * self.tile.workers * lines * (quads | 1)

    def least_shared_bytes(self) -> int:
        """For an input of any size."""
        return max(
            self.strip_bytes, self._sums_bytes(False), 0 if self.layer.nhwc else self._sums_bytes(True)
        )

    def pass_rows(self, by_column: bool) -> int:
        """As many as the strips' memory holds, or half the limit, which leaves room for other workgroups."""
        if by_column or not self.stages_sums:
            return 1
        room = max(self.buffers * self.strip_bytes, self.layer.shared_limit // 2)
        return max(divisors(self.tile.rows, room // self._sums_bytes(False)), default=1)

    def shared_bytes(self, by_column: bool) -> int:
        return max(self.buffers * self.strip_bytes, self.pass_rows(by_column) * self._sums_bytes(by_column))
