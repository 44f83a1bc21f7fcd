"""Checks on the built-in operators' arguments. In each, `what` names the argument in the error."""

from collections.abc import Sequence
from math import prod
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from vkiln.runtime.array import Array
from vkiln.runtime.dtypes import DTYPES
from vkiln.runtime.errors import ArgumentError, UnsupportedError

Shape = tuple[int, ...]
Sizes = int | Sequence[int]

LAYOUTS = ("nchw", "nhwc")
ELEMENT_TYPES = ("f32", "f16", "bf16", "s8", "u8", "s32")
MAX_ELEMENTS = 2**31 - 2**20  # indices are 32 bits, and the last tile may run past the end
MAX_STEP = 2**16  # for strides, dilations and padding, so that coordinates stay within 32 bits


def sizes(value: object, what: str, least: int, count: int = 2) -> list[int]:
    """`value` as `count` integers of at least `least`. A single integer is repeated."""
    values: list[Any] = list(value) if isinstance(value, tuple | list | np.ndarray) else [value]
    if len(values) not in (1, count) or not all(isinstance(v, Integral) for v in values):
        forms = "a whole number, or (height, width)" + ", or (top, bottom, left, right)" * (what == "padding")
        raise ArgumentError(f"{what} must be {forms}, not {value!r}.")
    if not all(least <= v <= MAX_STEP for v in values):
        raise ArgumentError(f"{what} must be from {least} to {MAX_STEP}, not {value!r}.")
    return [int(v) for v in values] * (count // len(values))


def reorder(shape: Shape, source: str, target: str) -> Shape:
    """`shape`, whose axes are in the order `source`, in the order `target`."""
    return tuple(shape[source.index(axis)] for axis in target)


def element_type(dtype: DTypeLike | None, what: str, allowed: tuple[str, ...] = ELEMENT_TYPES) -> str:
    """The short name, such as "f16", of a NumPy type or short name, which must be among `allowed`."""
    try:
        found: np.dtype[Any] = (
            DTYPES[dtype] if isinstance(dtype, str) and dtype in allowed else np.dtype(dtype)
        )
    except TypeError:
        raise ArgumentError(f"{what} is {dtype!r}, not a data type. Use {', '.join(allowed)}.") from None
    for name in allowed:
        if DTYPES[name] == found:
            return name
    raise ArgumentError(f"{what} has the type {found}, but must have one of: {', '.join(allowed)}.")


def check_array(array: object, what: str) -> Array:
    if not isinstance(array, Array):
        raise ArgumentError(f"{what} must be a device array, not {type(array).__name__}: use dev.array(...).")
    check_size(array.shape, what)
    return array


def check_tensor(array: object, what: str, layout: str) -> Array:
    if (tensor := check_array(array, what)).ndim != 4:
        raise ArgumentError(
            f"{what} must have the 4 axes {layout.upper()}, but has the shape {tensor.shape}."
        )
    return tensor


def check_size(shape: Shape, what: str) -> None:
    if prod(shape) > MAX_ELEMENTS:
        raise UnsupportedError(f"{what} has {prod(shape):,} elements; the limit is {MAX_ELEMENTS:,}.")


def same_elements(a: Array, b: Array) -> bool:
    """Whether `a` and `b` cover the same bytes with elements of the same size."""
    return a.region.span == b.region.span and a.dtype.itemsize == b.dtype.itemsize
