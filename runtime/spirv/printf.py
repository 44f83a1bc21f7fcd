"""Rewrites GLSL's debugPrintfEXT to write to a buffer, as clspv's printf does, so that no layer is needed.

The buffer's first word counts the words that were printed, including any that did not fit. Records follow,
each a format's number and then its values.
"""

from array import array
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from vkiln.runtime.spirv.binary import HEADER_WORDS, Binary, Decoration, Op, Storage, text

LOG_NAME = "vkiln_log"
# 1 MiB, clspv's default. The buffer has two more words: the count, and an overflow word for lost writes.
LOG_WORDS = 2**18

DEBUG_PRINTF, _CLSPV = "NonSemantic.DebugPrintf", "NonSemantic.ClspvReflection"
_CLSPV_FORMAT = 38
_MEMORY_MODEL, _CONSTANT, _STORE, _ACCESS_CHAIN, _EXTRACT, _COPY = 14, 43, 62, 65, 81, 83
_U_CONVERT, _S_CONVERT, _F_CONVERT, _BITCAST, _ADD, _SELECT, _LESS, _ATOMIC_ADD = (
    113,
    114,
    115,
    124,
    128,
    169,
    176,
    234,
)
_VULKAN_MODEL, _DEVICE_SCOPE, _QUEUE_FAMILY_SCOPE = 3, 1, 5

Instruction = list[int]  # The opcode, then the operands.


@dataclass(frozen=True)
class Format:
    """A format and the size in bytes of each of its values. A %s value is the number of another Format."""

    text: str
    sizes: tuple[int, ...] = ()


def with_printf_buffer(spirv: bytes) -> tuple[bytes, Mapping[int, Format]]:
    """Return the module to run, and its formats by number. One that prints nothing comes back as it is."""
    binary = Binary(spirv)
    for instruction_set, *name in binary.declarations(Op.EXT_INST_IMPORT):
        if text(name) == DEBUG_PRINTF:
            return _Rewriter(binary, instruction_set).rewritten()
        if text(name).startswith(_CLSPV):
            return spirv, dict(_clspv_formats(binary, instruction_set))
    return spirv, {}


def _clspv_formats(binary: Binary, instruction_set: int) -> Iterator[tuple[int, Format]]:
    for opcode, operands in binary.code():
        if opcode == Op.EXT_INST and list(operands[2:4]) == [instruction_set, _CLSPV_FORMAT]:
            number, *sizes = (binary.definition(result)[1][2] for result in (operands[4], *operands[6:]))
            yield number, Format(binary.string(operands[5]), tuple(sizes))


def _words(string: str) -> list[int]:
    data = string.encode()
    return list(array("I", data + bytes(4 - len(data) % 4)))


def _instructions(words: Sequence[int]) -> Iterator[Instruction]:
    position = HEADER_WORDS
    while position < len(words):
        following = position + max(1, words[position] >> 16)
        yield [words[position] & 0xFFFF, *words[position + 1 : following]]
        position = following


class _Rewriter:
    """Adds the log buffer to a module, and replaces each debugPrintfEXT with stores to it."""

    def __init__(self, binary: Binary, instruction_set: int) -> None:
        self._binary, self._set, self._bound = binary, instruction_set, binary.words[3]
        self._old = list(_instructions(binary.words))
        plain = (Op.TYPE_BOOL, Op.TYPE_INT, Op.TYPE_FLOAT, Op.TYPE_VECTOR)
        self._types = {i[1]: (i[0], *i[2:]) for i in self._old if i[0] in plain}
        self._declared = {definition: result for result, definition in self._types.items()}
        self._type_of = {
            i[2]: i[1] for i in self._old if len(i) > 2 and i[1] in self._types and _gives_value(i[0])
        }
        self._declarations: list[Instruction] = []
        self._code: list[Instruction] = []
        self._formats: dict[int, Format] = {}

        self._uint = self._type(Op.TYPE_INT, 32, 0)
        self._array = self._type(Op.TYPE_RUNTIME_ARRAY, self._uint)
        self._block = self._type(Op.TYPE_STRUCT, self._array)
        pointer, self._log = self._type(Op.TYPE_POINTER, Storage.STORAGE_BUFFER, self._block), self._new_id()
        self._declarations.append([Op.VARIABLE, pointer, self._log, Storage.STORAGE_BUFFER])

    def rewritten(self) -> tuple[bytes, Mapping[int, Format]]:
        first_function = next(at for at, i in enumerate(self._old) if i[0] == Op.FUNCTION)
        for instruction in self._old[first_function:]:
            if instruction[0] == Op.EXT_INST and instruction[3] == self._set:
                self._print(*instruction[5:])
            else:
                self._code.append(instruction)
        words = array("I", [*self._binary.words[:3], self._bound, 0])
        for opcode, *operands in [
            *self._preamble(self._old[:first_function]),
            *self._declarations,
            *self._code,
        ]:
            words.extend([len(operands) + 1 << 16 | opcode, *operands])
        return words.tobytes(), self._formats

    def _preamble(self, old: list[Instruction]) -> Iterator[Instruction]:
        """Yield the original declarations, with the log's extension, name and decorations inserted."""
        sets = [
            value
            for (_, kind), value in self._binary.decorations.items()
            if kind == Decoration.DESCRIPTOR_SET
        ]
        extension = [Op.EXTENSION, *_words("SPV_KHR_storage_buffer_storage_class")]
        first_import = next(i for i in old if i[0] == Op.EXT_INST_IMPORT)
        after_names = next(i for i in old if i[0] > Op.CAPABILITY and i[0] != Op.EXECUTION_MODE_ID)
        first_type = next(i for i in old if Op.CAPABILITY < i[0] < _CONSTANT)
        for instruction in old:
            if instruction is first_import and self._binary.version < (1, 3):
                yield extension
            if instruction is after_names:
                yield [Op.NAME, self._log, *_words(LOG_NAME)]
            if instruction is first_type:
                yield [Op.DECORATE, self._array, Decoration.ARRAY_STRIDE, 4]
                yield [Op.DECORATE, self._block, Decoration.BLOCK]
                yield [Op.MEMBER_DECORATE, self._block, 0, Decoration.OFFSET, 0]
                yield [Op.DECORATE, self._log, Decoration.DESCRIPTOR_SET, max(sets, default=-1) + 1]
                yield [Op.DECORATE, self._log, Decoration.BINDING, 0]
            if instruction[0] == Op.ENTRY_POINT and self._binary.version >= (1, 4):
                yield [*instruction, self._log]
            elif instruction[:2] != [Op.EXT_INST_IMPORT, self._set]:
                yield instruction

    def _print(self, string: int, *values: int) -> None:
        """Emit the code that appends one record to the log.

        Words that do not fit are stored to the overflow word. That needs no branch, so the function's control
        flow stays as it is.
        """
        parts = [self._value_words(value) for value in values]
        number = self._format(string, tuple(4 * len(part) for part in parts))
        record = [number, *(word for part in parts for word in part)]
        ((_, model),) = self._binary.declarations(_MEMORY_MODEL)
        scope = self._constant(_QUEUE_FAMILY_SCOPE if model == _VULKAN_MODEL else _DEVICE_SCOPE)
        zero, spare = self._constant(0), self._constant(LOG_WORDS + 1)
        start = self._emit(_ATOMIC_ADD, self._uint, self._at(zero), scope, zero, self._constant(len(record)))
        for offset, word in enumerate(record, 1):
            index = self._emit(_ADD, self._uint, start, self._constant(offset))
            fits = self._emit(_LESS, self._type(Op.TYPE_BOOL), index, spare)
            self._code.append([_STORE, self._at(self._emit(_SELECT, self._uint, fits, index, spare)), word])

    def _value_words(self, value: int) -> list[int]:
        if value not in self._type_of:
            return [self._format(value, ())]
        return self._split(value, *self._types[self._type_of[value]])

    def _split(self, value: int, kind: int, *details: int) -> list[int]:
        """Emit the code that splits a value into 32-bit words, and return their ids. Narrow types widen."""
        if kind == Op.TYPE_VECTOR:
            lanes = [self._emit(_EXTRACT, details[0], value, lane) for lane in range(details[1])]
            return [word for lane in lanes for word in self._split(lane, *self._types[details[0]])]
        if kind == Op.TYPE_BOOL:
            return [self._emit(_SELECT, self._uint, value, self._constant(1), self._constant(0))]
        if details[0] == 64:
            pair = (Op.TYPE_VECTOR, self._uint, 2)
            return self._split(self._emit(_BITCAST, self._type(*pair), value), *pair)
        if kind == Op.TYPE_FLOAT:
            wide = value if details[0] == 32 else self._emit(_F_CONVERT, self._type(kind, 32), value)
            return [self._emit(_BITCAST, self._uint, wide)]
        unsigned, signed = (_COPY, _BITCAST) if details[0] == 32 else (_U_CONVERT, _S_CONVERT)
        return [self._emit(signed if details[1] else unsigned, self._uint, value)]

    def _format(self, string: int, sizes: tuple[int, ...]) -> int:
        self._formats[len(self._formats)] = Format(self._binary.string(string), sizes)
        return self._constant(len(self._formats) - 1)

    def _at(self, index: int) -> int:
        """Emit a pointer to one word of the log."""
        pointer = self._type(Op.TYPE_POINTER, Storage.STORAGE_BUFFER, self._uint)
        return self._emit(_ACCESS_CHAIN, pointer, self._log, self._constant(0), index)

    def _emit(self, opcode: int, result_type: int, *operands: int) -> int:
        self._code.append([opcode, result_type, result := self._new_id(), *operands])
        return result

    def _type(self, *definition: int) -> int:
        if definition not in self._declared:
            result = self._declared[definition] = self._new_id()
            self._types[result] = definition
            self._declarations.append([definition[0], result, *definition[1:]])
        return self._declared[definition]

    def _constant(self, value: int) -> int:
        self._declarations.append([_CONSTANT, self._uint, result := self._new_id(), value])
        return result

    def _new_id(self) -> int:
        self._bound += 1
        return self._bound - 1


def _gives_value(opcode: int) -> bool:
    """For an instruction whose first operand is a type, return whether its second is a result id."""
    return (opcode > 40 and opcode not in (Op.DECORATE, Op.MEMBER_DECORATE)) or opcode in (1, Op.EXT_INST)
