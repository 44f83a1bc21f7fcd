"""Rewrites LLVM IR into the few forms that clspv lowers rightly. docs/opencl.md says why."""

import re
from collections.abc import Callable

from vkiln.build_tools.languages.opencl.ir import (
    checks,
    constants,
    control_flow,
    images,
    integers,
    intrinsics,
    memory,
    printf,
    split,
    structs,
    variables,
)
from vkiln.build_tools.languages.opencl.ir.module import Module
from vkiln.build_tools.languages.opencl.ir.types import VOID

SYNCHRONIZES = re.compile(r"(?m)^declare .*(?:barrier|fence|wait_group_events|atom)")
SHARED_RESTRICT = re.compile(r"(ptr addrspace\([134]\)) noalias")


def prepare(text: str) -> str:
    """Check clang's output, and ready it for clspv's optimiser. Raise UnsupportedError if it cannot run."""
    if SYNCHRONIZES.search(text):  # LLVM would take `restrict` to mean that no other work-item writes there
        text = SHARED_RESTRICT.sub(r"\1", text)
    module = Module(text)
    with module.locating_errors():
        checks.check_source(module)
    has_printf = "@printf" in module.declarations
    if not (structs.pass_as_words(module) or has_printf):
        return text
    for function in module.functions if has_printf else ():
        printf.pad_3_vectors(function)
    return str(module)


def legalize(text: str, constants_are_uniform: bool) -> tuple[str, list[str]]:
    """Ready optimised code for the back end, or raise UnsupportedError. Steps leave work to later ones.

    Return the code, and the names of its specialisation constants.
    """
    module = Module(text)
    names: list[str] = []
    with module.locating_errors():
        variables.localize_pointer_tables(module)
        for function in module.functions:
            function.name_constant_expressions()
            constants.lower(function, names)
            images.lower(function, names)
            intrinsics.expand(function)
            split.split_aggregates(function)
        memory.retype(module, constants_are_uniform)
        for function in module.functions:
            split.split_vectors(function, integers.needless_widths(function))
            integers.widen(function)
            control_flow.normalize(function)
            checks.check_legal(function)
    return str(module), names


def blame_call(text: str, compiles: Callable[[str], bool]) -> None:
    """After the back end has failed, compile each call alone. Raise UnsupportedError for one that fails."""
    module = Module(text)
    calls = [it for function in module.functions for it in function.find(lambda line: "@_Z" in line)]
    for function in module.functions:
        function.blocks = {"%entry": ["ret void"]}
    if not calls or not compiles(str(module)):
        return
    for it in {it.callee: it for it in calls if "spirv." not in it.callee}.values():
        if all(each.type.scalar.kind in ("int", "float") for each in it.operands):
            arguments = [each if each.is_constant else f"{each.type} zeroinitializer" for each in it.operands]
            call = f"call {it.type} {it.callee}({', '.join(map(str, arguments))})"
            module.functions[0].entry[:-1] = [call if it.type is VOID else f"%result = {call}"]
            # Without its attributes, the call may have effects, and so is kept.
            module.declarations[it.callee] = re.sub(r" #\d+", "", module.declarations[it.callee])
            if not compiles(str(module)):
                with module.locating_errors():
                    raise checks.no_body(it.callee[1:], it.line)
