"""The Khronos validator, optimiser and disassembler, in this process."""

import ctypes
import subprocess
from ctypes import POINTER, byref, c_bool, c_char_p, c_int, c_size_t, c_void_p
from functools import cache
from pathlib import Path
from types import SimpleNamespace

from vkiln.build_tools.errors import CompileError
from vkiln.build_tools.toolchain import installed
from vkiln.runtime import system

ENVIRONMENTS = {"vulkan1.0": 1, "vulkan1.1": 18, "vulkan1.2": 23, "vulkan1.3": 25, "vulkan1.4": 26}
INDENT, FRIENDLY_NAMES = 1 << 3, 1 << 6
# A static build still has a shared library for the validator, but its optimiser is only a program.
VALIDATOR = "SPIRV-Tools-shared" if system.HAS_STATIC_COMPILERS else "SPIRV-Tools"
OPTIMIZER = "SPIRV-Tools-opt"
OPTIMIZER_FAILED = "error: the optimiser failed on this module. Build it without `optimize`."


class Span(ctypes.Structure):
    """spv_binary_t, which counts words, and spv_text_t, which counts bytes."""

    _fields_ = (("data", c_void_p), ("length", c_size_t))


class Diagnostic(ctypes.Structure):
    _fields_ = (("position", c_size_t * 3), ("error", c_char_p))


def files() -> list[Path]:
    """The validator's file and the optimiser's."""
    static = system.HAS_STATIC_COMPILERS
    return [
        installed.library(VALIDATOR),
        installed.program("spirv-opt") if static else installed.library(OPTIMIZER),
    ]


def validate(spirv: bytes, target: str) -> None:
    if len(spirv) % 4 or len(spirv) <= 20:
        raise CompileError(f"error: the compiler's output is not a SPIR-V module: it has {len(spirv)} bytes.")
    # Naming every id costs a good part of a validation, and only a message needs the names.
    if _complaint(spirv, target, friendly_names=False):
        complaint = _complaint(spirv, target, friendly_names=True)
        raise CompileError(f"error: the compiler's output is not valid SPIR-V for {target}: {complaint}")


def optimize(spirv: bytes, target: str, passes: str) -> bytes:
    """Run spirv-opt's -O or -Os, keeping the names, bindings and constants that callers bind by."""
    if system.HAS_STATIC_COMPILERS:
        return _optimize_by_program(spirv, target, passes)
    api = _optimizer()
    optimizer, options, result = api.Create(ENVIRONMENTS[target]), api.OptionsCreate(), POINTER(Span)()
    try:
        api.RegisterPassesFromFlagsWhilePreservingTheInterface(optimizer, byref(c_char_p(passes.encode())), 1)
        api.OptionsSetRunValidator(options, False)
        api.OptionsSetPreserveBindings(options, True)
        api.OptionsSetPreserveSpecConstants(options, True)
        if api.Run(optimizer, spirv, len(spirv) // 4, byref(result), options):
            raise CompileError(OPTIMIZER_FAILED)
        return ctypes.string_at(result.contents.data, result.contents.length * 4)
    finally:
        _tools().BinaryDestroy(result)
        api.OptionsDestroy(options)
        api.Destroy(optimizer)


def _optimize_by_program(spirv: bytes, target: str, passes: str) -> bytes:
    kept = ["--preserve-interface", "--preserve-bindings", "--preserve-spec-constants"]
    flags = [f"--target-env={target}", "--skip-validation", *kept, passes, "-", "-o", "-"]
    done = subprocess.run([installed.program("spirv-opt"), *flags], input=spirv, capture_output=True)
    if done.returncode:
        raise CompileError(OPTIMIZER_FAILED)
    return done.stdout


def disassemble(spirv: bytes) -> str:
    api, text = _tools(), POINTER(Span)()
    if api.BinaryToText(
        _context("vulkan1.4"), spirv, len(spirv) // 4, INDENT | FRIENDLY_NAMES, byref(text), None
    ):
        raise CompileError("This module cannot be disassembled.")
    try:
        return ctypes.string_at(text.contents.data, text.contents.length).decode(errors="replace")
    finally:
        api.TextDestroy(text)


def _complaint(spirv: bytes, target: str, friendly_names: bool) -> str | None:
    api, diagnostic = _tools(), POINTER(Diagnostic)()
    binary = Span(ctypes.cast(c_char_p(spirv), c_void_p), len(spirv) // 4)
    options = _validator_options(friendly_names)
    try:
        if not api.ValidateWithOptions(_context(target), options, byref(binary), byref(diagnostic)):
            return None
        return (
            str(diagnostic.contents.error.decode(errors="replace").strip())
            if diagnostic
            else "no reason given"
        )
    finally:
        api.DiagnosticDestroy(diagnostic)


@cache
def _context(target: str) -> int:
    return int(_tools().ContextCreate(ENVIRONMENTS[target]))


@cache
def _validator_options(friendly_names: bool) -> int:
    api = _tools()
    options = api.ValidatorOptionsCreate()
    api.ValidatorOptionsSetFriendlyNames(options, friendly_names)
    # These are device features, so whether a module may use them is not for the build to say.
    api.ValidatorOptionsSetScalarBlockLayout(options, True)
    api.ValidatorOptionsSetWorkgroupScalarBlockLayout(options, True)
    return int(options)


@cache
def _tools() -> SimpleNamespace:
    signatures = {
        "ContextCreate": (c_void_p, c_int),
        "ValidatorOptionsCreate": (c_void_p,),
        "ValidatorOptionsSetFriendlyNames": (None, c_void_p, c_bool),
        "ValidatorOptionsSetScalarBlockLayout": (None, c_void_p, c_bool),
        "ValidatorOptionsSetWorkgroupScalarBlockLayout": (None, c_void_p, c_bool),
        "ValidateWithOptions": (c_int, c_void_p, c_void_p, c_void_p, c_void_p),
        "BinaryToText": (c_int, c_void_p, c_char_p, c_size_t, c_int, c_void_p, c_void_p),
        "DiagnosticDestroy": (None, c_void_p),
        "BinaryDestroy": (None, c_void_p),
        "TextDestroy": (None, c_void_p),
    }
    return installed.bind(VALIDATOR, "spv", signatures)


@cache
def _optimizer() -> SimpleNamespace:
    signatures = {
        "Create": (c_void_p, c_int),
        "Destroy": (None, c_void_p),
        "RegisterPassesFromFlagsWhilePreservingTheInterface": (c_bool, c_void_p, c_void_p, c_size_t),
        "Run": (c_int, c_void_p, c_char_p, c_size_t, c_void_p, c_void_p),
        "OptionsCreate": (c_void_p,),
        "OptionsDestroy": (None, c_void_p),
        "OptionsSetRunValidator": (None, c_void_p, c_bool),
        "OptionsSetPreserveBindings": (None, c_void_p, c_bool),
        "OptionsSetPreserveSpecConstants": (None, c_void_p, c_bool),
    }
    return installed.bind(OPTIMIZER, "spvOptimizer", signatures)
