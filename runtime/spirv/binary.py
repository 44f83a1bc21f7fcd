"""An index of a module's declarations. Function bodies are walked only on request."""

from array import array
from collections.abc import Iterator, Sequence
from typing import Final

from vkiln.runtime.errors import Error

MAGIC = b"\x03\x02\x23\x07"
HEADER_WORDS = 5
SOURCE_LANGUAGES = {"hlsl": 5, "slang": 11}  # as OpSource numbers them


class InvalidShaderError(Error, ValueError):
    """The bytes are not a whole SPIR-V module."""


class Op:
    """SPIR-V opcodes."""

    SOURCE: Final = 3
    SOURCE_EXTENSION: Final = 4
    NAME: Final = 5
    MEMBER_NAME: Final = 6
    STRING: Final = 7
    EXTENSION: Final = 10
    EXT_INST_IMPORT: Final = 11
    EXT_INST: Final = 12
    ENTRY_POINT: Final = 15
    EXECUTION_MODE: Final = 16
    CAPABILITY: Final = 17
    TYPE_BOOL: Final = 20
    TYPE_INT: Final = 21
    TYPE_FLOAT: Final = 22
    TYPE_VECTOR: Final = 23
    TYPE_MATRIX: Final = 24
    TYPE_IMAGE: Final = 25
    TYPE_SAMPLER: Final = 26
    TYPE_SAMPLED_IMAGE: Final = 27
    TYPE_ARRAY: Final = 28
    TYPE_RUNTIME_ARRAY: Final = 29
    TYPE_STRUCT: Final = 30
    TYPE_POINTER: Final = 32
    CONSTANT: Final = 43
    FUNCTION: Final = 54
    FUNCTION_PARAMETER: Final = 55
    FUNCTION_END: Final = 56
    FUNCTION_CALL: Final = 57
    VARIABLE: Final = 59
    DECORATE: Final = 71
    MEMBER_DECORATE: Final = 72
    EXECUTION_MODE_ID: Final = 331
    TYPE_COOPERATIVE_MATRIX: Final = 4456
    TYPE_ACCELERATION_STRUCTURE: Final = 5341
    TYPE_MATRIX_NV: Final = 5358


class Decoration:
    """SPIR-V decorations."""

    SPEC_ID: Final = 1
    BLOCK: Final = 2
    BUFFER_BLOCK: Final = 3
    ROW_MAJOR: Final = 4
    ARRAY_STRIDE: Final = 6
    MATRIX_STRIDE: Final = 7
    BUILT_IN: Final = 11
    NON_WRITABLE: Final = 24
    NON_READABLE: Final = 25
    BINDING: Final = 33
    DESCRIPTOR_SET: Final = 34
    OFFSET: Final = 35


class Storage:
    """SPIR-V storage classes."""

    UNIFORM_CONSTANT: Final = 0
    UNIFORM: Final = 2
    WORKGROUP: Final = 4
    PUSH_CONSTANT: Final = 9
    IMAGE: Final = 11
    STORAGE_BUFFER: Final = 12
    PHYSICAL_STORAGE_BUFFER: Final = 5349


# By opcode, the word that holds the result id: 1 for strings and types, and 2 for OpUndef and constants.
_ID_WORD = dict.fromkeys([Op.STRING, *range(19, 39), Op.TYPE_ACCELERATION_STRUCTURE], 1)
_ID_WORD |= dict.fromkeys([1, *range(41, 53), 4461, 4462], 2)


def text(words: Sequence[int]) -> str:
    """Decode a literal string."""
    return array("I", words).tobytes().partition(b"\0")[0].decode(errors="replace")


class Binary:
    """A module's words, with its declarations indexed by id and by opcode."""

    def __init__(self, spirv: bytes) -> None:
        if spirv[:4] != MAGIC:
            raise InvalidShaderError("This is not SPIR-V: it does not start with SPIR-V's magic number.")
        if len(spirv) % 4 or len(spirv) <= 4 * HEADER_WORDS:
            raise truncated()
        self.words = array("I", spirv)
        self.version = (spirv[6], spirv[5])
        self.decorations: dict[tuple[int, int], int] = {}  # (id, decoration) -> first operand
        self.member_decorations: dict[tuple[int, int, int], int] = {}
        self._definitions: dict[int, int] = {}  # these four hold positions in `words`
        self._names: dict[int, list[int]] = {}
        self._member_names: dict[tuple[int, int], int] = {}
        self._by_opcode: dict[int, list[int]] = {}
        self._code_start = self._index_declarations()

    def _index_declarations(self) -> int:
        words, position, end = self.words, HEADER_WORDS, len(self.words)
        while position < end:
            length, opcode = words[position] >> 16, words[position] & 0xFFFF
            if not length or position + length > end:
                break
            if opcode in _ID_WORD:
                self._definitions[words[position + _ID_WORD[opcode]]] = position
            if opcode == Op.NAME:
                self._names.setdefault(words[position + 1], []).append(position)
            elif opcode == Op.DECORATE:
                value = words[position + 3] if length > 3 else 0
                self.decorations[words[position + 1], words[position + 2]] = value
            elif opcode == Op.MEMBER_DECORATE:
                value = words[position + 4] if length > 4 else 0
                self.member_decorations[words[position + 1], words[position + 2], words[position + 3]] = value
            elif opcode == Op.MEMBER_NAME:
                self._member_names[words[position + 1], words[position + 2]] = position
            elif opcode == Op.FUNCTION:
                return position
            else:
                self._by_opcode.setdefault(opcode, []).append(position)
            position += length
        raise truncated()

    def _operands(self, position: int) -> Sequence[int]:
        return self.words[position + 1 : position + (self.words[position] >> 16)]

    def declarations(self, opcode: int) -> list[Sequence[int]]:
        """Return the operands of each such declaration. Not for names or decorations."""
        return [self._operands(position) for position in self._by_opcode.get(opcode, [])]

    def definition(self, result: int) -> tuple[int, Sequence[int]]:
        """Return the opcode and operands that define a type, constant or string."""
        position = self._definitions[result]
        return self.words[position] & 0xFFFF, self._operands(position)

    def string(self, result: int) -> str:
        return text(self.definition(result)[1][1:])

    def has_string_after(self, result: int) -> bool:
        """Return whether any OpString has a higher id than `result`."""
        return any(self.definition(later)[0] == Op.STRING for later in self._definitions if later > result)

    def names(self, result: int) -> list[str]:
        """Return an id's names. glslang gives a constant its own first, then those of its copies."""
        return [text(self._operands(position)[1:]) for position in self._names.get(result, ())]

    def name(self, result: int) -> str:
        return next(iter(self.names(result)), "")

    def member_name(self, struct: int, member: int) -> str:
        position = self._member_names.get((struct, member))
        return text(self._operands(position)[2:]) if position else ""

    def code(self, start: int | None = None) -> Iterator[tuple[int, Sequence[int]]]:
        """Yield the opcode and operands of each instruction, by default from the first function on."""
        words, position, end = self.words, start or self._code_start, len(self.words)
        while position < end:
            following = position + (words[position] >> 16)
            if not position < following <= end:
                raise truncated()
            yield words[position] & 0xFFFF, words[position + 1 : following]
            position = following


def strip_non_semantic(spirv: bytes) -> bytes:
    """Drop the non-semantic instructions, which need VK_KHR_shader_non_semantic_info on Vulkan 1.2."""
    binary = Binary(spirv)
    sets = {i[0] for i in binary.declarations(Op.EXT_INST_IMPORT) if text(i[1:]).startswith("NonSemantic.")}
    kept = binary.words[:HEADER_WORDS]
    for opcode, operands in binary.code(HEADER_WORDS):
        if not (
            (opcode == Op.EXTENSION and text(operands) == "SPV_KHR_non_semantic_info")
            or (opcode == Op.EXT_INST_IMPORT and operands[0] in sets)
            or (opcode == Op.EXT_INST and operands[2] in sets)
        ):
            kept.extend([(1 + len(operands)) << 16 | opcode, *operands])
    return kept.tobytes()


def truncated() -> InvalidShaderError:
    return InvalidShaderError("The SPIR-V is truncated or damaged. Build or copy it again.")
