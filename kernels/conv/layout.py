"""Which invocation holds which element of a fragment, as one pipeline of matrix.comp reports it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

_NORMAL = 0x10  # what report_layout adds to each byte


@dataclass(frozen=True)
class FragmentLayout:
    """An empty field means that the pipeline's layout does not suit the path that needs it.

    Attributes:
        weight_places: For each element of a row-major fragment of weights, its place among all the
            invocations' 16-byte pieces, in elements.
        held_rows: For each set of invocations that hold the same rows of a fragment of sums, those rows.
    """

    weight_places: tuple[int, ...] = ()
    held_rows: tuple[tuple[int, ...], ...] = ()

    @staticmethod
    def report_words(shape: tuple[int, int, int]) -> int:
        filters, positions, channels = shape
        return filters * (2 * channels + positions) + 1

    @classmethod
    def read(
        cls,
        report: NDArray[np.uint32],
        shape: tuple[int, int, int],
        dtype: np.dtype[Any],
        lanes: int,
        held_pixels: int,
    ) -> "FragmentLayout":
        """`shape` is the product's (filters, positions, channels), and `dtype` the weights' type."""
        filters, positions, channels = shape
        weights, sums = filters * channels, filters * positions
        if report[-1] != (weights // lanes) * (sums // lanes):  # an element is held twice
            return cls()
        lane, byte = (
            report[start:].view(np.uint8)[:: dtype.itemsize][:weights].astype(int) - _NORMAL
            for start in (0, weights)
        )
        places = (16 * lane + byte) // dtype.itemsize
        fit = (lane >= 0) & (lane < lanes) & (byte >= 0) & (byte < 16)
        numbers = report[2 * weights : -1].view(np.int32 if dtype.kind == "i" else np.float32)
        return cls(
            tuple(places.tolist()) if fit.all() and len(set(places)) == weights else (),
            _held_rows(numbers, positions, lanes, held_pixels),
        )


def _held_rows(numbers: NDArray[Any], positions: int, lanes: int, pixels: int) -> tuple[tuple[int, ...], ...]:
    """The rows of each set of invocations, if the columns are where `held_column` in sums.glsl says."""
    if not pixels or not np.array_equal(np.sort(numbers), np.arange(numbers.size)):
        return ()
    pixel_lanes, pair = positions // pixels, min(pixels, 2)
    rows, columns = np.divmod(
        np.argsort(numbers).reshape(lanes // pixel_lanes, pixel_lanes, -1, pixels), positions
    )
    lane, pixel = np.arange(pixel_lanes)[:, None, None], np.arange(pixels)
    expected = (pixel // pair * pixel_lanes + lane) * pair + pixel % pair
    if (columns != expected).any() or (rows != rows[:, :1, :, :1]).any():
        return ()
    return tuple(map(tuple, rows[:, 0, :, 0].tolist()))
