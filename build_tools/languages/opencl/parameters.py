"""Gets the layout of kernels' structs and typedefs from clang's debug information, for the runtime."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from vkiln.runtime.errors import Error
from vkiln.runtime.reflection import InvalidShaderError, reflect
from vkiln.runtime.spirv import parameters
from vkiln.runtime.spirv.clspv import MISPLACED, parameters_of_named_types
from vkiln.runtime.spirv.datatypes import DataType, Member, sequence

FLAGS = ["-g", "--output-format=ll"]  # clspv then stops after clang, and writes LLVM IR as text
FILES = [Path(__file__), Path(parameters.__file__)]  # for the cache key

_KERNEL = re.compile(r'(?m)^define [^@\n]*spir_kernel [^@\n]*@"?([^("]+)"?\(.* !dbg (!\d+)')
_NODE = re.compile(r"(?m)^(!\d+) = (?:distinct )?!(\w*)[({](.*)[)}]$")
_ATTRIBUTE = re.compile(r'(\w+): (?:"([^"]*)"|([^,]*))')
_ENCODINGS = {"float": "f", "signed": "s", "signed_char": "s", "unsigned": "u", "unsigned_char": "u"}


def declare(spirv: bytes, debug_ir: Callable[[], str]) -> bytes:
    """Add the types that clspv only names. `debug_ir` compiles the source with FLAGS, if there are any."""
    wanted = []
    with suppress(InvalidShaderError):  # a malformed module is left for the validator to describe
        wanted = parameters_of_named_types(spirv)
    if not wanted:
        return spirv
    info = DebugInfo(debug_ir())
    types = {(kernel, name): info.parameter(kernel, ordinal) for kernel, ordinal, name in wanted}
    return parameters.with_parameters(spirv, types)


def misplaces_values(spirv: bytes) -> bool:
    """Whether clspv has gathered values into a uniform buffer, and reports wrong offsets for them."""
    with suppress(Error):  # it is reported when the finished module is reflected
        return any(
            MISPLACED in reason for entry in reflect(spirv).entry_points for reason in entry.unsupported
        )
    return False


class DebugInfo:
    """The metadata of a module of LLVM IR. Nodes go by their names, such as "!12", and count in bits."""

    def __init__(self, ir: str) -> None:
        self._kernels = dict(_KERNEL.findall(ir))
        self._nodes = {name: contents for name, _, contents in _NODE.findall(ir)}

    def parameter(self, kernel: str, ordinal: int) -> DataType:
        signature = self._node(self._node(self._kernels[kernel])["type"])
        _result, *types = self._list(signature["types"])
        node = self._resolved(types[ordinal])
        if node.get("tag") != "DW_TAG_pointer_type":
            return self._type(types[ordinal])
        return sequence("array", self._type(node["baseType"]), 0, self._size(node["baseType"]) or 1)

    def _node(self, name: str) -> dict[str, str]:
        return {key: quoted or bare for key, quoted, bare in _ATTRIBUTE.findall(self._nodes.get(name, ""))}

    def _list(self, name: str) -> list[str]:
        return re.findall(r"!\d+|null", self._nodes.get(name, ""))

    def _resolved(self, name: str) -> dict[str, str]:
        """Look through typedefs, qualifiers and enums."""
        node = self._node(name)
        if "baseType" in node and node["tag"] not in ("DW_TAG_pointer_type", "DW_TAG_array_type"):
            return self._resolved(node["baseType"])
        return node

    def _size(self, name: str) -> int:
        return int(self._resolved(name).get("size", 0)) // 8

    def _type(self, name: str) -> DataType:
        node, size = self._resolved(name), self._size(name)
        tag, encoding = node.get("tag", ""), node.get("encoding", "").removeprefix("DW_ATE_")
        elements = self._list(node.get("elements", ""))
        if tag == "DW_TAG_array_type":
            kind = "vector" if "DIFlagVector" in node.get("flags", "") else "array"
            item, stride = self._type(node["baseType"]), self._size(node["baseType"])
            for dimension in reversed(elements):
                length = max(int(self._node(dimension).get("count", 0)), 0)
                item, stride = sequence(kind, item, length, stride), stride * length
            return item
        if elements:
            members = [self._node(element) for element in elements]
            parts = tuple(
                Member(
                    member.get("name", ""), int(member.get("offset", 0)) // 8, self._type(member["baseType"])
                )
                for member in members
                if member["tag"] == "DW_TAG_member"
            )
            return DataType("union" if tag == "DW_TAG_union_type" else "struct", size, parts)
        if encoding in _ENCODINGS:
            return DataType(f"{_ENCODINGS[encoding]}{8 * size}", size)
        if encoding == "boolean":
            return DataType("bool8", size)
        return DataType("pointer" if tag == "DW_TAG_pointer_type" else f"raw{8 * size}", size)
