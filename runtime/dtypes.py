"""The element types of arrays, and their short names."""

from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from vkiln.runtime import dlpack
from vkiln.runtime.errors import ArgumentError, Error

DTYPES: dict[str, np.dtype[Any]] = {
    "f64": np.dtype(np.float64),
    "f32": np.dtype(np.float32),
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    **{
        f"{sign}{8 * size}": np.dtype(f"{code}{size}") for size in (1, 2, 4, 8) for sign, code in ("si", "uu")
    },
}
_NAMES = {dtype: name for name, dtype in DTYPES.items()}


def as_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    """Return the NumPy type for a short name or anything NumPy reads as a type, if a device can hold it.

    Short names count bits, and win over NumPy's codes: "u8" is one byte here, though NumPy's "u8" is eight.
    """
    if isinstance(dtype, str) and dtype in DTYPES:
        return DTYPES[dtype]
    try:
        found = np.dtype(dtype).newbyteorder("=")
    except (TypeError, ValueError):
        raise _unsupported(dtype) from None
    if found in _NAMES:
        return DTYPES[_NAMES[found]]
    if found.names and found.itemsize and not found.hasobject:
        return found
    raise _unsupported(found)


def dtype_name(dtype: DTypeLike) -> str:
    """Return a type's short name, such as "f32". Every structured type is "struct"."""
    return _NAMES.get(as_dtype(dtype), "struct")


def convert(data: ArrayLike, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """Return `data` contiguous and in `dtype`. Floats round, but an integer type must hold every value."""
    if type(data) is np.ndarray and data.dtype in _NAMES and (dtype is None or dtype is data.dtype):
        return np.asarray(data, order="C")
    target = None if dtype is None else as_dtype(dtype)
    try:
        found = np.asarray(dlpack.readable(data), target if target is not None and target.names else None)
        target = as_dtype(found.dtype) if target is None else target
        if found.dtype.kind in "cOSUmM":
            raise TypeError(f"it holds {found.dtype} values")
        with np.errstate(invalid="ignore"):
            converted = found.astype(target, order="C", copy=False)
    except Error:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise ArgumentError(f"The data cannot go on a device: {error}.") from None
    if target.kind in "iu" and found.dtype != target and not np.array_equal(converted, found):
        raise ArgumentError(f"The data has values that {dtype_name(target)} cannot hold.")
    return converted


def _unsupported(dtype: object) -> ArgumentError:
    return ArgumentError(f"A device cannot hold the type {dtype}. Use one of {', '.join(DTYPES)}.")
