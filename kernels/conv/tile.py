"""The shape of the block of outputs that one workgroup computes."""

import re
from typing import NamedTuple

from vkiln.runtime.errors import ArgumentError


class Tile(NamedTuple):
    """A tile's shape. A worker is an invocation in the direct kernels, and a subgroup in the matrix kernel.

    Where a field has two units, the first is the direct kernels' and the second the matrix kernel's.
    """

    rows: int  # pixels, or fragments of positions, that a worker owns
    columns: int  # quads, or fragments, of filters that a worker owns
    across_pixels: int  # workers side by side along the positions
    across_filters: int  # and along the filters
    depth: int  # quads, or fragments, of channels in one step
    slices: int = 1  # split-K: workers that own the same outputs, and each sum a part of the channels
    stacked: bool = False  # a fragment's positions lie above each other, and not side by side

    @classmethod
    def parse(cls, text: str) -> "Tile":
        count = r"([1-9][0-9]{0,3})"
        pattern = rf"{count}x{count}w{count}x{count}d{count}(?:s{count})?(v)?"
        if not (found := re.fullmatch(pattern, str(text).strip().lower())):
            raise ArgumentError(
                f"tile must look like '4x4w4x1d1', not {text!r}. conv.tiles(x.shape) lists them."
            )
        *counts, stacked = found.groups()
        return cls._make([*(int(count or 1) for count in counts), bool(stacked)])

    def __str__(self) -> str:
        text = f"{self.rows}x{self.columns}w{self.across_pixels}x{self.across_filters}d{self.depth}"
        return text + f"s{self.slices}" * (self.slices > 1) + "v" * self.stacked

    @property
    def workers(self) -> int:
        return self.across_pixels * self.across_filters * self.slices

    def constants(self) -> dict[str, int]:
        names = ("ROWS", "COLUMNS", "ACROSS_PIXELS", "ACROSS_FILTERS", "DEPTH")
        return dict(zip(names, self, strict=False))


def divisors(n: int, limit: int) -> list[int]:
    """The divisors of `n` up to `limit`."""
    return [d for d in range(1, min(n, limit) + 1) if n % d == 0]
