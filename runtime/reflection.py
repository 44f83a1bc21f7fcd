"""SPIR-V reflection: a module's arguments and requirements. It loads neither Vulkan nor NumPy."""

from collections.abc import Mapping

from vkiln.runtime.errors import Error
from vkiln.runtime.spirv import clspv, features
from vkiln.runtime.spirv.binary import SOURCE_LANGUAGES, Binary, InvalidShaderError, Op, text, truncated
from vkiln.runtime.spirv.interface import Buffer, Constant, EntryPoint, Field, ImageBinding, Module
from vkiln.runtime.spirv.reader import Reader

__all__ = [
    "Buffer",
    "Constant",
    "EntryPoint",
    "Field",
    "ImageBinding",
    "InvalidShaderError",
    "Module",
    "reflect",
]

_GL_COMPUTE = 5


def reflect(spirv: bytes, constants: Mapping[int, int] | None = None, *, check_code: bool = False) -> Module:
    """Describe a module's compute entry points, with the integer `constants` (by id) specialised.

    A GLSL module's function bodies are normally skipped. `check_code` walks them too, to detect truncation
    and the features that only instructions need.
    """
    try:
        reader = Reader(Binary(spirv), constants or {})
        return _module(reader, check_code)
    except Error:
        raise
    except (LookupError, ValueError, TypeError, ArithmeticError, RecursionError) as error:
        raise truncated() from error


def untouched_bindings(spirv: bytes, entry: str) -> set[tuple[int, int]]:
    """Return the set and binding of each buffer that an entry point of a valid module never reaches."""
    reader = Reader(Binary(spirv), {})
    functions = {text(name): function for _, function, *name in reader.binary.declarations(Op.ENTRY_POINT)}
    return reader.untouched(functions[entry])


def _module(reader: Reader, check_code: bool) -> Module:
    binary = reader.binary
    needed = [*features.of_declarations(reader), *(features.of_code(reader) if check_code else ())]
    is_opencl = clspv.reflection_set(reader) is not None
    # glslang may import an extension's instructions without declaring the extension.
    imported = [text(operands[1:]) for operands in binary.declarations(Op.EXT_INST_IMPORT)]
    extensions = [
        *map(text, binary.declarations(Op.EXTENSION)),
        *(n for n in imported if n.startswith("SPV_")),
    ]
    entry_points = [
        clspv.KernelReader(reader, function, text(name)).entry_point()
        if is_opencl
        else reader.entry_point(function, text(name))
        for model, function, *name in binary.declarations(Op.ENTRY_POINT)
        if model == _GL_COMPUTE
    ]
    sources = {operands[0] for operands in binary.declarations(Op.SOURCE)}
    language = next((name for name, number in SOURCE_LANGUAGES.items() if number in sources), "glsl")
    return Module(
        language="opencl" if is_opencl else language,
        version=binary.version,
        capabilities=tuple(operands[0] for operands in binary.declarations(Op.CAPABILITY)),
        extensions=tuple(dict.fromkeys(extensions)),
        entry_points=tuple(entry_points),
        features=tuple(dict.fromkeys(needed)),
    )
