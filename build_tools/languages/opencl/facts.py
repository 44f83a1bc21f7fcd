"""Turns the placeholders of ir/images.py into named specialisation constants, which `bind` sets."""

from array import array
from collections.abc import Sequence

from vkiln.build_tools.languages.opencl.ir.images import COPY_OBJECT, PLACEHOLDER
from vkiln.runtime.spirv.binary import HEADER_WORDS, Binary, Decoration, Op

FIRST_ID = 1000  # clspv numbers its own constants from 0
SPEC_CONSTANT = 50
ANNOTATIONS = (Op.DECORATE, Op.MEMBER_DECORATE)
BOUND = 3  # the word of the header that holds the first unused id


def as_constants(spirv: bytes, facts: Sequence[str]) -> bytes:
    if not facts:
        return spirv
    binary = Binary(spirv)
    header, first = binary.words[:HEADER_WORDS], binary.words[BOUND]
    header[BOUND] += len(facts)
    code = [[opcode, *operands] for opcode, operands in binary.code(HEADER_WORDS)]
    numbers = {
        operands[1]: number
        for opcode, *operands in code
        if opcode == Op.CONSTANT and 0 <= (number := operands[2] - PLACEHOLDER) < len(facts)
    }
    used = {}
    for instruction in code:
        if instruction[0] == COPY_OBJECT and instruction[3] in numbers:
            number = numbers[instruction[3]]
            used[number], instruction[3] = instruction[1], first + number

    def insert(before: Sequence[int], instruction: list[int]) -> None:
        code.insert(next(at for at, (opcode, *_) in enumerate(code) if opcode in before), instruction)

    for number in used:
        name = facts[number].encode()
        insert(ANNOTATIONS, [Op.NAME, first + number, *array("I", name + bytes(4 - len(name) % 4))])
    for number, type_id in used.items():
        insert(ANNOTATIONS, [Op.DECORATE, first + number, Decoration.SPEC_ID, FIRST_ID + number])
        insert([Op.FUNCTION], [SPEC_CONSTANT, type_id, first + number, 0])
    for opcode, *operands in code:
        header.extend([(1 + len(operands)) << 16 | opcode, *operands])
    return header.tobytes()
