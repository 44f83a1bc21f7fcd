"""The three kinds of input that a case is run on."""

from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray

from vkiln.runtime.dtypes import as_dtype

KINDS = ("exact", "random", "special")


class Data:
    """Makes input arrays of one kind. The same kind, seed and order of calls give the same arrays."""

    def __init__(self, kind: str = "random", seed: int = 0) -> None:
        self.kind = kind
        self.rng = np.random.default_rng([KINDS.index(kind), seed])

    def array(
        self,
        shape: int | tuple[int, ...],
        dtype: DTypeLike = np.float32,
        *,
        scale: float | None = None,
        terms: int = 1,
        finite: bool = False,
    ) -> NDArray[Any]:
        """Return small integers, random values, or random values strewn with special ones.

        `scale` is the standard deviation of random reals (1), or the largest random integer (255).
        `terms` is how many elements go into one result. Zeros and special values are spaced by it, so that
        exact sums stay small and most results stay finite. `finite` leaves special values out.
        """
        dtype = as_dtype(dtype)
        if self.kind == "exact":
            values = self._integers(shape, dtype, 3)
            return np.where(self.rng.random(shape, np.float32) * terms < 32, values, np.zeros((), dtype))
        if dtype.kind in "iu":
            values = self._integers(shape, dtype, int(scale or 255))
        else:
            reals = self.rng.standard_normal(shape, np.float64 if dtype == np.float64 else np.float32)
            values = np.asarray(reals * (scale or 1)).astype(dtype)
        if self.kind == "special" and not finite:
            places = self.rng.choice(values.size, -(-values.size // (4 * terms)), replace=False)
            values.flat[places] = np.resize(_special_values(dtype), places.size)
        return values

    def _integers(self, shape: int | tuple[int, ...], dtype: np.dtype[Any], largest: int) -> NDArray[Any]:
        low, high = -largest, largest
        if dtype.kind in "iu":
            low, high = max(low, np.iinfo(dtype).min), min(high, np.iinfo(dtype).max)
        return self.rng.integers(low, high, shape, endpoint=True).astype(dtype)


def _special_values(dtype: np.dtype[Any]) -> NDArray[Any]:
    if dtype.kind in "iu":
        return np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1], dtype)
    info = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    # Vulkan may flush an f32 subnormal, but an f16 one is a normal number in f32 arithmetic.
    small = float(info.smallest_subnormal if dtype == np.float16 else info.smallest_normal)
    large = float(info.max)
    return np.array([np.nan, np.inf, -np.inf, large, -large, small, 0.0, -0.0, 100, -100, 0.5, -2.5], dtype)
