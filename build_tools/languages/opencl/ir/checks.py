"""Refuses what Vulkan cannot run, and any rewritten code that is not known to be lowered rightly."""

import re
from graphlib import CycleError, TopologicalSorter

from vkiln.build_tools.languages.opencl.ir.module import Function, Module
from vkiln.build_tools.languages.opencl.ir.syntax import BINARY, CASTS, NAME, UnsupportedError

OPERATION = re.compile(rf"(?:%{NAME} = )?(?:tail |notail )?(\w+)")
CALLEE = re.compile(rf"\bcall [^@]*@({NAME})\(")
OPERATIONS = (BINARY | CASTS) - {"ptrtoint", "inttoptr", "addrspacecast"}
OPERATIONS |= {"alloca", "getelementptr", "load", "store", "atomicrmw", "cmpxchg", "fence", "call"}
OPERATIONS |= {"phi", "select", "freeze", "fneg", "br", "switch", "ret"}
OPERATIONS |= {"extractelement", "insertelement", "shufflevector", "extractvalue"}
INTRINSICS = {"abs", "smin", "smax", "umin", "umax", "ctlz", "cttz", "ctpop", "bitreverse"}
INTRINSICS |= {"fabs", "fma", "fmuladd", "sqrt", "floor", "ceil", "trunc", "rint", "ldexp", "canonicalize"}
INTRINSICS |= {"minnum", "maxnum", "minimumnum", "maximumnum", "exp", "exp2", "log", "log2", "pow"}
INTRINSICS |= {"sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh"}
BUILT_IN_PREFIXES = ("llvm.", "_Z", "__", "clspv.", "spirv.")


def check_source(module: Module) -> None:
    """Check clang's output, before anything is inlined."""
    calls = {
        function.name[1:]: {match[1]: line for line in function.lines() if (match := CALLEE.search(line))}
        for function in module.functions
    }
    kernels = [function for function in module.functions if " spir_kernel " in function.header]
    reached, pending = {}, [kernel.name[1:] for kernel in kernels]
    while pending:
        if (name := pending.pop()) not in reached:
            reached[name] = calls[name]
            pending += [callee for callee in calls[name] if callee in calls]
    try:
        TopologicalSorter(reached).prepare()
    except CycleError as error:
        callee, caller = error.args[1][:2]
        reason = f"{source_name(callee)} is recursive, which OpenCL C does not allow"
        raise UnsupportedError(reason, calls[caller][callee]) from None


def check_legal(function: Function) -> None:
    for line in function.lines():
        operation = OPERATION.match(line)
        if not operation or operation[1] not in OPERATIONS:
            raise UnsupportedError(f"`{line.partition(', !')[0]}` cannot be compiled for Vulkan", line)
        if operation[1] == "call":
            _check_call(line)


def _check_call(line: str) -> None:
    if not (callee := CALLEE.search(line)):
        raise UnsupportedError(
            "inline assembly and calls through pointers cannot be compiled for Vulkan", line
        )
    if callee[1].startswith("llvm.") and callee[1].split(".")[1] not in INTRINSICS:
        raise UnsupportedError(f"{callee[1]} cannot be compiled for Vulkan", line)
    if not callee[1].startswith(BUILT_IN_PREFIXES):
        raise no_body(callee[1], line)


def no_body(symbol: str, line: str) -> UnsupportedError:
    if symbol == "printf":
        return UnsupportedError("printf works only in a debug build", line)
    reason = f"{source_name(symbol)} has no body, and is not a built-in function that clspv can compile"
    return UnsupportedError(reason, line)


def source_name(symbol: str) -> str:
    mangled = re.fullmatch(r"_ZL?(\d+)(.*)", symbol)
    return mangled[2][: int(mangled[1])] if mangled else symbol
