"""Passes a kernel's awkward structs as plain words. The runtime packs them by their declared types.

clspv misreads arrays of narrow values that it has packed into push constants, and misplaces what follows
padding in a uniform buffer. The kernel's code addresses the struct by bytes, so only its parameter changes.
"""

import re

from vkiln.build_tools.languages.opencl.ir import types
from vkiln.build_tools.languages.opencl.ir.module import Module
from vkiln.build_tools.languages.opencl.ir.syntax import NAME
from vkiln.build_tools.languages.opencl.ir.types import Type

MAX_BYTES = 4096  # a larger struct goes in a buffer, and stays as it is


def pass_as_words(module: Module) -> bool:
    """Return whether any parameter was changed."""

    def as_words(match: re.Match[str]) -> str:
        declared = module.find_type(match[1])
        if not declared or not _is_awkward(declared) or not 0 < declared.size <= MAX_BYTES:
            return match[0]
        return f"byval({types.struct((types.I32,) * -(-declared.size // 4))})"

    changed = False
    for function in module.functions:
        if "spir_kernel" in function.header:
            header = re.sub(rf"byval\((%{NAME})\)", as_words, function.header)
            changed, function.header = changed or header != function.header, header
    return changed


def _is_awkward(type: Type) -> bool:
    """Whether it is packed or holds an array. clang writes padding as an array, too."""
    return type.kind == "array" or type.packed or any(map(_is_awkward, type.members))
