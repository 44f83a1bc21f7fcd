"""Checks the arrays that a caller gives a network, and makes them bindable."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vkiln.kernels.tensors import Shape, check_size, element_type
from vkiln.runtime.array import Array, own_array
from vkiln.runtime.device import Device
from vkiln.runtime.errors import ArgumentError
from vkiln.runtime.work import Steps, Work

Values = Array | ArrayLike

FLOATS = ("f32", "f16")


class Batch:
    """The arrays of one call. NumPy arrays are uploaded, and views at an unbindable offset are copied."""

    def __init__(self, dev: Device, x: Values, inputs: int, dtype: np.dtype[Any]) -> None:
        self.device = dev
        self._before: list[Work] = []
        self._after: list[Work] = []
        x = _as_array(x, "x")
        if x.ndim != 2 or x.shape[1] != inputs:
            raise ArgumentError(f"x must have the shape (batch, {inputs}), not {x.shape}.")
        self.size = len(x)
        self._used: dict[str, Array] = {}
        self.x = self._input(x, "x", dtype, FLOATS)

    def target(self, target: Values, what: str, outputs: int, takes_classes: bool = False) -> Array:
        """Check targets or output gradients. With `takes_classes`, one integer per sample is accepted too."""
        target = _as_array(target, what)
        if takes_classes and target.shape == (self.size,) and target.dtype.kind in "iu":
            if isinstance(target, np.ndarray) and (wrong := target[(target < 0) | (target >= outputs)]).size:
                raise ArgumentError(f"{what} has the class {wrong[0]}, but they go from 0 to {outputs - 1}.")
            return self._input(target, what, np.dtype(np.int32), ("s32", "s64"))
        if target.shape != (self.size, outputs):
            classes = f", or be {self.size} integers that name classes" * takes_classes
            raise ArgumentError(
                f"{what} must have the shape {self.size, outputs}{classes}, "
                f"but is {target.dtype} of shape {target.shape}."
            )
        # Not rounded to the network's f16, where small gradients would vanish.
        return self._input(
            target, what, np.dtype(np.float16 if target.dtype == np.float16 else np.float32), FLOATS
        )

    def claim(self, out: Array, what: str, shape: Shape, dtype: np.dtype[Any]) -> None:
        """Check `out`, an array for results."""
        check_array(self.device, out, what, shape, dtype)
        check_size(shape, what)
        if other := next((name for name, array in self._used.items() if out.overlaps(array)), None):
            raise ArgumentError(f"{what} overlaps {other}, which its results would overwrite.")
        self._used[what] = out

    def output(self, out: Array, what: str, shape: Shape, dtype: np.dtype[Any]) -> Array:
        """Check `out`, and return the array that the kernel should write."""
        self.claim(out, what, shape, dtype)
        if self._can_bind(out):
            return out
        aligned_copy = self.device.empty(shape, dtype)
        self._after.append(self.device.bind_copy(aligned_copy, out))
        return aligned_copy

    def with_copies(self, work: Work) -> Work:
        """`work`, with the copies of unbindable inputs before it and of unbindable outputs after it."""
        return Steps([*self._before, work, *self._after])

    def _input(
        self, values: Array | NDArray[Any], what: str, dtype: np.dtype[Any], allowed: tuple[str, ...]
    ) -> Array:
        check_size(values.shape, what)
        if not isinstance(values, Array):
            return self.device.array(checked_cast(values, what, dtype))
        element_type(own_array(self.device, values, what).dtype, what, allowed)
        if self._can_bind(values):
            self._used[what] = values
            return values
        aligned_copy = self.device.empty(values.shape, values.dtype)
        self._before.append(self.device.bind_copy(values, aligned_copy))
        return aligned_copy

    def _can_bind(self, array: Array) -> bool:
        return array.region.offset % max(16, self.device.info.limits.min_storage_buffer_offset_alignment) == 0


def check_array(dev: Device, array: Array, what: str, shape: Shape, dtype: np.dtype[Any]) -> None:
    if (own_array(dev, array, what).shape, array.dtype) != (shape, dtype):
        raise ArgumentError(
            f"{what} must be {dtype} of shape {shape}, not {array.dtype} of shape {array.shape}."
        )


def checked_rate(value: object, what: str) -> float:
    if not isinstance(value, Real) or not abs(float(value)) <= float(np.finfo(np.float32).max):
        raise ArgumentError(f"{what} must be a finite number, not {value!r}.")
    return float(value)


def checked_cast(values: Values, what: str, dtype: np.dtype[Any]) -> NDArray[Any]:
    """`values` in `dtype`, or an error if a finite value would overflow."""
    try:
        with np.errstate(over="raise"):
            return np.asarray(_as_array(values, what)).astype(dtype, copy=False)
    except FloatingPointError:
        raise ArgumentError(f"{what} has values too large for {dtype}.") from None


def _as_array(values: Values, what: str) -> Array | NDArray[Any]:
    if isinstance(values, Array):
        return values
    try:
        found = np.asarray(values)
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"{what} is not an array: {error}") from None
    if not np.can_cast(found.dtype, np.float64, "same_kind"):
        raise ArgumentError(f"{what} must hold real numbers, not {found.dtype}.")
    return found
