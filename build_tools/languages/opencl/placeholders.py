"""Turns the placeholders of ir/constants.py into named specialisation constants, and into hints to unroll."""

from array import array
from collections.abc import Sequence

from vkiln.build_tools.languages.opencl.ir.constants import COPY_OBJECT, FIRST_CONSTANT, UNROLL
from vkiln.runtime.spirv.binary import HEADER_WORDS, Binary, Decoration, Op

FIRST_ID = 1000  # clspv numbers its own constants from 0
SPEC_CONSTANT, LOOP_MERGE, LABEL = 50, 246, 248
UNROLL_CONTROL = 1
ANNOTATIONS = (Op.DECORATE, Op.MEMBER_DECORATE)
BOUND = 3  # the word of the header that holds the first unused id

Code = list[list[int]]  # each instruction's opcode and operands


def resolve(spirv: bytes, names: Sequence[str]) -> bytes:
    """`names` has the name of each constant, by its number."""
    binary = Binary(spirv)
    header, first = binary.words[:HEADER_WORDS], binary.words[BOUND]
    header[BOUND] += len(names)
    code = [[opcode, *operands] for opcode, operands in binary.code(HEADER_WORDS)]
    values = {operands[1]: operands[2] for operands in binary.declarations(Op.CONSTANT)}
    _hint_loops(code, values)
    _declare_constants(code, values, names, first)
    for opcode, *operands in code:
        header.extend([(1 + len(operands)) << 16 | opcode, *operands])
    return header.tobytes()


def _hint_loops(code: Code, values: dict[int, int]) -> None:
    """Hint the innermost loop around each marker. One in a loop's header comes before its OpLoopMerge."""
    loops: Code = []  # the OpLoopMerge of each open loop, which names the label that follows the loop
    is_marked = False
    for instruction in code:
        opcode = instruction[0]
        if opcode == LOOP_MERGE:
            loops.append(instruction)
        elif opcode == COPY_OBJECT and values.get(instruction[3]) == UNROLL:
            is_marked = True
        if is_marked and opcode in (LABEL, LOOP_MERGE):  # the marker's block has ended
            is_marked = False
            if loops:
                loops[-1][3:] = [UNROLL_CONTROL]
        if opcode == LABEL and loops and loops[-1][1] == instruction[1]:
            loops.pop()


def _declare_constants(code: Code, values: dict[int, int], names: Sequence[str], first: int) -> None:
    """The constants take the result ids from `first` on."""
    used = {}
    for instruction in code:
        if instruction[0] == COPY_OBJECT:
            number = values.get(instruction[3], 0) - FIRST_CONSTANT
            if 0 <= number < len(names):
                used[number], instruction[3] = instruction[1], first + number

    def insert(before: Sequence[int], instruction: list[int]) -> None:
        code.insert(next(at for at, (opcode, *_) in enumerate(code) if opcode in before), instruction)

    for number in used:
        name = names[number].encode()
        insert(ANNOTATIONS, [Op.NAME, first + number, *array("I", name + bytes(4 - len(name) % 4))])
    for number, type_id in used.items():
        insert(ANNOTATIONS, [Op.DECORATE, first + number, Decoration.SPEC_ID, FIRST_ID + number])
        insert([Op.FUNCTION], [SPEC_CONSTANT, type_id, first + number, 0])
