"""Turns the values of specialisation constants into bytes. It loads no Vulkan."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

from vkiln.runtime.errors import ArgumentError, suggest
from vkiln.runtime.reflection import Constant, EntryPoint
from vkiln.runtime.scalars import pack_scalar

ConstantValues = Mapping[Any, Any]  # by name or id


def pack_constants(label: str, entry: EntryPoint, values: ConstantValues) -> dict[int, bytes]:
    """Return the bytes of each given constant, by id. As in Vulkan, an id that is not there is ignored."""
    by_name = {constant.name: constant for constant in entry.constants}
    known: dict[str | int, Constant] = {
        alias: constant for constant in entry.constants for alias in constant.aliases
    }
    known = known | by_name | {constant.id: constant for constant in entry.constants}
    packed: dict[int, bytes] = {}
    for key, value in values.items():
        if key not in known:
            if isinstance(key, Integral) and 0 <= int(key) < 1 << 32:
                continue
            raise ArgumentError(
                f"{label} has no specialisation constant {key!r}.{suggest(str(key), by_name)}"
            )
        data = _pack_for_id(label, entry, known[key].id, value)
        if packed.setdefault(known[key].id, data) != data:
            raise ArgumentError(f"{label}: the constant {known[key].name} is given two different values.")
    return packed


def _pack_for_id(label: str, entry: EntryPoint, constant_id: int, value: object) -> bytes:
    """Every constant with this id gets the same bytes, so they must mean `value` to each."""
    sharing = [constant for constant in entry.constants if constant.id == constant_id]
    data, *others = {pack_scalar(c.type, value, f"{label}: {c.name}") for c in sharing}
    if others:
        kinds = " and ".join(f"{constant.name} ({constant.type})" for constant in sharing)
        raise ArgumentError(f"{label}: {kinds} share the id {constant_id}, so one would misread its value.")
    return data


def with_shared_defaults(label: str, entry: EntryPoint, given: Mapping[int, bytes]) -> dict[int, bytes]:
    """Add a value for each id whose constants have different defaults, which Vulkan would leave apart.

    `local_size_x_id` without `local_size_x` has no default in the source, but glslang gives it 1. So it
    takes the default of the constant whose id it shares.
    """
    by_id: dict[int, list[Constant]] = {}
    for constant in entry.constants:
        by_id.setdefault(constant.id, []).append(constant)
    packed = dict(given)
    for constant_id, sharing in by_id.items():
        if constant_id in given or len({constant.default for constant in sharing}) == 1:
            continue
        stated = [c for c in sharing if not (c.name.startswith("local_size_") and c.default == 1)]
        if len({constant.default for constant in stated}) > 1:
            defaults = " and ".join(dict.fromkeys(f"{c.name} = {c.default}" for c in stated))
            raise ArgumentError(
                f"{label}: {defaults} share the id {constant_id}. Give it a value in constants=."
            )
        packed[constant_id] = _pack_for_id(label, entry, constant_id, stated[0].default)
    return packed
