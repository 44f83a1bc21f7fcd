"""The types of an OpenCL C kernel's parameters, as its source declares them.

clspv records only each type's name, and lays out structs with words and padding of its own. So for a struct
or a typedef, `vkiln build` asks clang and adds the answer to the module, as one OpSourceExtension each:

    vkiln.parameter.1 [kernel, parameter, type]

The list is JSON, and the type is `DataType.to_lists`. For a pointer it is the unsized array pointed to.
"""

import json
import re
from array import array
from collections.abc import Mapping

from vkiln.runtime.spirv.binary import HEADER_WORDS, Binary, Op, text
from vkiln.runtime.spirv.datatypes import DataType, sequence

Parameters = Mapping[tuple[str, str], DataType]  # by the names of the kernel and the parameter

_TAG = "vkiln.parameter.1 "
_MAX_WORDS = 0xFFFF  # of one instruction
_SCALARS = {"char": "s8", "short": "s16", "int": "s32", "long": "s64", "half": "f16", "float": "f32"}
_SCALARS |= {"uchar": "u8", "ushort": "u16", "uint": "u32", "ulong": "u64", "double": "f64"}


def built_in_type(name: str) -> DataType | None:
    """Return the type that a name such as "int" or "float3*" stands for. Structs and typedefs give None."""
    match = re.fullmatch(r"([a-z]+)(|2|3|4|8|16)(\*?)", name)
    if not match or match[1] not in _SCALARS:
        return None
    kind, length = _SCALARS[match[1]], int(match[2] or 1)
    scalar = DataType(kind, int(kind[1:]) // 8)
    value = sequence("vector", scalar, length, scalar.size) if match[2] else scalar
    return sequence("array", value, 0, scalar.size * (4 if length == 3 else length)) if match[3] else value


def read_parameters(binary: Binary) -> Parameters:
    notes = map(text, binary.declarations(Op.SOURCE_EXTENSION))
    records = (json.loads(note.removeprefix(_TAG)) for note in notes if note.startswith(_TAG))
    return {(kernel, name): DataType.from_lists(lists) for kernel, name, lists in records}


def with_parameters(spirv: bytes, parameters: Parameters) -> bytes:
    """Add the types to a module, before its first string."""
    binary, position, added = Binary(spirv), HEADER_WORDS, array("I")
    for opcode, operands in binary.code(HEADER_WORDS):
        if opcode == Op.STRING:
            break
        position += 1 + len(operands)
    for (kernel, name), declared in parameters.items():
        note = (_TAG + json.dumps([kernel, name, declared.to_lists()], separators=(",", ":"))).encode()
        words = array("I", note + bytes(4 - len(note) % 4))
        if len(words) < _MAX_WORDS:  # a type with thousands of members is left as clspv describes it
            added.extend([(1 + len(words)) << 16 | Op.SOURCE_EXTENSION, *words])
    return (binary.words[:position] + added + binary.words[position:]).tobytes()
