"""Numbers that the host and the shaders must agree on, read from the shaders' own headers."""

import re
from pathlib import Path


def _defines(header: str) -> dict[str, int]:
    text = (Path(__file__).parent / "common" / "vkiln" / header).read_text(encoding="utf-8")
    return {name: int(value, 0) for name, value in re.findall(r"#define (\w+) (0x\w+|\d+)\s", text)}


DEFINES = _defines("types.h") | _defines("stages.h")
