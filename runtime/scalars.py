"""Packs Python values into the bytes that a kernel reads, and refuses those that do not fit their type."""

import struct
from collections.abc import Callable, Mapping
from dataclasses import replace
from math import isfinite
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkiln.runtime.dtypes import DTYPES
from vkiln.runtime.errors import ArgumentError, UnsupportedError, suggest
from vkiln.runtime.reflection import Field

_FLOATS = {"f16": struct.Struct("<e"), "f32": struct.Struct("<f"), "f64": struct.Struct("<d")}
_INTEGERS = {"bool": (4, 0, 1), "pointer": (8, 0, 2**64 - 1)} | {  # size, lowest, highest
    f"{sign}{8 * size}": (size, 0 if sign == "u" else -(256**size) // 2, 256**size // (1 + (sign == "s")) - 1)
    for size in (1, 2, 4, 8)
    for sign in "sui"
}
_INTEGER_TYPES = (int, np.integer, np.bool_)
_NUMBER_TYPES = (float, int, np.floating, np.integer, DTYPES["bf16"].type)
AddressOf = Callable[[Field, object, str], int | None]

# A shortcut for `Call.set`. Given a value of one of the PLAIN_TYPES, a packer returns the same bytes as
# `pack_scalar`, or raises one of the PACKING_ERRORS where that would refuse the value.
PLAIN_TYPES = {int, float, *(dtype.type for name, dtype in DTYPES.items() if name != "bf16")}
PACKING_ERRORS = (struct.error, OverflowError)
Packer = Callable[[Any], bytes]


def _either_sign(signed: Packer, unsigned: Packer) -> Packer:
    return lambda value: signed(value) if value < 0 else unsigned(value)


PACKERS: dict[str, Packer] = {kind: layout.pack for kind, layout in _FLOATS.items()}
for _bits, _code in (8, "b"), (16, "h"), (32, "i"), (64, "q"):
    _signed, _unsigned = struct.Struct(f"<{_code}").pack, struct.Struct(f"<{_code.upper()}").pack
    PACKERS |= {f"s{_bits}": _signed, f"u{_bits}": _unsigned, f"i{_bits}": _either_sign(_signed, _unsigned)}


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
            "bytes, such as np.float32(2) or a record, or build the module again with `vkiln build`."
        )
    return value.tobytes()


def _pack_float(kind: str, value: float) -> bytes:
    packed = _FLOATS[kind].pack(value) if kind in _FLOATS else np.array(value, DTYPES[kind]).tobytes()
    # Refuse a finite value that rounds to infinity. Up to 65504, the largest f16, none can.
    if abs(value) > 65504 and isfinite(value) and not isfinite(np.frombuffer(packed, DTYPES[kind])[0]):
        raise OverflowError
    return packed


def pack_field(
    block: bytearray, field: Field, value: object, name: str, address_of: AddressOf | None = None
) -> None:
    """Write a value at its place in `block`. `address_of` is offered each value that is as wide as one."""
    if address_of and field.size == 8 and (address := address_of(field, value, name)) is not None:
        block[field.offset : field.offset + 8] = address.to_bytes(8, "little")
        return
    if not field.members:
        block[field.offset : field.offset + field.size] = pack_scalar(field.type, value, name)
        return
    if isinstance(value, np.ndarray | np.void):
        value = _from_numpy(field, value)
    if field.type == "union":
        block[field.offset : field.offset + field.size] = bytes(field.size)
        field = _chosen_member(field, value, name)
    for index, (member, part) in enumerate(zip(field.members, _parts(field, value, name), strict=True)):
        inner = f"{name}.{member.name}" if member.name else f"{name}[{index}]"
        pack_field(block, member, part, inner, address_of)


def _from_numpy(field: Field, value: NDArray[Any] | np.void) -> object:
    """A record goes by its names if it has every member's, and may then have padding too. Else by order."""
    if not value.dtype.names:
        return value.tolist()
    if value.ndim and not (field.type == "struct" and value.size == 1):
        return list(np.asarray(value))
    record = np.asarray(value).reshape(())
    parts = {name: record[name][()] for name in value.dtype.names}
    names = [member.name for member in field.members]
    if field.type == "union":
        return parts
    if parts.keys() >= set(names):
        return [parts[name] for name in names]
    # With a name in the wrong place, order would mislead. As a dictionary, its mistake is named.
    is_shuffled = any(own != name and own in names for own, name in zip(parts, names, strict=False))
    return parts if is_shuffled else list(parts.values())


def _chosen_member(union: Field, value: object, name: str) -> Field:
    """Narrow a union to the member that a dictionary names or, as in C, to its first."""
    if not isinstance(value, Mapping):
        return replace(union, members=union.members[:1])
    chosen = tuple(member for member in union.members if member.name in value)
    if len(chosen) != 1:
        names = ", ".join(member.name for member in union.members)
        raise ArgumentError(f"{name} is a union. Give exactly one of {names}.")
    return replace(union, members=chosen)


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
    if isinstance(value, list | tuple | range):
        if len(value) == len(names):
            return list(value)
        raise ArgumentError(f"{name} takes {len(names)} values, not {len(value)}.")
    raise ArgumentError(f"{name} takes a sequence of {len(names)} values, not {_described(value)}.")


def _described(value: object) -> str:
    return repr(value) if isinstance(value, float | str | None) else type(value).__name__
