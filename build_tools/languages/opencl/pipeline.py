"""OpenCL C to SPIR-V, in three runs of clspv: its front end, its optimiser and its back end.

The passes with which clspv lowers pointers and long vectors give wrong code. They are turned off, and the
package `ir` does their work between the second run and the third.
"""

import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from vkiln.build_tools.errors import CompileError
from vkiln.build_tools.languages.opencl import builtins, clang_log, clspv, flags, ir, parameters, placeholders
from vkiln.build_tools.languages.opencl.clspv import ClspvError
from vkiln.build_tools.languages.opencl.ir.syntax import UnsupportedError
from vkiln.build_tools.recipe import Defines, Recipe
from vkiln.build_tools.sources import Sources
from vkiln.build_tools.toolchain import spirv_tools
from vkiln.runtime import system
from vkiln.runtime.spirv.binary import InvalidShaderError

REPLACED_PASSES = (
    "three-element-vector-lowering", "normalize-global-variables", "replace-pointer-bitcast",
    "lower-private-pointer-phi", "hide-constant-loads", "unhide-constant-loads", "undo-instcombine",
    "undo-truncate-to-odd-integer", "structurize-gep", "destructurize-gep", "logical-pointer-to-int",
    "set-image-metadata",
    "opencl-inliner",  # the addresses that it folds are then misread, once parameters join the push constants
)  # fmt: skip
EARLY_PASSES = (
    "annotation-to-metadata", "zero-initialize-allocas", "kernel-argnames-to-metadata",
    "add-function-attributes", "auto-pod-args", "declare-push-constants", "define-opencl-workitem-builtins",
    "printf-pass", "undo-byval", "undo-sret", "cluster-pod-kernel-args-pass", "replace-opencl-builtin",
    "fixup-builtins", "lower-addrspacecast", "infer-address-spaces", "instcombine", "sroa",
)  # fmt: skip
LATE_PASSES = (
    "simplify-pointer-bitcast", "long-vector-lowering", "replace-llvm-intrinsics", "undo-bool",
    "lower-switch", "structurizecfg", "fixup-structured-cfg", "reorder-basic-blocks",
    "undo-gep-constantexpr", "splat-arg", "undo-translate-sampler-fold", "cluster-constants",
    "share-module-scope-vars", "specialize-image-types", "allocate-descriptors", "direct-resource-access",
    "remove-unused-arguments", "splat-selection-condition", "signed-compare-fixup", "scalarize",
    "rewrite-inserts-pass", "ubo-type-transform", "spirv-producer",
)  # fmt: skip
# Passes to leave out of the optimiser, tried in turn. Each attempt stays closer to the source than the last.
ATTEMPTS: tuple[list[str], ...] = (
    [],
    ["instcombine", "aggressive-instcombine"],
    ["instcombine", "aggressive-instcombine", "jump-threading", "simple-loop-unswitch", "loop-rotate", "gvn"],
)
# A loop that is replaced by a formula may need 65 bits, and one that is replaced by a memmove gains nothing.
OPTIMIZER_FLAGS = ["-replexitval=never", "-opt-disable=loop-idiom"]
DUMP_FLAGS = ["-print-after=strip-freeze", "-ir-dump-directory=dump"]  # printing to the log is far slower
NOT_FOR_PUSH_CONSTANTS = re.compile("not supported in push constants|push constant size|must be aligned")


class Pipeline:
    """One compile, in a folder of its own."""

    def __init__(self, recipe: Recipe, defines: Defines, sources: Sources, folder: Path) -> None:
        self._recipe, self._sources, self._folder = recipe, sources, folder
        self._flags = flags.of(recipe)
        self._source_flags = [f"-I{link}" for link in sources.folders]
        self._source_flags += [f"-D{name}={value}" for name, value in defines.items()]
        if flags.has(self._flags, "uniform-workgroup-size"):
            self._source_flags.append("-Dget_enqueued_local_size=get_local_size")
        for link, target in sources.folders.items():
            system.link_folder(folder / link, target)

    def compile(self) -> tuple[bytes, str]:
        """Return the module and clang's log, or raise CompileError."""
        code, log = self._front_end()
        try:
            spirv = self._to_spirv(code)
            if parameters.misplaces_values(spirv):
                self._flags.append("-cluster-pod-kernel-args=0")  # each value then has a buffer of its own
                spirv = self._to_spirv(code)
            return parameters.declare(spirv, self._debug_code), log
        except UnsupportedError as error:
            raise CompileError(f"{self._place_of(error)}: error: {error}.") from None

    def _front_end(self, *extra: str) -> tuple[str, str]:
        main = clang_log.main_file(self._sources.main, self._recipe.flags)
        arguments = [*self._source_flags, *self._flags, *extra, "-output-format=ll"]
        try:
            code, log = clspv.run(self._folder, clang_log.MAIN_NAME, main, arguments)
        except ClspvError as error:
            if NOT_FOR_PUSH_CONSTANTS.search(error.log) and "-pod-pushconstant" in self._flags:
                self._flags.remove("-pod-pushconstant")  # clspv then finds a way to pass them
                return self._front_end(*extra)
            messages = clang_log.messages(error.log, self._sources)
            if error.crashed or "error" not in messages:
                messages += f"\nerror: {error}."
            raise CompileError(messages.strip()) from None
        if not code:
            raise CompileError("error: the output of clspv is not a module: it has 0 bytes.")
        return os.fsdecode(code), log

    def _debug_code(self) -> str:
        return self._front_end(*([] if "-g" in self._flags else ["-g"]))[0]

    def _replacements_code(self, text: str, arguments: list[str]) -> str:
        try:
            code, _ = clspv.run(self._folder, "builtins.cl", text, [*arguments, "-output-format=ll"])
        except ClspvError as error:
            raise CompileError(f"{error.log}error: {error} on vkiln's built-in functions.") from None
        return os.fsdecode(code)

    def _to_spirv(self, code: str) -> bytes:
        code = ir.prepare(builtins.replace(code, self._flags, self._replacements_code))
        refusals, faults, legal = [], [], ""
        for left_out in ATTEMPTS:
            try:
                legal, needed = self._optimize(code, left_out)
                return self._back_end(legal, needed)
            except UnsupportedError as error:
                refusals.append(error)
            except (ClspvError, CompileError) as error:
                faults.append(str(error).removeprefix("error: "))
        if refusals:
            raise refusals[0]
        ir.blame_call(legal, self._compiles)
        raise UnsupportedError(f"the compiler failed on this kernel: {faults[0]}")

    def _compiles(self, code: str) -> bool:
        with suppress(ClspvError, CompileError):
            return bool(self._back_end(code))
        return False

    def _optimize(self, code: str, left_out: list[str]) -> tuple[str, list[str]]:
        disabled = ",".join([*REPLACED_PASSES, *LATE_PASSES, *left_out])
        arguments = ["-x=ir", *self._flags, *OPTIMIZER_FLAGS, *DUMP_FLAGS, f"-opt-disable={disabled}"]
        shutil.rmtree(self._folder / "dump", ignore_errors=True)
        clspv.run(self._folder, "source.ll", code, arguments)
        if not (dump := next(self._folder.glob("dump/*"), None)):
            raise CompileError("this clspv does not print its IR")
        return ir.legalize(os.fsdecode(dump.read_bytes()), flags.has(self._flags, "constant-args-ubo"))

    def _back_end(self, code: str, needed: Sequence[str] = ()) -> bytes:
        kept = [flag for flag in self._flags if not re.fullmatch(r"--?O=?\w", flag)]
        disabled = ",".join([*REPLACED_PASSES, *EARLY_PASSES])
        spirv, _ = clspv.run(
            self._folder, "legal.ll", code, ["-x=ir", *kept, "-O0", f"-opt-disable={disabled}"]
        )
        with suppress(InvalidShaderError):  # a malformed module is left for the validator to describe
            spirv = placeholders.resolve(builtins.repair(spirv), needed)
        spirv_tools.validate(spirv, self._recipe.target)
        return spirv

    def _place_of(self, error: UnsupportedError) -> str:
        """The file and line of a refusal. Only a compile with debug information can tell them."""
        if not flags.has(self._flags, "g"):
            try:
                with suppress(CompileError):
                    self._to_spirv(self._debug_code())
            except UnsupportedError as again:
                error = again
        return self._sources.with_real_paths(error.location) or str(self._recipe.source)
