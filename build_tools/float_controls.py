"""Asking the driver to keep NaN, infinity and the sign of zero. Without this, `NaN * 0` may be 0."""

from array import array
from collections.abc import Iterator
from contextlib import suppress

from vkiln.build_tools.errors import CompileError
from vkiln.build_tools.recipe import SPIRV_OF_TARGET
from vkiln.build_tools.toolchain import spirv_tools

OP_EXTENSION, OP_ENTRY_POINT, OP_EXECUTION_MODE, OP_CAPABILITY = 10, 15, 16, 17
OP_TYPE_FLOAT, OP_FUNCTION = 22, 54
CAPABILITY, MODE = 4466, 4461  # SignedZeroInfNanPreserve
FLOAT16, STORAGE_16_BIT = 9, 4433  # capabilities
CLSPV = 21  # its number among the generators of SPIR-V
HEADER_WORDS = 5
SPIRV_1_4 = 0x10400  # where the extension became core
EXTENSION = b"SPV_KHR_float_controls\0\0"


def preserve_nan(spirv: bytes) -> bytes:
    """Add the SignedZeroInfNanPreserve mode to every entry point, for each float width that it computes in.

    f16 that is only stored and converted gets no mode, as a device without f16 arithmetic has none for it.
    """
    words = _without_needless_float16(array("I", spirv))
    widths, entries, present, capabilities = set(), [], set(), set()
    after_capabilities = after_entries = HEADER_WORDS
    for opcode, operands, end in _declarations(words):
        if opcode == OP_CAPABILITY:
            capabilities.add(operands[0])
            after_capabilities = end
        elif opcode == OP_ENTRY_POINT:
            entries.append(operands[1])
            after_entries = end
        elif opcode == OP_EXECUTION_MODE and operands[1] == MODE:
            present.add((operands[0], operands[2]))
        elif opcode == OP_TYPE_FLOAT and len(operands) == 2:  # a third operand marks bfloat16 or float8
            widths.add(operands[1])
    if FLOAT16 not in capabilities:
        widths.discard(16)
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


def _without_needless_float16(words: "array[int]") -> "array[int]":
    """clspv asks for f16 arithmetic wherever it sees a `half`. Ask only for storage, if that validates."""
    if words[2] >> 16 != CLSPV:
        return words
    version = f"{words[1] >> 16}.{words[1] >> 8 & 0xFF}"
    target = next((name for name, spirv in SPIRV_OF_TARGET.items() if spirv >= version), "vulkan1.3")
    for opcode, operands, end in _declarations(words):
        if opcode == OP_CAPABILITY and operands[0] == FLOAT16:
            lighter = words[:]
            lighter[end - 1] = STORAGE_16_BIT
            with suppress(CompileError):
                spirv_tools.validate(lighter.tobytes(), target)
                return lighter
    return words


def _declarations(words: "array[int]") -> Iterator[tuple[int, "array[int]", int]]:
    """The opcode, operands and end of each instruction before the first function."""
    start = HEADER_WORDS
    while start < len(words) and (opcode := words[start] & 0xFFFF) != OP_FUNCTION:
        end = start + max(words[start] >> 16, 1)
        yield opcode, words[start + 1 : end], end
        start = end


def _instruction(opcode: int, *operands: int) -> "array[int]":
    return array("I", [(len(operands) + 1) << 16 | opcode, *operands])
