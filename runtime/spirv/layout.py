"""Sizes, offsets and scalar types of a module's types."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from vkiln.runtime.errors import UnsupportedError
from vkiln.runtime.spirv import slang
from vkiln.runtime.spirv.binary import Binary, Decoration, Op, Storage
from vkiln.runtime.spirv.constants import Constants, scalar_name
from vkiln.runtime.spirv.datatypes import DataType, Member, sequence
from vkiln.runtime.spirv.interface import Field

MAX_VALUE_BYTES = 1 << 16  # of the values passed by copy; devices offer a few hundred
_ARRAYS = (Op.TYPE_ARRAY, Op.TYPE_RUNTIME_ARRAY)

_MatrixLayout = tuple[int, bool]  # the stride, or 0 if none is declared, and whether it is row-major


def round_up(value: int, step: int) -> int:
    return -(-value // step) * step


def alignment(data: DataType) -> int:
    """Return a type's alignment in std430."""
    if data.kind == "matrix" and data.stride < data.item.stride:  # row-major: its rows are the vectors
        return alignment(sequence("vector", data.item.item, data.length or 1, data.stride))
    if data.kind == "vector":
        return data.item.size * (4 if data.length == 3 else data.length or 1)
    return max((alignment(member.type) for member in data.members), default=data.size or 1)


def as_field(name: str, data: DataType, offset: int = 0) -> Field:
    """Describe a value that is passed by copy, down to each scalar."""
    if max(data.size, data.data_size) > MAX_VALUE_BYTES:
        raise UnsupportedError(f"The values passed to the kernel take over {MAX_VALUE_BYTES} bytes.")
    parts = tuple(as_field(part.name, part.type, offset + part.offset) for part in data.parts() if data.size)
    return Field(
        name, offset, data.size, data.kind if data.length is None else "array", parts, data.points_to
    )


class Layout:
    """Measures and describes a module's types, by their ids."""

    def __init__(self, binary: Binary, constants: Constants) -> None:
        self._binary = binary
        self._constants = constants
        self._types: dict[tuple[int, _MatrixLayout], DataType] = {}

    def pointee(self, pointer_type: int) -> int:
        return self._binary.definition(pointer_type)[1][2]

    def elements(self, type_id: int) -> tuple[int, int | None]:
        """Return an array's element type and length (0 if unsized), or any other type and None."""
        opcode, operands = self._binary.definition(type_id)
        if opcode not in _ARRAYS:
            return type_id, None
        return operands[1], self._constants[operands[2]] if opcode == Op.TYPE_ARRAY else 0

    def of(self, type_id: int, matrix: _MatrixLayout = (0, False)) -> DataType:
        """Describe a type. Where no offsets are declared, as in shared memory, assume std430.

        A matrix's layout is declared on the struct member that holds it, and is passed down in `matrix`.
        """
        if (type_id, matrix) not in self._types:
            self._types[type_id, matrix] = self._describe(type_id, matrix)
        return self._types[type_id, matrix]

    def _describe(self, type_id: int, matrix: _MatrixLayout) -> DataType:
        opcode, operands = self._binary.definition(type_id)
        if opcode == Op.TYPE_STRUCT:
            return self._struct(type_id)
        if opcode == Op.TYPE_POINTER:
            return self._pointer(type_id, matrix)
        if opcode == Op.TYPE_VECTOR:
            scalar = self.of(operands[1])
            return sequence("vector", scalar, operands[2], scalar.size)
        if opcode == Op.TYPE_MATRIX:
            column, (stride, row_major) = self.of(operands[1]), matrix
            if row_major:
                column, stride = sequence("matrix", column.item, column.length or 1, stride), column.stride
            return sequence("matrix", column, operands[2], stride or alignment(column))
        element, length = self.elements(type_id)
        if length is None:
            size = 4 if opcode == Op.TYPE_BOOL else operands[1] // 8
            return DataType(scalar_name(self._binary, type_id), size)
        item, declared = (
            self.of(element, matrix),
            self._binary.decorations.get((type_id, Decoration.ARRAY_STRIDE)),
        )
        return sequence("array", item, length, declared or round_up(item.size, alignment(item)))

    def _pointer(self, type_id: int, matrix: _MatrixLayout) -> DataType:
        plain = self._types[type_id, matrix] = DataType("pointer", 8)  # the pointee may hold this pointer
        if self._binary.definition(type_id)[1][1] != Storage.PHYSICAL_STORAGE_BUFFER:
            return plain
        scalars = self.of(self.pointee(type_id)).scalars()
        return replace(plain, points_to=scalars.pop()) if len(scalars) == 1 else plain

    def _struct(self, struct: int) -> DataType:
        find, end, members = self._binary.member_decorations.get, 0, []
        for index, type_id in enumerate(self._binary.definition(struct)[1][1:]):
            row_major = find((struct, index, Decoration.ROW_MAJOR)) is not None
            member = self.of(type_id, (find((struct, index, Decoration.MATRIX_STRIDE), 0), row_major))
            offset = find((struct, index, Decoration.OFFSET))
            offset = round_up(end, alignment(member)) if offset is None else offset
            members.append(Member(self._binary.member_name(struct, index), offset, member))
            end = max(end, offset + member.size)
        if len(members) == 1 and self._binary.name(struct).startswith(slang.WRAPPERS):
            return members[0].type
        return DataType("struct", end, tuple(members))

    def conflicts(self) -> Iterator[str]:
        """Say what the constants have made invalid: an array's length follows them, but no offset does."""
        binary = self._binary
        lengths = {array[2] for array in binary.declarations(Op.TYPE_ARRAY)}
        specialised = sorted(length for length in lengths if binary.definition(length)[0] != Op.CONSTANT)
        for length in specialised:
            if (value := self._constants.integer(length)) is not None and value < 1:
                yield f"an array has the length {value}, from {binary.name(length) or 'its constants'}"
        for struct, *_ in binary.declarations(Op.TYPE_STRUCT) if specialised else ():
            if (struct, 0, Decoration.OFFSET) in binary.member_decorations:
                yield from _overlaps(self.of(struct))


def _overlaps(struct: DataType) -> Iterator[str]:
    fixed = "was fixed when the shader was compiled. Size the array by one constant with a larger default"
    members = [member._replace(name=member.name or f"member {i}") for i, member in enumerate(struct.members)]
    for first, second in pairwise(sorted(members, key=lambda member: member.offset)):
        if (end := first.offset + first.type.size) > second.offset:
            yield (
                f"{first.name} ends at byte {end} and overlaps {second.name}, which starts at "
                f"{second.offset}. That offset {fixed}"
            )
    for name, _, array in members:
        while array.kind == "array":
            if array.item.size > array.stride and array.length != 1:
                yield (
                    f"the items of {name} take {array.item.size} bytes and overlap, as they are "
                    f"{array.stride} apart. That stride {fixed}"
                )
            array = array.item
