"""Matches the arguments of `bind` to a kernel's parameters, and checks the arrays among them."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from vkiln.runtime.array import Array, own_array
from vkiln.runtime.driver.memory import Region
from vkiln.runtime.errors import ArgumentError, UnsupportedError, suggest
from vkiln.runtime.image import Image
from vkiln.runtime.launch import require
from vkiln.runtime.library import Shader
from vkiln.runtime.records import COMPATIBLE_TYPES, TYPE_NAMES, record_mismatch, rows_mismatch
from vkiln.runtime.reflection import Buffer, EntryPoint, untouched_bindings
from vkiln.runtime.sampler import Sampler
from vkiln.runtime.spirv.layout import as_field
from vkiln.runtime.spirv.printf import LOG_NAME

if TYPE_CHECKING:
    from vkiln.runtime.device import Device

_LAUNCH_KEYWORDS = ("grid", "groups", "local_size")
_LEFT_OUT = object()  # stands for a buffer that the kernel never touches


class Signature:
    """The names that a kernel's `bind` accepts, and where each scalar is stored.

    `implicit_buffers` are those of `buffers` that the runtime fills itself. `scalars` gives each scalar's
    block and field: block 0 is the push constants, and the implicit buffers follow.
    """

    def __init__(self, shader: Shader, entry: EntryPoint, local_arguments: list[str]) -> None:
        self._shader, self._entry, self._local_arguments = shader, entry, local_arguments
        self._label, self._dropped, self.buffers = shader.label, entry.dropped, entry.buffers
        self.implicit_buffers = [buffer for buffer in entry.buffers if not buffer.names]
        blocks = [entry.push_constants, *(buffer.fields for buffer in self.implicit_buffers)]
        self.scalars = {field.name: (index, field) for index, block in enumerate(blocks) for field in block}
        aliases = [bound.names for bound in entry.bindings if bound.names not in ((), (LOG_NAME,))]
        self._required = [names[0] for names in aliases] + list(self.scalars) + local_arguments
        self.names = (*self._required, *entry.unused)
        self._canonical = {name: name for name in self.names} | {
            n: names[0] for names in aliases for n in names
        }
        self.uniforms = [b for b in entry.buffers if b.kind == "uniform" and b.count is None and b.names]
        self._filling: dict[tuple[str, ...], Signature] = {}

    @cached_property
    def _optional(self) -> set[str]:
        """The buffers that the code never touches."""
        slots = untouched_bindings(self._shader.spirv, self._entry.name)
        return {b.names[0] for b in self.buffers if b.names and (b.set, b.binding) in slots}

    def filling(self, values: Mapping[str, Any], limits: Any) -> "Signature":
        """Return the signature in which each uniform block that is given by its values is a struct."""
        filled = {b.names[0]: b for b in self.uniforms if isinstance(values[b.names[0]], Mapping | tuple)}
        if (names := tuple(filled)) and names not in self._filling:
            for name, buffer in filled.items():
                if len(buffer.layouts) != 1:
                    raise ArgumentError(f"{self._label}: {name} has no single layout. Give it an array.")
                most = limits.max_uniform_buffer_range
                require(f"{self._label}: {name}", "bytes", buffer.min_size, "maxUniformBufferRange", most)
            buffers = tuple(
                replace(b, names=(), fields=(as_field(b.names[0], b.layouts[0]),))
                if b.names and b.names[0] in names
                else b
                for b in self.buffers
            )
            self._filling[names] = Signature(
                self._shader, replace(self._entry, buffers=buffers), self._local_arguments
            )
        return self._filling[names] if names else self

    def match(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Check the names given, and return the arguments with each buffer under the first of its aliases."""
        matched, unknown = {}, []
        for name, value in given.items():
            if (canonical := self._canonical.get(name)) is None:
                unknown.append(name)
            elif canonical in matched:
                raise ArgumentError(f"{self._label}: {name} and {canonical} are one buffer. Give it once.")
            else:
                matched[canonical] = value
        absent = [name for name in self._required if name not in matched]
        if absent and not unknown:
            matched |= dict.fromkeys(self._optional.intersection(absent), _LEFT_OUT)
            absent = [name for name in absent if name not in matched]
        # clspv removes unused buffer parameters, names included, and records only how many there were.
        # So that many arrays with unknown names are accepted and ignored.
        extra = [name for name in unknown if not isinstance(given[name], Array | Image | Sampler | None)]
        if extra or (unknown and absent) or len(unknown) > self._dropped:
            hint = suggest(str(name := (extra or unknown)[-1]), absent or self.names)
            raise ArgumentError(f"{self._label} has no argument {name!r}.{hint}")
        if absent:
            clash = next((name for name in absent if name in _LAUNCH_KEYWORDS), None)
            hint = f" Pass it in a dictionary: bind({{{clash!r}: …}}, …)." if clash else ""
            raise ArgumentError(f"{self._label} is missing the argument {', '.join(absent)}.{hint}")
        return matched


def regions_of(device: "Device", label: str, buffer: Buffer, value: object) -> list[Region]:
    """Check the argument for one binding, and return its memory: one region for each descriptor."""
    name = f"{label}: {buffer.names[0]}"
    if value is _LEFT_OUT:
        return [device.engine.allocate(0)] * (buffer.count or 1)
    if buffer.count is None:
        return [_region(device, name, buffer, value)]
    return [_region(device, each, buffer, array) for each, array in items_of(name, buffer.count, value)]


def items_of(name: str, count: int, value: object, what: str = "arrays") -> list[tuple[str, object]]:
    """Check the argument for an array of descriptors, and return each of its items with a name."""
    if not isinstance(value, list | tuple) or not value or len(value) != (count or len(value)):
        raise ArgumentError(f"{name} takes a list of {count or 'one or more'} {what}.")
    return [(f"{name}[{index}]", item) for index, item in enumerate(value)]


def indirect_groups(device: "Device", label: str, entry: EntryPoint, groups: Array) -> Region:
    """Check an array from which the device is to read the numbers of workgroups."""
    region = own_array(device, groups, f"{label}: groups").region
    if TYPE_NAMES.get(groups.dtype) not in ("u32", "s32") or groups.size != 3 or region.offset % 4:
        raise ArgumentError(f"{label}: groups takes an array of three u32, for x, y and z, not {groups!r}.")
    if any(field.name in ("groups", "global_size") for field in entry.launch_fields):
        raise UnsupportedError(
            f"{label} reads the size of its launch from push constants, so groups cannot be an array."
        )
    return region


def check_type(name: str, types: tuple[str, ...], found: str) -> None:
    fitting = [kind for declared in types for kind in (declared, *COMPATIBLE_TYPES.get(declared, ()))]
    if found not in fitting:
        wanted = " or ".join(kind for kind in fitting if not kind.startswith("i"))
        raise ArgumentError(f"{name} takes {wanted}, not {found}. Convert it, or pass its bytes with view().")


def _check_layout(name: str, buffer: Buffer, array: Array) -> None:
    mismatches = [
        record_mismatch(block, array.dtype, array.size <= 1)
        if array.dtype.names
        else rows_mismatch(block, array.shape, array.dtype.itemsize)
        for block in buffer.layouts
    ]
    if mismatches and all(mismatches):
        raise ArgumentError(
            f"{name} would misread {array!r}: {mismatches[0]}. Lay the array out as the shader does. If its "
            "bytes are already right, pass them flat, with reshape(-1) and view()."
        )


def _region(device: "Device", name: str, buffer: Buffer, value: object) -> Region:
    array, limits = own_array(device, value, name), device.info.limits
    region, found = array.region, TYPE_NAMES.get(array.dtype, "struct")
    if buffer.types and found not in buffer.types and found != "struct":
        check_type(name, buffer.types, found)
    if found == "struct" or (buffer.has_padded_items and len(array.shape) > 1):
        _check_layout(name, buffer, array)
    if region.size < buffer.min_size:
        raise ArgumentError(
            f"{name} needs at least {buffer.min_size} bytes, but {array!r} has {region.size}."
        )
    if not region.size:
        # An empty view may be misaligned, and its one-byte descriptor would point into another array.
        return device.engine.allocate(0)
    kind = buffer.kind
    if region.size > (most := getattr(limits, f"max_{kind}_buffer_range")):
        require(name, "bytes", region.size, f"max{kind.title()}BufferRange", most)
    if region.offset % (alignment := getattr(limits, f"min_{kind}_buffer_offset_alignment")):
        raise UnsupportedError(
            f"{name} is a view that does not start at a multiple of {alignment} bytes, the device's "
            f"min{kind.title()}BufferOffsetAlignment. Slice it elsewhere, or copy it."
        )
    return region
