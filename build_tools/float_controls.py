"""Asking the driver to keep NaN, infinity and the sign of zero. Without this, `NaN * 0` may be 0."""

from array import array
from collections.abc import Iterator

OP_EXTENSION, OP_ENTRY_POINT, OP_EXECUTION_MODE, OP_CAPABILITY = 10, 15, 16, 17
OP_TYPE_FLOAT, OP_FUNCTION = 22, 54
CAPABILITY, MODE = 4466, 4461  # SignedZeroInfNanPreserve
HEADER_WORDS = 5
SPIRV_1_4 = 0x10400  # where the extension became core
EXTENSION = b"SPV_KHR_float_controls\0\0"


def preserve_nan(spirv: bytes) -> bytes:
    """Add the SignedZeroInfNanPreserve mode to every entry point, for each float width that is used."""
    words = array("I", spirv)
    widths, entries, present = set(), [], set()
    after_capabilities = after_entries = HEADER_WORDS
    for opcode, operands, end in _declarations(words):
        if opcode == OP_CAPABILITY:
            after_capabilities = end
        elif opcode == OP_ENTRY_POINT:
            entries.append(operands[1])
            after_entries = end
        elif opcode == OP_EXECUTION_MODE and operands[1] == MODE:
            present.add((operands[0], operands[2]))
        elif opcode == OP_TYPE_FLOAT and len(operands) == 2:  # a third operand marks bfloat16 or float8
            widths.add(operands[1])
    missing = [
        (entry, width) for entry in entries for width in sorted(widths) if (entry, width) not in present
    ]
    for entry, width in reversed(missing):
        words[after_entries:after_entries] = _instruction(OP_EXECUTION_MODE, entry, MODE, width)
    if missing and not present:
        added = _instruction(OP_CAPABILITY, CAPABILITY)
        if words[1] < SPIRV_1_4:
            added += _instruction(OP_EXTENSION, *array("I", EXTENSION))
        words[after_capabilities:after_capabilities] = added
    return words.tobytes()


def _declarations(words: "array[int]") -> Iterator[tuple[int, "array[int]", int]]:
    """The opcode, operands and end of each instruction before the first function."""
    start = HEADER_WORDS
    while start < len(words) and (opcode := words[start] & 0xFFFF) != OP_FUNCTION:
        end = start + max(words[start] >> 16, 1)
        yield opcode, words[start + 1 : end], end
        start = end


def _instruction(opcode: int, *operands: int) -> "array[int]":
    return array("I", [(len(operands) + 1) << 16 | opcode, *operands])
