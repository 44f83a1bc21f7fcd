"""The sizes of a convolution: those that its weights and options fix, and those that depend on the input."""

from dataclasses import dataclass
from numbers import Integral

from vkiln.kernels.launch import ceil_div
from vkiln.kernels.tensors import MAX_STEP, Shape, Sizes, sizes
from vkiln.runtime.errors import ArgumentError
from vkiln.runtime.parsing import one_of


@dataclass(frozen=True)
class Axis:
    """The filter's size (in taps), stride, dilation and padding along one spatial axis."""

    taps: int
    stride: int
    dilation: int
    before: int
    after: int

    def reach(self, taps: int) -> int:
        """How far the last of `taps` neighbouring taps lies from the first."""
        return (taps - 1) * self.dilation

    def output_size(self, size: int) -> int:
        return (size + self.before + self.after - self.reach(self.taps) - 1) // self.stride + 1


@dataclass(frozen=True)
class Extent:
    """The sizes of one input and its output."""

    batch: int
    height: int
    width: int
    out_height: int
    out_width: int

    @property
    def out_rows(self) -> int:
        return self.batch * self.out_height

    @property
    def out_plane(self) -> int:
        return self.out_height * self.out_width


@dataclass(frozen=True)
class ConvGeometry:
    """Everything about a convolution's shape that does not depend on the input.

    `channels` and `filters` count the input and output channels of one group.
    """

    layout: str
    groups: int
    channels: int
    filters: int
    y: Axis
    x: Axis

    @classmethod
    def of(
        cls, weights: Shape, stride: Sizes, padding: Sizes | str, dilation: Sizes, groups: int, layout: str
    ) -> "ConvGeometry":
        """Check Conv2d's arguments. `weights` is their shape."""
        if len(weights) != 4 or 0 in weights:
            raise ArgumentError(f"weights must have the shape (out, in / groups, kh, kw), not {weights}.")
        filters, channels, *taps = weights
        if not isinstance(groups, Integral) or groups < 1 or filters % groups:
            raise ArgumentError(f"groups must divide the {filters} output channels, and {groups!r} does not.")
        strides, dilations = sizes(stride, "stride", least=1), sizes(dilation, "dilation", least=1)
        top, bottom, left, right = _padding(padding, taps, strides, dilations)
        y = Axis(taps[0], strides[0], dilations[0], top, bottom)
        x = Axis(taps[1], strides[1], dilations[1], left, right)
        return cls(layout, int(groups), channels, filters // int(groups), y, x)

    @property
    def stride_variant(self) -> str:
        """The value of the manifest's `stride` axis that serves this convolution."""
        return str(self.x.stride) if self.x.stride == self.y.stride <= 2 else "any"

    def extent(self, batch: int, channels: int, height: int, width: int) -> Extent:
        """Check an input's shape, and work out the output's."""
        if channels != self.groups * self.channels:
            raise ArgumentError(
                f"x has {channels} channels in the layout {self.layout.upper()}, "
                f"but the weights take {self.groups * self.channels}."
            )
        extent = Extent(batch, height, width, self.y.output_size(height), self.x.output_size(width))
        if min(height, width, extent.out_height, extent.out_width) < 1:
            rows, columns = (axis.reach(axis.taps) + 1 for axis in (self.y, self.x))
            raise ArgumentError(
                f"The filter covers {rows}×{columns} pixels, which does not fit an input of {height}×{width} "
                f"with the padding {self.y.before, self.y.after, self.x.before, self.x.after}."
            )
        return extent

    def pitch(self, extent: Extent, taps: int) -> int:
        """Positions from one output row to the next: the output's width, plus a gap.

        The gap is wide enough that `taps` taps at the end of a row never read the next row's pixels.
        """
        x = self.x
        apart = extent.out_width + x.reach(taps) // x.stride
        if taps < x.taps:
            return apart
        # One row's padding on the right can be the next row's on the left.
        last_read = (extent.out_width - 1) * x.stride + x.reach(taps)
        columns = max(extent.width + x.before, last_read + 1 - x.before)
        return min(apart, max(extent.out_width, ceil_div(columns, x.stride)))

    def phases(self, taps: int) -> int:
        """How many phases a strip is de-interleaved into (see strip.glsl)."""
        return min(self.x.stride, self.x.reach(taps) + 1)

    def slots(self, positions: int, taps: int) -> int:
        """The length of the strip that `positions` positions read through `taps` taps."""
        return self.phases(taps) * (positions + self.x.reach(taps) // self.x.stride)


def _padding(padding: object, taps: list[int], strides: list[int], dilations: list[int]) -> list[int]:
    if isinstance(padding, str):
        if one_of(padding, ("same", "valid"), "padding") == "valid":
            return [0, 0, 0, 0]
        if strides != [1, 1]:
            raise ArgumentError(
                "padding='same' needs a stride of 1. Give (top, bottom, left, right) instead."
            )
        reaches = [(count - 1) * dilation for count, dilation in zip(taps, dilations, strict=True)]
        return [side for reach in reaches for side in (reach // 2, reach - reach // 2)]
    if isinstance(padding, tuple | list) and len(padding) == 4:
        return sizes(padding, "padding", least=-MAX_STEP, count=4)  # below zero it crops, as in oneDNN
    vertical, horizontal = sizes(padding, "padding", least=0)
    return [vertical, vertical, horizontal, horizontal]
