"""Reads an entry point from standard declarations and debug names, as glslc writes them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from vkiln.runtime.spirv import images, slang
from vkiln.runtime.spirv.binary import Binary, Decoration, Op, Storage
from vkiln.runtime.spirv.constants import Constants
from vkiln.runtime.spirv.interface import Buffer, Constant, EntryPoint, Field, ImageBinding
from vkiln.runtime.spirv.layout import Layout, as_field
from vkiln.runtime.spirv.usage import Usage

BUFFERS = (Storage.UNIFORM, Storage.STORAGE_BUFFER)
_LOCAL_SIZE, LOCAL_SIZE_ID, _WORKGROUP_SIZE_BUILT_IN = 17, 38, 25
_FLOAT_MODES = {
    4459: "DenormPreserve",
    4460: "DenormFlushToZero",
    4461: "SignedZeroInfNanPreserve",
    4462: "RoundingModeRTE",
    4463: "RoundingModeRTZ",
}


class Variable(NamedTuple):
    id: int
    type: int
    storage: int


class Reader:
    """Reads a module's entry points. clspv.py builds on it for OpenCL C."""

    def __init__(self, binary: Binary, overrides: Mapping[int, int]) -> None:
        self.binary = binary
        self.constants = Constants(binary, overrides)
        self.layout = Layout(binary, self.constants)

    @cached_property
    def usage(self) -> Usage:
        return Usage(self.binary)

    @cached_property
    def _slang(self) -> slang.Parameters:
        return slang.read_parameters(self.binary)

    def variables(self, among: set[int] | None = None) -> list[Variable]:
        """Return the global variables, or only those whose ids are in `among`."""
        return [
            Variable(result, self.layout.pointee(pointer_type), storage)
            for pointer_type, result, storage, *_ in self.binary.declarations(Op.VARIABLE)
            if among is None or result in among
        ]

    def entry_point(self, function: int, name: str) -> EntryPoint:
        is_only_entry = len(self.binary.declarations(Op.ENTRY_POINT)) == 1
        variables = self.variables(None if is_only_entry else self.usage.of(function)[0])
        entry = self.describe(function, name, variables)
        taken = {name for bound in entry.bindings for name in bound.names}
        fields = [f for v in variables if v.storage == Storage.PUSH_CONSTANT for f in self._fields(v, taken)]
        taken |= {field.name for field in fields}
        idle = [name for image in entry.idle_images for name in image.names] if is_only_entry else []
        unused = dict.fromkeys(name for name in (*self._slang.declared, *idle) if name not in taken)
        return replace(entry, push_constants=tuple(fields), unused=tuple(unused))

    def describe(self, function: int, name: str, variables: list[Variable]) -> EntryPoint:
        """Return the part of an entry point that both languages declare in the same way."""
        local_size, local_size_ids = self._local_size(function)
        modes = self.binary.declarations(Op.EXECUTION_MODE)
        used, declared = {self.slot(v) for v in variables if v.storage in BUFFERS}, self.variables()
        pushed = [variable for variable in declared if variable.storage == Storage.PUSH_CONSTANT]
        used_images = self._used_images(function)
        used |= {(image.set, image.binding) for image in used_images}
        idle = [variable for variable in declared if self.slot(variable) not in used]
        return EntryPoint(
            name=name,
            local_size=(local_size[0], local_size[1], local_size[2]),
            shared_bytes=self._shared_bytes(variables),
            push_bytes=max((self.layout.of(variable.type).size for variable in pushed), default=0),
            buffers=self._buffers(variables),
            push_constants=(),
            constants=tuple(self._named_constants(local_size_ids)),
            idle_buffers=self._buffers(idle),
            images=used_images,
            idle_images=images.merged(self._image(v) for v in idle if v.storage == Storage.UNIFORM_CONSTANT),
            unsupported=tuple(images.unsupported(used_images)),
            conflicts=tuple(self.layout.conflicts()),
            local_size_ids=tuple(local_size_ids),
            float_modes=tuple(
                f"{_FLOAT_MODES[mode]}Float{operands[0]}"
                for target, mode, *operands in modes
                if target == function and mode in _FLOAT_MODES
            ),
        )

    def slot(self, variable: Variable) -> tuple[int, int]:
        """Return a resource's set and binding."""
        find = self.binary.decorations.get
        return find((variable.id, Decoration.DESCRIPTOR_SET), 0), find((variable.id, Decoration.BINDING), 0)

    def _local_size(self, function: int) -> tuple[list[int], list[int | None]]:
        binary, parts = self.binary, []
        for target, mode, *operands in binary.declarations(Op.EXECUTION_MODE_ID):
            if (target, mode) == (function, LOCAL_SIZE_ID):
                parts = operands
        for (result, decoration), value in binary.decorations.items():
            if decoration == Decoration.BUILT_IN and value == _WORKGROUP_SIZE_BUILT_IN:
                parts = list(binary.definition(result)[1][2:])  # WorkgroupSize overrides LocalSize(Id)
        if parts:
            return [self.constants[part] for part in parts], [self.constants.spec_id(part) for part in parts]
        modes = {(target, mode): rest for target, mode, *rest in binary.declarations(Op.EXECUTION_MODE)}
        return modes[function, _LOCAL_SIZE], [None] * 3

    def _named_constants(self, local_size_ids: list[int | None]) -> Iterator[Constant]:
        axes = dict(zip(local_size_ids, "xyz", strict=True))
        for constant in self.constants.declared():
            fallback = f"local_size_{axes[constant.id]}" if constant.id in axes else f"constant{constant.id}"
            yield constant if constant.name else replace(constant, name=fallback)

    def _shared_bytes(self, variables: list[Variable]) -> int:
        """Workgroup variables add up, unless they are blocks with an explicit layout, which alias."""
        types = [variable.type for variable in variables if variable.storage == Storage.WORKGROUP]
        aliased = any((type_id, Decoration.BLOCK) in self.binary.decorations for type_id in types)
        sizes = [self.layout.of(type_id).size for type_id in types]
        return max(sizes) if aliased else sum(sizes)

    def _buffers(self, variables: list[Variable]) -> tuple[Buffer, ...]:
        by_slot: dict[tuple[int, int], Buffer] = {}
        for variable in variables:
            if variable.storage in BUFFERS:
                buffer, slot = self._buffer(variable), self.slot(variable)
                by_slot[slot] = _merge(by_slot[slot], buffer) if slot in by_slot else buffer
        return tuple(by_slot[slot] for slot in sorted(by_slot))

    def _buffer(self, variable: Variable) -> Buffer:
        binary = self.binary
        block, count = self.layout.elements(variable.type)
        data = self.layout.of(block)
        members = range(len(data.members))
        uniform = variable.storage == Storage.UNIFORM and (block, Decoration.BLOCK) in binary.decorations
        read_only = (variable.id, Decoration.NON_WRITABLE) in binary.decorations or all(
            (block, member, Decoration.NON_WRITABLE) in binary.member_decorations for member in members
        )
        own_name = binary.member_name(block, 0) if len(members) == 1 else binary.name(block)
        name = self._resource_name(variable, own_name)
        # A byte-address buffer holds anything. dxc says so in the name of its block.
        untyped = name in self._slang.untyped or binary.name(block).endswith("ByteAddressBuffer")
        scalars = set() if untyped else data.scalars()
        return Buffer(
            (name,),
            *self.slot(variable),
            kind="uniform" if uniform else "storage",
            written=not (uniform or read_only),
            types=tuple(scalars) if len(scalars) == 1 else (),
            min_size=data.size,
            count=count,
            stride=max((part.stride for part in data.walk() if part.length == 0), default=0),
            layouts=() if untyped else (data,),
        )

    def untouched(self, function: int) -> set[tuple[int, int]]:
        """Return the set and binding of each buffer that an entry point's code never reaches."""
        buffers = [variable for variable in self.variables() if variable.storage in BUFFERS]
        touched = self.usage.of(function)[0]
        return set(map(self.slot, buffers)) - {self.slot(v) for v in buffers if v.id in touched}

    def _used_images(self, function: int) -> tuple[ImageBinding, ...]:
        if not (opaque := [v for v in self.variables() if v.storage == Storage.UNIFORM_CONSTANT]):
            return ()  # without walking the code
        touched, (atomic, pairs) = self.usage.of(function)[0], self.usage.of_images(function)
        used = {variable.id: variable for variable in opaque if variable.id in touched}

        def with_use(variable: Variable) -> ImageBinding:
            sampled = {i for read, samplers in pairs if variable.id in samplers for i in read & used.keys()}
            slots = tuple(sorted({self.slot(used[i]) for i in sampled}))
            return replace(self._image(variable), atomic=variable.id in atomic, samples=slots)

        return images.merged(map(with_use, used.values()))

    def _image(self, variable: Variable) -> ImageBinding:
        item, count = self.layout.elements(variable.type)
        sampler = ImageBinding((self._resource_name(variable),), *self.slot(variable), "sampler", count)
        return images.describe(self.binary, variable.id, item, sampler)

    def _resource_name(self, variable: Variable, otherwise: str = "") -> str:
        """Return a resource's name, or one made from its set and binding if `glslc -O` stripped it."""
        set_index, binding = self.slot(variable)
        by_slot = f"set{set_index}_binding{binding}" if set_index else f"binding{binding}"
        name = self.binary.name(variable.id)
        short = name.removeprefix(slang.ENTRY_PREFIX)
        if short != name and all(self.binary.name(other.id) != short for other in self.variables()):
            return short
        return name or otherwise or by_slot

    def _fields(self, variable: Variable, taken: set[str]) -> Iterator[Field]:
        for index, member in enumerate(as_field("", self.layout.of(variable.type)).members):
            name = member.name or f"push{index}"
            yield replace(member, name=f"{self.binary.name(variable.id)}.{name}" if name in taken else name)


def _merge(first: Buffer, second: Buffer) -> Buffer:
    """Combine two blocks on the same binding into one argument."""
    counts = [count for count in (first.count, second.count) if count is not None]
    return replace(
        first,
        names=tuple(dict.fromkeys(first.names + second.names)),
        written=first.written or second.written,
        types=tuple(dict.fromkeys(first.types + second.types)) if first.types and second.types else (),
        min_size=min(first.min_size, second.min_size),
        count=max(counts, default=None),
        stride=max(first.stride, second.stride),
        layouts=first.layouts + second.layouts,
    )
