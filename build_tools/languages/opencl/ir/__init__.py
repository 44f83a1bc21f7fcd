"""Rewrites LLVM IR into the few forms that clspv lowers rightly. docs/opencl.md says why."""

from vkiln.build_tools.languages.opencl.ir import (
    checks,
    control_flow,
    integers,
    intrinsics,
    memory,
    printf,
    split,
    structs,
)
from vkiln.build_tools.languages.opencl.ir.module import Module


def prepare(text: str) -> str:
    """Check clang's output, and ready it for clspv's optimiser. Raise UnsupportedError if it cannot run."""
    module = Module(text)
    with module.locating_errors():
        checks.check_source(module)
    has_printf = "@printf" in module.declarations
    if not (structs.pass_as_words(module) or has_printf):
        return text
    for function in module.functions if has_printf else ():
        printf.pad_3_vectors(function)
    return str(module)


def legalize(text: str, constants_are_uniform: bool) -> str:
    """Ready optimised code for the back end, or raise UnsupportedError. Steps leave work to later ones."""
    module = Module(text)
    with module.locating_errors():
        for function in module.functions:
            function.name_constant_expressions()
            intrinsics.expand(function)
            split.split_aggregates(function)
        memory.retype(module, constants_are_uniform)
        for function in module.functions:
            split.split_vectors(function)
            integers.widen(function)
            control_flow.normalize(function)
            checks.check_legal(function)
    return str(module)
