"""Removes from a module what only people and tools read."""

from vkiln.runtime.spirv.binary import HEADER_WORDS, Binary, strip_non_semantic

# OpSourceContinued to OpLine, which include the names and strings; OpNoLine; OpModuleProcessed.
_DEBUG = {*range(2, 9), 317, 330}


def without_names(spirv: bytes) -> bytes:
    """Drop names, source text, line numbers and the non-semantic instructions, which refer to strings."""
    binary = Binary(strip_non_semantic(spirv) if b"NonSemantic." in spirv else spirv)
    kept = binary.words[:HEADER_WORDS]
    for opcode, operands in binary.code(HEADER_WORDS):
        if opcode not in _DEBUG:
            kept.append((1 + len(operands)) << 16 | opcode)
            kept.extend(operands)
    return kept.tobytes()
