"""The numbers that turn a convolution's sums into outputs: the bias, the scales and the zero points."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vkiln.runtime.dtypes import convert, dtype_name
from vkiln.runtime.errors import ArgumentError

# Within these, a scale and its reciprocal are both normal f32 numbers, which no device flushes to zero.
_SMALLEST_SCALE, _LARGEST_SCALE = 2.0**-126, 2.0**126


class Epilogue:
    """Checks Conv2d's arguments of the same names, and holds them in the form that `finish` takes."""

    def __init__(
        self,
        weights: NDArray[Any],
        bias: ArrayLike | None,
        input_scale: ArrayLike,
        input_zero_point: ArrayLike,
        weight_scales: ArrayLike,
        output_scale: ArrayLike,
        output_zero_point: ArrayLike,
    ) -> None:
        filters, integer = len(weights), weights.dtype.kind == "i"
        self.input_zero_point = _zero_point(input_zero_point, "input_zero_point")
        self.output_zero_point = _zero_point(output_zero_point, "output_zero_point")
        if self.input_zero_point and not integer:
            raise ArgumentError(f"input_zero_point needs s8 weights, not {dtype_name(weights.dtype)}.")
        self.output_factor = 1 / _scales(output_scale, "output_scale").item()
        products = _scales(input_scale, "input_scale") * _scales(weight_scales, "weight_scales", filters)
        if abs(products).max() > _LARGEST_SCALE:
            raise ArgumentError("input_scale times weight_scales is too large for f32.")
        self._scales = products.astype(np.float32)
        scales_sums = bool((self._scales != 1).any())
        self.scaled = scales_sums or self.output_factor != 1 or self.output_zero_point != 0
        self._bias = _checked_bias(bias, filters, exact=integer and not scales_sums)
        self.float_bias = self._bias.dtype.kind == "f"
        self.biased = self.float_bias and bool(self._bias.any())
        self._weight_sums = weights.reshape(filters, -1).sum(1, np.int32) if integer else 0

    def check_types(self, x: np.dtype[Any], out: np.dtype[Any]) -> None:
        """A zero point is the stored value that stands for 0, so its tensor's type must hold it."""
        for side, point, dtype in (
            ("input", self.input_zero_point, x),
            ("output", self.output_zero_point, out),
        ):
            if dtype.kind in "iu" and not (limits := np.iinfo(dtype)).min <= point <= limits.max:
                raise ArgumentError(
                    f"{side}_zero_point must be from {limits.min} to {limits.max} "
                    f"for an {side} of {dtype_name(dtype)}, not {point}."
                )

    def table(self, input_offset: int) -> NDArray[np.uint32]:
        """Three rows of bits, with a column for each filter: the s32 bias, the f32 bias and the f32 scale.

        The kernels sum (x - input_offset) * w. The first row turns that into (x - input_zero_point) * w.
        """
        rows = np.zeros((3, len(self._bias)), np.int32)
        rows[int(self.float_bias)] = self._bias.view(np.int32)
        rows[0] += (input_offset - self.input_zero_point) * self._weight_sums
        rows[2] = self._scales.view(np.int32)
        return rows.view(np.uint32)


def _reals(value: ArrayLike, what: str) -> NDArray[Any]:
    values = np.asarray(value)
    if not np.can_cast(values.dtype, np.float64):
        raise ArgumentError(f"{what} must hold real numbers, not {values.dtype}.")
    return values


def _checked_bias(bias: ArrayLike | None, filters: int, exact: bool) -> NDArray[Any]:
    """The bias as s32 if it is integer and can be added to `exact` sums, and else as f32."""
    values = np.zeros(filters, np.int32) if bias is None else _reals(bias, "bias")
    if values.shape != (filters,):
        raise ArgumentError(
            f"bias must have the shape ({filters},), one per output channel, not {values.shape}."
        )
    return convert(values, np.int32 if exact and values.dtype.kind in "iu" else np.float32)


def _numbers(value: ArrayLike, what: str, count: int = 1) -> NDArray[np.float64]:
    """`value` as `count` numbers. A single one is repeated."""
    values = _reals(value, what).astype(np.float64)
    if values.shape not in ((), (1,), (count,)):
        each = f" or have the shape ({count},), one per output channel" if count > 1 else ""
        raise ArgumentError(f"{what} must be one number{each}, but has the shape {values.shape}.")
    return np.broadcast_to(values, count)


def _scales(value: ArrayLike, what: str, count: int = 1) -> NDArray[np.float64]:
    """Rounded to f32, in which oneDNN takes them."""
    values = _numbers(value, what, count)
    usable = (abs(values) >= _SMALLEST_SCALE) & (abs(values) <= _LARGEST_SCALE)
    if not usable.all():
        where = f" (output channel {usable.argmin()})" if usable.any() else ""
        raise ArgumentError(
            f"{what} must be finite, non-zero and within f32's range, not {values[usable.argmin()]}{where}."
        )
    return values.astype(np.float32).astype(np.float64)


def _zero_point(value: ArrayLike, what: str) -> int:
    point = _numbers(value, what).item()
    if not point.is_integer() or not -(2**31) <= point < 2**31:
        raise ArgumentError(f"{what} must be a whole number that fits s32, not {value!r}.")
    return int(point)
