"""SPIR-V reflection: a module's arguments and requirements. It loads neither Vulkan nor NumPy."""

from collections.abc import Mapping

from vkiln.runtime.errors import Error
from vkiln.runtime.spirv import clspv
from vkiln.runtime.spirv.binary import Binary, InvalidShaderError, Op, text, truncated
from vkiln.runtime.spirv.interface import Buffer, Constant, EntryPoint, Field, Module
from vkiln.runtime.spirv.reader import Reader

__all__ = ["Buffer", "Constant", "EntryPoint", "Field", "InvalidShaderError", "Module", "reflect"]

_GL_COMPUTE = 5


def reflect(spirv: bytes, constants: Mapping[int, int] | None = None, *, check_code: bool = False) -> Module:
    """Describe a module's compute entry points, with the integer `constants` (by id) specialised.

    A GLSL module's function bodies are normally skipped. `check_code` walks them too, to detect truncation.
    """
    try:
        reader = Reader(Binary(spirv), constants or {})
        if check_code:
            _ = reader.usage
        return _module(reader)
    except Error:
        raise
    except (LookupError, ValueError, TypeError, ArithmeticError, RecursionError) as error:
        raise truncated() from error


def _module(reader: Reader) -> Module:
    binary = reader.binary
    is_opencl = clspv.reflection_set(reader) is not None
    entry_points = [
        clspv.KernelReader(reader, function).entry_point(text(name))
        if is_opencl
        else reader.entry_point(function, text(name))
        for model, function, *name in binary.declarations(Op.ENTRY_POINT)
        if model == _GL_COMPUTE
    ]
    return Module(
        language="opencl" if is_opencl else "glsl",
        version=binary.version,
        capabilities=tuple(operands[0] for operands in binary.declarations(Op.CAPABILITY)),
        extensions=tuple(map(text, binary.declarations(Op.EXTENSION))),
        entry_points=tuple(entry_points),
    )
