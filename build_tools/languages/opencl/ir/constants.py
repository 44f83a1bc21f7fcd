"""Placeholders for what OpenCL C cannot say: specialisation constants, and loops for the driver to unroll.

Each is an instruction that clspv passes through unchanged, and that ../placeholders.py then replaces.
"""

from vkiln.build_tools.languages.opencl.ir.builder import Builder
from vkiln.build_tools.languages.opencl.ir.module import Function
from vkiln.build_tools.languages.opencl.ir.syntax import Instruction
from vkiln.build_tools.languages.opencl.ir.types import I32, Value, constant

COPY_OBJECT = 83
FIRST_CONSTANT = 0x766B0000  # plus a constant's number, as the operand of an OpCopyObject
UNROLL = FIRST_CONSTANT - 1  # likewise, in a loop
# Functions with no body, which prelude.h declares.
CONSTANT_PREFIX, UNROLL_CALL = "@__vkiln_constant_", "@__vkiln_unroll"


def lower(function: Function, names: list[str]) -> None:
    """`names` gains the name of each new constant."""
    builder = Builder(function)

    def replace(it: Instruction) -> None:
        if it.callee == UNROLL_CALL:
            _copy(builder, UNROLL)
        else:
            builder.define(it.name, placeholder(builder, it.callee.removeprefix(CONSTANT_PREFIX), names))

    builder.rewrite(lambda line: CONSTANT_PREFIX in line or UNROLL_CALL in line, replace)


def placeholder(builder: Builder, name: str, names: list[str]) -> Value:
    """The value of the specialisation constant `name`, a uint."""
    if name not in names:
        names.append(name)
    return _copy(builder, FIRST_CONSTANT + names.index(name))


def _copy(builder: Builder, number: int) -> Value:
    operands = [constant(I32, COPY_OBJECT), constant(I32, number)]
    return builder.call(I32, f"@_Z8spirv.op.{COPY_OBJECT}.j", operands)
