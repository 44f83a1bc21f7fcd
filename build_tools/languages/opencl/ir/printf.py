"""clspv's printf gives each value whole words of its buffer, but rounds a 3-vector's size down."""

import re

from vkiln.build_tools.languages.opencl.ir.module import Function
from vkiln.build_tools.languages.opencl.ir.syntax import NAME

THREE_VECTOR = re.compile(rf"<3 x (\w+)>(?: noundef)? (%{NAME}|<[^>]*>|splat \([^)]*\)|zeroinitializer)")


def pad_3_vectors(function: Function) -> None:
    """Pass each 3-vector to printf as a 4-vector."""
    for label, lines in function.blocks.items():
        padded = function.blocks[label] = []
        for line in lines:
            while "@printf(" in line and (match := THREE_VECTOR.search(line)):
                name, (lane, value) = function.module.new_name(), match.groups()
                mask = "<4 x i32> <i32 0, i32 1, i32 2, i32 2>"
                padded.append(f"{name} = shufflevector <3 x {lane}> {value}, <3 x {lane}> poison, {mask}")
                line = line.replace(match[0], f"<4 x {lane}> {name}", 1)
            padded.append(line)
