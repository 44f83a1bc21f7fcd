"""Chooses the paths of matrix.comp that depend on a pipeline's layout, and orders the weights to match."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from vkiln.kernels.conv.algorithm import Packing, pad_axis
from vkiln.kernels.conv.layout import FragmentLayout
from vkiln.kernels.launch import on_nvidia
from vkiln.runtime.call import Call
from vkiln.runtime.device import Device
from vkiln.runtime.kernel import Kernel

PIECE_BYTES = 16
_LAYOUTS = WeakKeyDictionary[Kernel, FragmentLayout]()


@dataclass(frozen=True)
class MatrixPacking(Packing):
    """The constants of filters.glsl and sums.glsl, and their layout. The defaults are portable."""

    shape: tuple[int, int, int]  # of a product: filters, positions and channels
    filter_fragments: int  # in a group, with padding
    channel_fragments: int  # likewise
    by_lane: bool = False
    held_pixels: int = 0
    run: int = 1
    layout: FragmentLayout = field(default_factory=FragmentLayout)

    def constants(self) -> dict[str, int]:
        return {
            "FILTER_FRAGMENTS": self.filter_fragments,
            "BY_LANE": self.by_lane,
            "HELD_PIXELS": self.held_pixels,
            "RUN": self.run,
        }

    def with_sums_in_registers(self, dev: Device, columns: int, longest_run: int) -> Self:
        """Unchanged, unless some of a subgroup's `columns` of fragments give an invocation whole quads.

        A run has no more than `longest_run` filters, if that is possible.
        """
        # A guess, which `checked` tests: outside NVIDIA, an invocation tends to hold one column.
        pixels = 4 if on_nvidia(dev) else 1
        filters = self.shape[0] * self.shape[1] // dev.info.subgroup_size // pixels
        runs = [run for run in (1, 2, 4) if filters and columns % run == 0 and run * filters % 4 == 0]
        if not runs:
            return self
        run = max((run for run in runs if run * filters <= longest_run), default=runs[0])
        return replace(self, held_pixels=pixels, run=run)

    def checked(self, dev: Device, dtype: np.dtype[Any], bind: Callable[..., Call]) -> Self:
        """With only the paths that their own pipeline's layout allows. Giving one up makes a new pipeline."""
        if not self.by_lane and not self.held_pixels:
            return self
        layout = self._measure(dev, dtype, bind)
        allowed = replace(self, by_lane=self.by_lane and bool(layout.weight_places))
        if not layout.held_rows:
            allowed = replace(allowed, held_pixels=0, run=1)
        return replace(self, layout=layout) if allowed == self else allowed.checked(dev, dtype, bind)

    def _measure(self, dev: Device, dtype: np.dtype[Any], bind: Callable[..., Call]) -> FragmentLayout:
        report = dev.zeros(FragmentLayout.report_words(self.shape), np.uint32, memory="host")
        call = bind(self.constants(), groups=1, out_rows=0, y=report, weights=dev.empty(4, np.uint32))
        if call.kernel not in _LAYOUTS:
            dev.run(call)
            _LAYOUTS[call.kernel] = FragmentLayout.read(
                np.asarray(report), self.shape, dtype, dev.info.subgroup_size, self.held_pixels
            )
        return _LAYOUTS[call.kernel]

    def ordered_filters(self, weights: NDArray[Any]) -> NDArray[Any]:
        """Pads each group's filters. Within a run, each invocation's own become neighbours."""
        padded = pad_axis(weights, 1, self.filter_fragments * self.shape[0])
        if not self.held_pixels:
            return padded
        rows = np.array(self.layout.held_rows)[:, None] + self.shape[0] * np.arange(self.run)[:, None]
        return padded.reshape(-1, rows.size, *padded.shape[2:]).take(np.argsort(rows, axis=None), axis=1)

    def as_pieces(self, fragments: NDArray[Any]) -> NDArray[np.uint32]:
        """The words of row-major fragments, one to a row. Rows shorter than a piece are padded to one."""
        filters, _, channels = self.shape
        per_piece = PIECE_BYTES // fragments.itemsize
        padded = pad_axis(fragments.reshape(-1, filters, channels), 2, per_piece).reshape(len(fragments), -1)
        if self.by_lane:
            sources = np.zeros(padded.shape[1], int)
            sources[list(self.layout.weight_places)] = np.arange(filters * channels)
            padded = fragments.take(sources, axis=1)
        return np.ascontiguousarray(padded).view(np.uint32)
