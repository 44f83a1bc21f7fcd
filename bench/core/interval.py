"""Interval arithmetic for error bounds: each element's allowed range, and whether it may be NaN."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Reals = NDArray[np.float64]

ULP = 2.0**-23  # The relative error of one f32 operation: Vulkan lets it round either way.
LARGEST = float(np.finfo(np.float32).max)
SMALLEST = float(np.finfo(np.float32).smallest_normal)


@dataclass(frozen=True)
class Interval:
    """The values that each element of an output may have. `Interval.around` is the usual way to make one.

    Args:
        low: The least value allowed, for each element.
        high: The greatest value allowed. Where `low` and `high` are both NaN, no number is allowed.
        nan: True for each element that may be NaN.
    """

    low: Reals
    high: Reals
    nan: NDArray[np.bool_]

    @classmethod
    def around(cls, value: ArrayLike, error: ArrayLike = 0.0) -> Self:
        """Within `error` of `value`. An infinity or a NaN must be met exactly."""
        value = np.asarray(value, np.float64)
        return cls(value, value, np.isnan(value)).widened(error)

    @classmethod
    def stacked(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.stack([getattr(part, name) for part in parts]) for name in ("low", "high", "nan")))

    def widened(self, error: ArrayLike) -> Self:
        if not np.any(error):
            return self
        low = self.low - np.where(np.isfinite(self.low), error, 0)
        high = self.high + np.where(np.isfinite(self.high), error, 0)
        return type(self)(low, high, self.nan)

    def map(self, function: Callable[[Reals], ArrayLike], turns: Iterable[ArrayLike] = ()) -> Self:
        """The image of the interval under `function`, which must be monotonic between the points `turns`."""
        points = [self.low]
        if self.high is not self.low:
            points += [self.high, *(np.clip(turn, self.low, self.high) for turn in turns)]
        values = [np.asarray(function(point), np.float64) for point in points]
        # Where a piece ends in NaN, as x·∞ does at 0, the values beside that end bound the piece instead.
        others = [
            np.clip(np.nextafter(point, side), self.low, self.high)
            for point, value in zip(points, values, strict=True)
            if len(points) > 1 and (np.isnan(value) & (self.low < self.high)).any()
            for side in (-np.inf, np.inf)
        ]
        if self.nan.any():
            others.append(np.where(self.nan, np.nan, self.low))
        values += [np.asarray(function(point), np.float64) for point in others]
        nan = reduce(np.logical_or, map(np.isnan, values))
        return type(self)(reduce(np.fmin, values), reduce(np.fmax, values), nan)

    def __or__(self, other: Self) -> Self:
        return type(self)(np.fmin(self.low, other.low), np.fmax(self.high, other.high), self.nan | other.nan)

    def rearranged(self, move: Callable[[NDArray[Any]], NDArray[Any]]) -> Self:
        """Apply `move`, such as a transpose or a slice, to all three arrays."""
        return type(self)(move(self.low), move(self.high), move(self.nan))

    def in_f32(self) -> Self:
        """Widened to all that rounding to f32 may give. What f32 holds exactly stays exact."""
        return type(self)(-_above(-self.low), _above(self.high), self.nan)

    def stored(self, dtype: DTypeLike) -> Self:
        """After a kernel's last step: rounded to nearest even, and saturated if `dtype` is an integer."""
        if np.dtype(dtype).kind in "iu":
            info = np.iinfo(np.dtype(dtype).name)
            return self.map(lambda value: np.clip(np.rint(np.nan_to_num(value)), info.min, info.max))
        low, high = (end.astype(dtype).astype(np.float64) for end in (self.low, self.high))
        return type(self)(low, high, self.nan)

    def holds(self, values: NDArray[Any]) -> NDArray[np.bool_]:
        values = values.astype(self.low.dtype)
        return np.asarray((self.low <= values) & (values <= self.high) | self.nan & np.isnan(values))

    def describe(self, index: tuple[int, ...]) -> str:
        low, high = self.low[index], self.high[index]
        if np.isnan(low):
            return "nan"
        numbers = format_number(low) if low == high else f"{format_number(low)} to {format_number(high)}"
        return f"{numbers} or nan" if self.nan[index] else numbers


def format_number(number: np.generic) -> str:
    """Format `number` with enough digits to tell it from the neighbouring values of its type."""
    value = number.item()
    return f"{value:.9g}" if isinstance(value, float) and number.itemsize < 8 else str(value)


def _above(values: Reals) -> Reals:
    """The least f32 at or above each value. A device may also flush a subnormal to zero."""
    nearest = values.astype(np.float32)
    step = (nearest < values) * np.where(np.signbit(nearest), np.int32(-1), np.int32(1))
    above = (nearest.view(np.int32) + step).view(np.float32)
    return np.where((above < 0) & (above > -SMALLEST), 0, above).astype(np.float64)
