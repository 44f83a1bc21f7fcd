"""Rewrites a module so that it reads its push constants from a uniform buffer."""

from vkiln.runtime.spirv.binary import HEADER_WORDS, Binary, Decoration, Op, Storage

_NARROW_PUSH_CONSTANTS = {4435, 4450}  # the capabilities StoragePushConstant16 and StoragePushConstant8
_STORAGE_OPERAND = {Op.TYPE_POINTER: 1, Op.VARIABLE: 2}


def move_to_uniform_buffer(spirv: bytes) -> tuple[bytes, int] | None:
    """Return the new module and the buffer's binding in set 0, or None if it cannot be done.

    The block keeps its layout, which needs the feature uniformBufferStandardLayout.
    """
    binary = Binary(spirv)
    variables = [each[1] for each in binary.declarations(Op.VARIABLE) if each[2] == Storage.PUSH_CONSTANT]
    if not variables or any(each[0] in _NARROW_PUSH_CONSTANTS for each in binary.declarations(Op.CAPABILITY)):
        return None
    taken = [value for (_, kind), value in binary.decorations.items() if kind == Decoration.BINDING]
    binding, words = max(taken, default=-1) + 1, binary.words[:HEADER_WORDS]
    for opcode, operands in binary.code(HEADER_WORDS):
        while opcode == Op.DECORATE and variables:  # there is at least the block's own
            decorate = 4 << 16 | Op.DECORATE, variables.pop()
            words.extend([*decorate, Decoration.DESCRIPTOR_SET, 0, *decorate, Decoration.BINDING, binding])
        words.extend([(1 + len(operands)) << 16 | opcode, *operands])
        if (at := _STORAGE_OPERAND.get(opcode)) and operands[at] == Storage.PUSH_CONSTANT:
            words[at - len(operands)] = Storage.UNIFORM
    return words.tobytes(), binding
