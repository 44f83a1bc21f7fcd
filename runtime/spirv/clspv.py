"""Reads an OpenCL C kernel from the NonSemantic.ClspvReflection instructions that end clspv's modules."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from vkiln.runtime.spirv.binary import Binary, Op, Storage, text, truncated
from vkiln.runtime.spirv.datatypes import DataType, sequence
from vkiln.runtime.spirv.interface import Buffer, Constant, EntryPoint, Field, ImageBinding
from vkiln.runtime.spirv.layout import as_field
from vkiln.runtime.spirv.parameters import built_in_type, read_parameters
from vkiln.runtime.spirv.printf import LOG_NAME
from vkiln.runtime.spirv.reader import BUFFERS, Reader, Variable

# Instruction numbers of NonSemantic.ClspvReflection.
_KERNEL, _ARGUMENT_INFO, _PUSHED_VALUE, _LOCAL, _REQUIRED_SIZE = 1, 2, 7, 11, 24
_LAUNCH_CONSTANTS = {14: "work_dim", 25: "max_sub_group_size"}
_BUFFERS, _BUFFERED_VALUES, _CONSTANT_DATA = (3, 4), (5, 6), (21, 22)
_VALUES = (*_BUFFERED_VALUES, _PUSHED_VALUE)
_PRINTF_BUFFER = 39
_LAUNCH_FIELDS = {
    15: "global_offset",
    16: "local_size",
    17: "global_size",
    18: "region_offset",
    19: "groups",
    20: "region_group_offset",
}
_IMAGES, _LITERAL_SAMPLER = (8, 9, 10, 34, 35), 23  # samplers and texel buffers count as images
_WRITE_ONLY = 0x11A1  # CL_KERNEL_ARG_ACCESS_WRITE_ONLY
_UNSUPPORTED_ARGUMENTS = {26: "physical pointer", 27: "physical pointer"}
_UNSUPPORTED = dict.fromkeys([30, 31, 32, 33, 41], "push constants about images, which `vkiln build` avoids")
_UNSUPPORTED |= {28: "program-scope variables", 40: "physical pointers"}
_UNSUPPORTED |= {36: "physical pointers", 37: "program-scope variables"}
_ARGUMENTS = {*_BUFFERS, *_VALUES, *_IMAGES, _LOCAL, *_UNSUPPORTED_ARGUMENTS}
MISPLACED = "a uniform buffer in which clspv has misplaced"
_UINT3 = sequence("vector", DataType("u32", 4), 3, 4)


class _Argument(NamedTuple):
    kind: int
    ordinal: int
    name: str
    type_name: str  # as the source spells it; only there with -cl-kernel-arg-info
    numbers: list[int]  # a set and binding, an offset and size, both, or a constant's id
    is_write_only: bool


def reflection_set(reader: Reader) -> int | None:
    """Return the id of clspv's instruction set, if the module imports it."""
    imports = reader.binary.declarations(Op.EXT_INST_IMPORT)
    return next((i[0] for i in imports if text(i[1:]).startswith("NonSemantic.ClspvReflection")), None)


def parameters_of_named_types(spirv: bytes) -> list[tuple[str, int, str]]:
    """List the kernel, ordinal and name of each value or buffer whose type is a struct or a typedef."""
    reader = Reader(Binary(spirv), {})
    entries = reader.binary.declarations(Op.ENTRY_POINT) if reflection_set(reader) is not None else []
    return [
        (text(name), argument.ordinal, argument.name)
        for _, function, *name in entries
        for argument in KernelReader(reader, function, text(name)).of_kind(*_BUFFERS, *_VALUES)
        if argument.type_name and not built_in_type(argument.type_name)
    ]


class KernelReader:
    """Reads one kernel. Each reflection instruction is kept as a record: its number and its operands."""

    def __init__(self, reader: Reader, function: int, name: str) -> None:
        self._reader, self._function, self._name = reader, function, name
        self._declared = read_parameters(reader.binary)
        instruction_set = reflection_set(reader)
        self._records = {
            record[1]: (record[3], record[4:])
            for record in reader.usage.trailer
            if record[2] == instruction_set
        }
        # A module truncated between two records is still well formed. The sign of it is a leftover: argument
        # info or a string that a missing record would have referred to.
        if self._records[last := max(self._records)][0] == _ARGUMENT_INFO or reader.binary.has_string_after(
            last
        ):
            raise truncated()
        kernels = {rest[0]: result for result, (kind, rest) in self._records.items() if kind == _KERNEL}
        self._kernel = kernels[function]
        touched, self._written = reader.usage.of(function)
        self._variables = reader.variables(touched)
        self._arguments = list(self._read_arguments())

    def entry_point(self) -> EntryPoint:
        entry = self._reader.describe(self._function, self._name, self._variables)
        unsupported = [_UNSUPPORTED[kind] for kind, _ in self._records.values() if kind in _UNSUPPORTED]
        unsupported += [
            f"the {_UNSUPPORTED_ARGUMENTS[argument.kind]} {argument.name!r}"
            for argument in self.of_kind(*_UNSUPPORTED_ARGUMENTS)
        ]
        unsupported += self._misplaced_values()
        buffers = () if unsupported else tuple(map(self.identify, entry.buffers))
        images = tuple(map(self._identify_image, entry.images))
        pushed = [variable for variable in self._variables if variable.storage == Storage.PUSH_CONSTANT]
        fields = [self._field(argument, pushed) for argument in self.of_kind(_PUSHED_VALUE)]
        if pushed and not (fields or self._launch_fields() or unsupported):
            raise truncated()
        local_arguments = {argument.numbers[0]: argument.name for argument in self.of_kind(_LOCAL)}
        renamed = local_arguments | {
            self._numbers(rest)[0]: word
            for kind, word in _LAUNCH_CONSTANTS.items()
            for rest in self._all(kind)
        }
        required = [self._numbers(rest[1:]) for rest in self._all(_REQUIRED_SIZE) if rest[0] == self._kernel]
        live = {name for b in buffers for name in (*b.names, *(field.name for field in b.fields))}
        live |= {name for image in images for name in image.names}
        in_buffers = self.of_kind(*_BUFFERS, *_BUFFERED_VALUES, *_IMAGES)
        # The number of parameters in the source. Early revisions of the instruction set leave it out.
        declared = self._numbers(self._records[self._kernel][1][2:3])
        return replace(
            entry,
            local_size=(required[0][0], required[0][1], required[0][2]) if required else entry.local_size,
            buffers=buffers,
            push_constants=tuple(fields),
            images=images,
            constants=tuple(self._own(replace(c, name=renamed.get(c.id, c.name)) for c in entry.constants)),
            subgroup_size=self._required_subgroup_size(),
            unsupported=tuple(unsupported) or entry.unsupported,
            free_local_size=not required and None not in entry.local_size_ids,
            local_arguments=tuple(local_arguments.values()),
            launch_fields=self._launch_fields(),
            unused=tuple(argument.name for argument in in_buffers if argument.name not in live),
            dropped=declared[0] - len(self._arguments) if declared else 0,
        )

    def _all(self, *kinds: int) -> list[Sequence[int]]:
        """Return the operands of every record of these kinds."""
        return [rest for kind, rest in self._records.values() if kind in kinds]

    def of_kind(self, *kinds: int) -> list[_Argument]:
        return [argument for argument in self._arguments if argument.kind in kinds]

    def _numbers(self, results: Sequence[int]) -> list[int]:
        """Return the values of the constants with these ids."""
        return [self._reader.constants[result] for result in results]

    def _read_arguments(self) -> Iterator[_Argument]:
        for kind, rest in self._records.values():
            if kind in _ARGUMENTS and rest[0] == self._kernel:
                _, info = self._records[rest[-1]]
                name, type_name, *_ = *map(self._reader.binary.string, info[:2]), ""
                ordinal, *numbers = self._numbers(rest[1:-1])
                is_write_only = self._numbers(info[3:4]) == [_WRITE_ONLY]
                yield _Argument(kind, ordinal, name, type_name, numbers, is_write_only)

    def _own(self, constants: Iterable[Constant]) -> Iterator[Constant]:
        """A fact about an image is named "kernel.ordinal.fact". Keep this kernel's, as "parameter.fact"."""
        names = {str(argument.ordinal): argument.name for argument in self._arguments}
        for constant in constants:
            if not (fact := re.fullmatch(r"(.+)\.(\d+)\.(\w+)", constant.name)):
                yield constant
            elif fact[1] == self._name:
                yield replace(constant, name=f"{names[fact[2]]}.{fact[3]}")

    def _required_subgroup_size(self) -> int | None:
        attributes = "".join(map(self._reader.binary.string, self._records[self._kernel][1][4:5]))
        required = re.search(r"\bintel_reqd_sub_group_size\((\d+)\)", attributes)
        return int(required[1]) if required else None

    def _identify_image(self, image: ImageBinding) -> ImageBinding:
        """Identify a binding as an image or sampler argument, or as a sampler that the source declares."""
        slot = [image.set, image.binding]
        for argument in self.of_kind(*_IMAGES):
            if argument.numbers == slot:
                return replace(image, names=(argument.name,), read=image.read and not argument.is_write_only)
        for *place, bits in map(self._numbers, self._all(_LITERAL_SAMPLER)):
            if place == slot:
                return replace(image, names=(), literal=bits)
        raise truncated()

    def _launch_fields(self) -> tuple[Field, ...]:
        return tuple(
            as_field(_LAUNCH_FIELDS[kind], _UINT3, self._numbers(rest)[0])
            for kind, rest in self._records.values()
            if kind in _LAUNCH_FIELDS
        )

    def identify(self, buffer: Buffer) -> Buffer:
        """Identify a binding as a pointer argument, the printf buffer, constant data or scalar arguments."""
        slot = [buffer.set, buffer.binding]
        variables = [
            v for v in self._variables if v.storage in BUFFERS and list(self._reader.slot(v)) == slot
        ]
        for argument in self.of_kind(*_BUFFERS):
            if argument.numbers == slot:
                written = any(variable.id in self._written for variable in variables)
                return self._typed(
                    replace(buffer, names=(argument.name,), written=written, min_size=0), argument
                )
        for *place, size in map(self._numbers, self._all(_PRINTF_BUFFER)):
            if place == slot:
                return replace(buffer, names=(LOG_NAME,), written=True, min_size=size)
        implicit = replace(buffer, names=(), written=False)
        for rest in self._all(*_CONSTANT_DATA):
            if self._numbers(rest[:2]) == slot:
                return replace(implicit, data=self._reader.binary.string(rest[2]))
        values = [argument for argument in self.of_kind(*_BUFFERED_VALUES) if argument.numbers[:2] == slot]
        if not values:
            raise truncated()
        return replace(implicit, fields=tuple(self._field(argument, variables) for argument in values))

    def _source_type(self, argument: _Argument) -> DataType | None:
        return built_in_type(argument.type_name) or self._declared.get((self._name, argument.name))

    def _typed(self, buffer: Buffer, argument: _Argument) -> Buffer:
        """Say what a pointer takes. clspv gives its buffer whatever type suits the code."""
        if declared := self._source_type(argument):
            scalars = (declared if built_in_type(argument.type_name) else declared.without_signs()).scalars()
            is_plain = len(scalars) == 1 and not any(
                s.startswith(("raw", "bool", "pointer")) for s in scalars
            )
            return replace(buffer, types=tuple(scalars) if is_plain else (), layouts=(declared,))
        blocks = [block.without_signs() for block in buffer.layouts]
        types = tuple(sorted(set().union(*map(DataType.scalars, blocks)))) if buffer.types else ()
        # An array of structs can only be the source's own. Any other type may be a view of it.
        of_structs = all(
            block.item.length is not None and block.item.item.kind == "struct" for block in blocks
        )
        return replace(buffer, types=types, layouts=tuple(blocks) if of_structs else ())

    def _misplaced_values(self) -> Iterator[str]:
        """clspv reports a wrong offset for a value that follows padding in a uniform buffer."""
        values = sorted(self.of_kind(*_BUFFERED_VALUES), key=lambda argument: argument.ordinal)
        for first, second in pairwise(values):
            if first.numbers[:2] == second.numbers[:2] and second.numbers[2] < sum(first.numbers[2:]):
                yield f"{MISPLACED} {second.name!r}"

    def _field(self, argument: _Argument, holders: list[Variable]) -> Field:
        """Describe an argument passed by value. `holders` are the variables that may contain it."""
        offset, size = argument.numbers[-2:]
        if declared := self._source_type(argument):
            return as_field(argument.name, declared, offset)
        pushed = argument.kind == _PUSHED_VALUE
        if holders and not (pushed and self._is_packed_in_words(holders[0])):
            outer = self._reader.layout.of(holders[0].type).members[0]
            # The parameter is one member of a struct into which clspv gathered several, or the whole value.
            places = [
                *(outer.type.members if outer.type.kind == "struct" else ()),
                *([] if pushed else [outer]),
            ]
            if fits := [data for _, at, data in places if at == offset and size // 2 < data.size <= size]:
                # The innermost: the struct that gathers a lone parameter is as large as the parameter.
                return as_field(argument.name, max(fits, key=lambda data: data.size).without_signs(), offset)
        return Field(argument.name, offset, size, f"raw{8 * size}")

    def _is_packed_in_words(self, pushed: Variable) -> bool:
        """Whether clspv declared the push constants as plain words, so that the parameters' types are lost.

        It then reads them word by word. Otherwise it loads their whole struct, through a pointer to it.
        """
        binary = self._reader.binary
        gathered = binary.definition(pushed.type)[1][1]
        pointers = [tuple(pointer[1:]) for pointer in binary.declarations(Op.TYPE_POINTER)]
        return bool(self._launch_fields()) or (Storage.PUSH_CONSTANT, gathered) not in pointers
