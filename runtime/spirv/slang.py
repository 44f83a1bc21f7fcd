"""The parameters of an HLSL or Slang kernel, as its source declares them.

Slang drops the parameters that a kernel does not use, and writes a byte-address buffer as an array of
whatever is loaded from it. So `vkiln build` adds what it knows to the module, as one OpSourceExtension:

    vkiln.slang.1 [declared, untyped]

Both are JSON lists of names.
"""

import json
from array import array
from typing import NamedTuple

from vkiln.runtime.spirv.binary import HEADER_WORDS, Binary, Op, text

ENTRY_PREFIX = "entryPointParams."  # of a buffer that is a parameter of the entry point
WRAPPERS = ("_Array_", "_MatrixStorage_")  # the names of structs that Slang puts around a single value

_TAG = "vkiln.slang.1 "
_MAX_WORDS = 0xFFFF  # of one instruction


class Parameters(NamedTuple):
    declared: list[str]
    untyped: list[str]  # the byte-address buffers


def read_parameters(binary: Binary) -> Parameters:
    for note in map(text, binary.declarations(Op.SOURCE_EXTENSION)):
        if note.startswith(_TAG):
            return Parameters(*(list(map(str, names)) for names in json.loads(note.removeprefix(_TAG))))
    return Parameters([], [])


def with_parameters(spirv: bytes, parameters: Parameters) -> bytes:
    """Add the note before the module's first debug instruction."""
    binary, position = Binary(spirv), HEADER_WORDS
    for opcode, operands in binary.code(HEADER_WORDS):
        if opcode in (Op.SOURCE, Op.STRING, Op.NAME):
            break
        position += 1 + len(operands)
    note = (_TAG + json.dumps(parameters, separators=(",", ":"))).encode()
    words = array("I", note + bytes(4 - len(note) % 4))
    if len(words) >= _MAX_WORDS:  # a kernel with many thousands of parameters is left as Slang wrote it
        return spirv
    added = array("I", [(1 + len(words)) << 16 | Op.SOURCE_EXTENSION, *words])
    return (binary.words[:position] + added + binary.words[position:]).tobytes()
