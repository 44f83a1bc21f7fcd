"""Numbers that the host and the shaders must agree on, read from the shaders' own headers."""

import re
from pathlib import Path

from vkiln.runtime.array import Array
from vkiln.runtime.dtypes import dtype_name


def _defines(header: str) -> dict[str, int]:
    text = (Path(__file__).parent / "common" / "vkiln" / header).read_text(encoding="utf-8")
    return {name: int(value, 0) for name, value in re.findall(r"#define (\w+) (0x\w+|\d+)\s", text)}


DEFINES = _defines("types.h") | _defines("stages.h")
_TYPE_IDS = DEFINES | {"id_s64": 0x0B}  # only the MLP's classes are s64; its id is formed as the others are


def type_id(array: Array) -> int:
    """The number by which shaders know the type of an array that has already been checked."""
    return _TYPE_IDS[f"id_{dtype_name(array.dtype)}"]
