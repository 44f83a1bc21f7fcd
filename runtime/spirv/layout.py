"""Sizes, offsets and scalar types of a module's types."""

from vkiln.runtime.errors import UnsupportedError
from vkiln.runtime.spirv.binary import Binary, Decoration, Op
from vkiln.runtime.spirv.constants import Constants, scalar_name
from vkiln.runtime.spirv.interface import Field

MAX_VALUE_BYTES = 1 << 16  # of the values passed by copy; devices offer a few hundred
_SEQUENCES = (Op.TYPE_VECTOR, Op.TYPE_MATRIX, Op.TYPE_ARRAY, Op.TYPE_RUNTIME_ARRAY)

Member = tuple[int, int]  # a struct's id and a member's index


def round_up(value: int, step: int) -> int:
    return -(-value // step) * step


class Layout:
    """Measures and describes a module's types, by their ids."""

    def __init__(self, binary: Binary, constants: Constants) -> None:
        self._binary = binary
        self._constants = constants

    def pointee(self, pointer_type: int) -> int:
        return self._binary.definition(pointer_type)[1][2]

    def members(self, struct: int) -> list[int]:
        return list(self._binary.definition(struct)[1][1:])

    def elements(self, type_id: int) -> tuple[int, int | None]:
        """Return a sequence's element type and length (0 if unsized), or any other type and None."""
        opcode, operands = self._binary.definition(type_id)
        if opcode not in _SEQUENCES:
            return type_id, None
        if opcode == Op.TYPE_RUNTIME_ARRAY:
            return operands[1], 0
        return operands[1], self._constants[operands[2]] if opcode == Op.TYPE_ARRAY else operands[2]

    def scalars(self, type_id: int) -> set[str]:
        """Return the names of the scalar types that a type is made of."""
        opcode, operands = self._binary.definition(type_id)
        if opcode == Op.TYPE_STRUCT:
            return {name for member in set(operands[1:]) for name in self.scalars(member)}
        return self.scalars(operands[1]) if opcode in _SEQUENCES else {scalar_name(self._binary, type_id)}

    def size(self, type_id: int) -> int:
        """Return the bytes that a type spans, leaving out an unsized array."""
        return self._measure(type_id)[0]

    def _measure(self, type_id: int) -> tuple[int, int]:
        """Return size and alignment. Where no offsets are declared, as in shared memory, assume std430."""
        opcode, operands = self._binary.definition(type_id)
        if opcode == Op.TYPE_STRUCT:
            end, widest = 0, 1
            for index, member in enumerate(operands[1:]):
                size, alignment = self._measure(member)
                declared = self._binary.member_decorations.get((type_id, index, Decoration.OFFSET))
                offset = round_up(end, alignment) if declared is None else declared
                end, widest = max(end, offset + size), max(widest, alignment)
            return end, widest
        element, length = self.elements(type_id)
        if length is None:
            size = {Op.TYPE_BOOL: 4, Op.TYPE_POINTER: 8}.get(opcode) or operands[1] // 8
            return size, size
        size, alignment = self._measure(element)
        if opcode == Op.TYPE_VECTOR:
            return size * length, size * (4 if length == 3 else length)
        stride = self._binary.decorations.get((type_id, Decoration.ARRAY_STRIDE), round_up(size, alignment))
        return (stride * (length - 1) + size if length else 0), alignment

    def field(
        self, name: str, type_id: int, offset: int = 0, member: Member = (0, 0), step: int = 0
    ) -> Field:
        """Describe a value down to its scalars.

        `member` is the enclosing struct member, which carries a matrix's layout. `step` is the distance in
        bytes between the items of a row-major matrix's column.
        """
        binary = self._binary
        opcode, _ = binary.definition(type_id)
        element, length = self.elements(type_id)
        if self.size(type_id) > MAX_VALUE_BYTES:
            raise UnsupportedError(f"The values passed to the kernel take over {MAX_VALUE_BYTES} bytes.")
        if opcode == Op.TYPE_STRUCT:
            kind = "struct"
            parts = [
                self.field(
                    binary.member_name(type_id, index),
                    part,
                    offset + binary.member_decorations[type_id, index, Decoration.OFFSET],
                    (type_id, index),
                )
                for index, part in enumerate(self.members(type_id))
            ]
        elif length is not None:
            kind = "array"
            stride = binary.decorations.get((type_id, Decoration.ARRAY_STRIDE)) or step or self.size(element)
            if opcode == Op.TYPE_MATRIX:
                stride = binary.member_decorations[*member, Decoration.MATRIX_STRIDE]
                if (*member, Decoration.ROW_MAJOR) in binary.member_decorations:
                    stride, step = self.size(self.elements(element)[0]), stride
            parts = [self.field("", element, offset + i * stride, member, step) for i in range(length)]
        else:
            return Field(name, offset, self.size(type_id), scalar_name(binary, type_id))
        end = max((part.offset + part.size for part in parts), default=offset)
        return Field(name, offset, end - offset, kind, tuple(parts))
