"""Numbers that the host and the shaders must agree on, read from the shaders' own headers."""

import re
from pathlib import Path

from vkiln.runtime.array import Array
from vkiln.runtime.dtypes import dtype_name


def _defines(header: str) -> dict[str, int]:
    text = (Path(__file__).parent / "common" / "vkiln" / header).read_text(encoding="utf-8")
    return {name: int(value, 0) for name, value in re.findall(r"#define (\w+) (0x\w+|\d+)\s", text)}


DEFINES = _defines("types.h") | _defines("stages.h")
# types.h has no s64, but the MLP takes class labels of that type. The id follows the same scheme.
_TYPE_IDS = DEFINES | {"id_s64": 0x0B}


def type_id(array: Array) -> int:
    """The shaders' id for the array's type, which must be one that they support."""
    return _TYPE_IDS[f"id_{dtype_name(array.dtype)}"]
