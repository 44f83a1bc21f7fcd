"""Packs Python values into the bytes that a kernel reads, and refuses those that do not fit their type."""

import struct
from collections.abc import Mapping
from math import isfinite

import numpy as np

from vkiln.runtime.dtypes import DTYPES
from vkiln.runtime.errors import ArgumentError, UnsupportedError, suggest
from vkiln.runtime.reflection import Field

_FLOATS = {"f16": struct.Struct("e"), "f32": struct.Struct("f"), "f64": struct.Struct("d")}
_INTEGERS = {"bool": (4, 0, 1)} | {  # size, lowest, highest
    f"{sign}{8 * size}": (size, 0 if sign == "u" else -(256**size) // 2, 256**size // (1 + (sign == "s")) - 1)
    for size in (1, 2, 4, 8)
    for sign in "sui"
}
_INTEGER_TYPES = (int, np.integer, np.bool_)
_NUMBER_TYPES = (float, int, np.floating, np.integer, DTYPES["bf16"].type)


def pack_scalar(kind: str, value: object, name: str) -> bytes:
    """Return the bytes of `value` as the type `kind`, such as "u32". `name` names it in errors."""
    if kind in _INTEGERS:
        size, lowest, highest = _INTEGERS[kind]
        if not isinstance(value, _INTEGER_TYPES):
            raise ArgumentError(f"{name} must be an integer, not {_described(value)}.")
        if not lowest <= (number := int(value)) <= highest:
            raise ArgumentError(f"{name}={number} is out of range for {kind}: {lowest} to {highest}.")
        return number.to_bytes(size, "little", signed=number < 0)
    if kind in _FLOATS or kind == "bf16":
        if not isinstance(value, _NUMBER_TYPES):
            raise ArgumentError(f"{name} must be a number, not {_described(value)}.")
        try:
            return _pack_float(kind, float(value))
        except OverflowError:
            raise ArgumentError(f"{name}={value} is out of range for {kind}.") from None
    if not kind.startswith("raw"):
        raise UnsupportedError(f"{name} is a {kind}, which cannot be passed to a kernel.")
    if not isinstance(value, np.generic | np.ndarray) or 8 * value.nbytes != int(kind[3:]):
        raise ArgumentError(
            f"{name} has no type in the module. Pass a NumPy value of {int(kind[3:]) // 8} "
            "bytes, such as np.float32(2), or give clspv -cl-kernel-arg-info."
        )
    return value.tobytes()


def _pack_float(kind: str, value: float) -> bytes:
    packed = _FLOATS[kind].pack(value) if kind in _FLOATS else np.array(value, DTYPES[kind]).tobytes()
    # Refuse a finite value that rounds to infinity. Up to 65504, the largest f16, none can.
    if abs(value) > 65504 and isfinite(value) and not isfinite(np.frombuffer(packed, DTYPES[kind])[0]):
        raise OverflowError
    return packed


def pack_field(block: bytearray, field: Field, value: object, name: str) -> None:
    """Write a value at its place in `block`."""
    if field.members:
        parts = _parts(field, value, name)
        for index, (member, part) in enumerate(zip(field.members, parts, strict=True)):
            pack_field(block, member, part, f"{name}.{member.name}" if member.name else f"{name}[{index}]")
    else:
        block[field.offset : field.offset + field.size] = pack_scalar(field.type, value, name)


def _parts(field: Field, value: object, name: str) -> list[object]:
    """Split the value of a struct, array or vector into one value for each member."""
    names = [member.name for member in field.members]
    if isinstance(value, Mapping) and all(names):
        if extra := [key for key in value if key not in names]:
            raise ArgumentError(f"{name} has no member {extra[0]!r}.{suggest(str(extra[0]), names)}")
        if absent := [member for member in names if member not in value]:
            raise ArgumentError(f"{name} is missing {', '.join(absent)}.")
        return [value[member] for member in names]
    if isinstance(value, Mapping) and field.type == "struct":
        raise ArgumentError(f"{name} has no member names in the module. Pass a tuple, in their order.")
    if isinstance(value, np.ndarray | np.void):
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        if len(value) == len(names):
            return list(value)
        raise ArgumentError(f"{name} takes {len(names)} values, not {len(value)}.")
    raise ArgumentError(f"{name} takes a sequence of {len(names)} values, not {_described(value)}.")


def _described(value: object) -> str:
    return repr(value) if isinstance(value, float | str | None) else type(value).__name__
