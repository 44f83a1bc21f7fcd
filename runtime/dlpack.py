"""Tensors from and to other libraries, by DLPack.

NumPy does the work, but knows no bf16. So such a tensor passes through it labelled as uint16.
"""

import ctypes
from contextlib import suppress
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from vkiln.runtime.errors import ArgumentError

CPU = 1  # a DLDeviceType
_UINT, _BFLOAT = 1, 4  # DLDataTypeCode
_REFUSALS = (BufferError, RuntimeError, TypeError, ValueError)
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    """The start of a DLTensor, up to its type."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
    )


class _Versioned(ctypes.Structure):
    """The start of a DLManagedTensorVersioned."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


def _tensor_in(capsule: object) -> Any:
    name = _capsule_name(capsule)
    address = _capsule_pointer(capsule, name)
    if name == b"dltensor":
        return _Tensor.from_address(address)
    if name != b"dltensor_versioned" or _Versioned.from_address(address).version[0] != 1:
        raise BufferError("its capsule is not an unused tensor of DLPack 0 or 1")
    return _Versioned.from_address(address).tensor


class _Relabelled:
    """Stands between a tensor and `np.from_dlpack`, and labels bf16 as uint16."""

    def __init__(self, source: Any) -> None:
        self._source, self.is_bf16 = source, False

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._source.__dlpack__(**options)
        tensor = _tensor_in(capsule)
        if (tensor.code, tensor.bits) == (_BFLOAT, 16):
            tensor.code, self.is_bf16 = _UINT, True
        return capsule


def readable(data: Any) -> Any:
    """Return a DLPack tensor as a NumPy array, and anything else as it is."""
    if isinstance(data, np.ndarray) or not hasattr(data, "__dlpack__"):
        return data
    if hasattr(data, "__array__"):  # this also serves tensors that are not on the CPU, in some libraries
        with suppress(*_REFUSALS):
            return np.asarray(data)
    try:
        # PyTorch exports no tensor that needs a gradient, and drops the sign of one that is lazily negated.
        source = _Relabelled(data.detach().resolve_neg() if hasattr(data, "resolve_neg") else data)
        array = np.from_dlpack(source)
    except _REFUSALS as error:
        raise ArgumentError(
            f"Cannot take this {type(data).__name__} by DLPack: {str(error).rstrip('.')}. "
            "It must be a dense tensor on the CPU."
        ) from None
    return array.view(ml_dtypes.bfloat16) if source.is_bf16 else array


def export(array: NDArray[Any], **options: Any) -> Any:
    """Return a capsule that shares the memory of `array`. The `options` are those of `__dlpack__`."""
    options = {name: value for name, value in options.items() if value is not None}  # NumPy 2.0 knows few
    if array.dtype != ml_dtypes.bfloat16:
        return array.__dlpack__(**options)
    capsule = array.view(np.uint16).__dlpack__(**options)
    _tensor_in(capsule).code = _BFLOAT
    return capsule
