"""Compares an array's records, or its rows, with the layout in which a shader reads them.

A flat array of plain numbers says nothing about layout, and is taken as the bytes that it is.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate, takewhile
from operator import mul
from typing import Any, NamedTuple

import numpy as np

from vkiln.runtime.dtypes import DTYPES
from vkiln.runtime.spirv.datatypes import DataType, Member, sequence

# For a shader's scalar type, the other types that it accepts. "i" is an integer of unknown sign.
COMPATIBLE_TYPES = {
    "u16": ("bf16",),
    "i8": ("s8", "u8"),
    "i16": ("s16", "u16", "f16", "bf16"),
    "i32": ("s32", "u32"),
    "i64": ("s64", "u64"),
    "pointer": ("u64", "s64"),
}
TYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()} | {np.dtype(np.bool_): "u8"}
_COMPARED_BYTES = 1 << 16  # of one record, scalar by scalar


class _Scalar(NamedTuple):
    path: str
    offset: int
    size: int
    kind: str


def rows_mismatch(block: DataType, shape: tuple[int, ...], itemsize: int) -> str | None:
    """Say how a plain array's last axes contradict the stride of padded items, such as (n, 3) for vec3."""
    *rows, total = list(accumulate(reversed(shape), mul, initial=itemsize))[1:]
    for level in block.levels():
        packed, stride = level.item.data_size, level.stride
        if not (0 < packed < stride and total > level.item.size):
            continue
        unpadded = itemsize < packed and packed in rows and stride not in rows
        if unpadded or (stride % rows[0] and rows[0] % stride):
            return f"its items are {stride} bytes apart, but the rows have {packed if unpadded else rows[0]}"
    return None


@lru_cache(maxsize=256)
def record_mismatch(block: DataType, dtype: np.dtype[Any], is_single: bool) -> str | None:
    """Say how a structured type differs from the block, or from the items of its array."""
    record, block = _from_dtype(dtype), block.unwrapped()
    if block.kind == "array" and _is_flat(block):
        return _flat_mismatch(block, record, is_single)
    tail = block.members[-1] if block.kind == "struct" else Member("", 0, block)
    array = tail.type
    # Records after a header are the array's items, and the first few stand in for the header.
    if block.kind == "array" or (array.length == 0 and not is_single):
        holds_one = is_single and array.item.size <= record.size
        if (record.size % array.stride or tail.offset % record.size) and not holds_one:
            start = f" from byte {tail.offset}" if tail.offset else ""
            return f"its items are {array.stride} bytes apart{start}, but the records have {record.size}"
        block = array if record.size > array.stride and not record.size % array.stride else array.item
    return _misplaced_name(block, record) or _scalars_mismatch(block, record)


def _is_flat(array: DataType) -> bool:
    """Whether it is scalars or vectors without padding, which shaders use as a view of any data."""
    return array.item.data_size == array.stride and all(part.kind != "struct" for part in array.walk())


def _flat_mismatch(array: DataType, record: DataType, is_single: bool) -> str | None:
    kinds, kind = record.scalars(), min(array.scalars())
    is_uneven = array.stride % record.size and record.size % array.stride and not is_single
    if is_uneven and (array.item.members or _is_float(kind)):
        return f"its items are {array.stride} bytes apart, but the records have {record.size}"
    if _is_float(kind) and "raw" not in kinds and set(filter(_is_float, kinds)) != {kind}:
        return f"it holds {kind}, but the records hold {', '.join(sorted(kinds))}"
    return None


def _misplaced_name(declared: DataType, given: DataType, path: str = "") -> str | None:
    """Find a member that both sides have by name, at different offsets."""
    if declared.length is not None and given.length is not None:
        if declared.item.members and given.item.members and declared.stride != given.stride:
            what = f"the items of {path.rstrip('.')} are {declared.stride} bytes apart"
            if declared.item.data_size == given.item.data_size:
                return f"{what}, but the records have them {given.stride} apart"
        return _misplaced_name(declared.item, given.item, path)
    by_name = {member.name: member for member in given.members}
    for name, offset, member in declared.members:
        if name and name in by_name and not _is_padding(name):
            if by_name[name].offset != offset:
                return f"{path}{name} is at byte {offset}, but the records have it at {by_name[name].offset}"
            if found := _misplaced_name(member, by_name[name].type, f"{path}{name}."):
                return found
    return None


def _scalars_mismatch(declared: DataType, given: DataType) -> str | None:
    """Either side may leave out padding or members, but not if each has data where the other has none."""
    end = min(given.size, _COMPARED_BYTES)
    theirs = list(_scalars(given, end))
    at_byte = {s.offset + byte: s for s in theirs for byte in range(min(s.size, end))}
    unfilled, read = None, set()
    for wanted in _scalars(declared, end):
        found = {at_byte.get(wanted.offset + byte) for byte in range(min(wanted.size, end - wanted.offset))}
        present = sorted(filter(None, found), key=lambda scalar: scalar.offset)
        read.update(present)
        if _is_padding(wanted.path) or wanted.kind == "raw":
            continue
        if all(_is_padding(scalar.path) for scalar in present):
            unfilled = unfilled or wanted
        elif None in found or not all(_is_readable(wanted, scalar) for scalar in present):
            return f"it reads {_described(wanted)}, but the records have {_described(present[0])}"
    unread = [s for s in theirs if s not in read and s.kind != "raw" and not _is_padding(s.path)]
    if unfilled and unread:
        return f"it reads {_described(unfilled)}, but the records have {_described(unread[0])} instead"
    return None


def _is_readable(wanted: _Scalar, found: _Scalar) -> bool:
    if found.kind == "raw":
        return True
    if found.size == wanted.size:
        kind = "i8" if wanted.kind == "bool8" else wanted.kind
        return found.offset == wanted.offset and found.kind in (kind, *COMPATIBLE_TYPES.get(kind, ()))
    # Shaders pack narrow values into unsigned words, and split wide integers into them.
    return wanted.kind[0] in "ui" and (
        found.size < wanted.size or wanted.size == 1 or not _is_float(found.kind)
    )


def _scalars(data: DataType, end: int, offset: int = 0, path: str = "") -> Iterator[_Scalar]:
    """Yield the scalars that start before byte `end`. A union counts as raw bytes."""
    if data.kind == "union" or not data.members:
        yield _Scalar(path, offset, data.size, "raw" if data.members or "raw" in data.kind else data.kind)
        return
    if data.length == 0:
        data = sequence(data.kind, data.item, end, data.stride or end)
    parts = (
        data.parts() if data.length is None else takewhile(lambda p: offset + p.offset < end, data.parts())
    )
    for name, start, part in parts:
        if offset + start < end:
            yield from _scalars(part, end, offset + start, f"{path}.{name}".strip("."))


def _from_dtype(dtype: np.dtype[Any]) -> DataType:
    if dtype.subdtype:
        data, stride = _from_dtype(dtype.base), dtype.base.itemsize
        for length in reversed(dtype.shape):
            data, stride = sequence("array", data, length, stride), stride * length
        return data if dtype.itemsize else DataType("raw", 0)
    if dtype.kind == "c":
        return _from_dtype(np.dtype((f"f{dtype.itemsize // 2}", 2)))
    if not dtype.fields:
        return DataType(TYPE_NAMES.get(dtype, "raw"), dtype.itemsize)
    members = (Member(name, dtype.fields[name][1], _from_dtype(dtype[name])) for name in dtype.names or ())
    return DataType("struct", dtype.itemsize, tuple(members))


def _is_float(kind: str) -> bool:
    return kind.startswith(("f", "bf"))


def _is_padding(path: str) -> bool:
    name = path.rpartition(".")[2].lower().strip("_0123456789")
    return name in ("pad", "padding", "unused", "reserved")


def _described(scalar: _Scalar) -> str:
    return f"{scalar.kind} at byte {scalar.offset}" + (f" ({scalar.path})" if scalar.path else "")
