"""GLSL, compiled by libshaderc in this process, because starting glslc costs far more than a compile."""

import ctypes
import os
import re
from ctypes import c_char_p, c_int, c_size_t, c_void_p
from functools import cache, lru_cache
from pathlib import Path
from types import SimpleNamespace

from vkiln.build_tools.errors import CompileError
from vkiln.build_tools.languages.interface import Compiled, Language, Preprocessed
from vkiln.build_tools.recipe import Defines, Recipe
from vkiln.build_tools.sources import Sources
from vkiln.build_tools.toolchain import installed
from vkiln.runtime import system
from vkiln.runtime.errors import ArgumentError, suggest

COMPUTE_SHADER, QUOTED_INCLUDE, VULKAN = 2, 0, 0
MAX_INCLUDE_DEPTH = 200
COMPUTED_INCLUDE = re.compile(rb"(?m)^([ \t]*#[ \t]*include[ \t]+)(\w+)")
PRAGMA_ONCE = re.compile(rb"(?m)^([ \t]*#[ \t]*)pragma[ \t]+once\b")
# What shaderc's preprocessed text does not show. A variant with any of this in its files is always compiled.
UNSEEN = [
    re.compile(rb"GL_(?:COMPUTE|VERTEX)_SHADER"),  # it preprocesses every source as a vertex shader
    re.compile(rb"__FILE__"),  # printed as a name, and compiled as a number
    # It drops the preprocessor's warnings, even with -Werror. These are their causes.
    re.compile(
        rb"#[ \t]*(?:define|undef)[ \t]+(?:\w*__|\w++[^\s(/\\])"
    ),  # a reserved name, or no space after it
    re.compile(rb"//.*\\\n"),  # a comment that swallows the next line
    re.compile(rb":[ \t]*warn\b"),  # an extension that warns of each use, even in an unused macro
]
LINE_DIRECTIVE = re.compile(rb'\n#line \d+(?: \d+| "[^"\n]*")?(?=\n)')

# glslc's flags, each as a shaderc_compile_options_* function and its arguments.
Setting = tuple[str, *tuple[int | bytes, ...]]
SETTINGS: dict[str, Setting] = {
    "-g": ("set_generate_debug_info",),
    "-w": ("set_suppress_warnings",),
    "-Werror": ("set_warnings_as_errors",),
    # shaderc's optimiser strips the names that callers bind by, so spirv-opt is run for these instead.
    **dict.fromkeys(["-O0", "-O", "-Os"], ("set_optimization_level", 0)),
    "-fauto-bind-uniforms": ("set_auto_bind_uniforms", 1),
    "-fauto-map-locations": ("set_auto_map_locations", 1),
    "-fnan-clamp": ("set_nan_clamp", 1),
    "-fpreserve-bindings": ("set_preserve_bindings", 1),
    **{f"--target-spv=spv1.{minor}": ("set_target_spirv", 1 << 16 | minor << 8) for minor in range(7)},
    **{f"-std={version}": ("set_forced_version_profile", version, 0) for version in (430, 440, 450, 460)},
    **{f"-std={version}core": ("set_forced_version_profile", version, 1) for version in (430, 440, 450, 460)},
    **{f"-std={version}es": ("set_forced_version_profile", version, 3) for version in (310, 320)},
}
# glslang enforces a few limits of its own, which are for the device to decide: the least and greatest texel
# offset, and the workgroup's size along each axis. The numbers are shaderc_limit's.
NO_LIMITS: list[Setting] = [
    ("set_limit", 17, -(2**31)),
    *(("set_limit", n, 2**31 - 1) for n in (18, 23, 24, 25)),
]
OVER_A_LIMIT = re.compile(r"gl_MaxComputeWorkGroupSize$|gl_MaxProgramTexelOffset\]", re.MULTILINE)


class IncludeResult(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("name_length", c_size_t),
        ("content", c_char_p),
        ("content_length", c_size_t),
        ("user_data", c_void_p),
    )


Resolver = ctypes.CFUNCTYPE(c_void_p, c_void_p, c_char_p, c_int, c_char_p, c_size_t)
Releaser = ctypes.CFUNCTYPE(None, c_void_p, c_void_p)
KEEP_RESULT = Releaser(lambda _user_data, _result: None)  # the Includer frees its own results


class Glsl(Language):
    name, title, suffixes = "glsl", "GLSL", (".comp", ".glsl")
    preprocesses = True

    def compiler(self) -> tuple[str, list[Path]]:
        libraries = ["shaderc"] if system.HAS_STATIC_COMPILERS else ["shaderc", "glslang"]
        return installed.version("shaderc"), list(map(installed.library, libraries))

    def translate(self, recipe: Recipe, defines: Defines, sources: Sources) -> Compiled:
        try:
            return _run("compile_into_spv", recipe, defines, sources, [])
        except CompileError as error:
            if not OVER_A_LIMIT.search(str(error)):
                raise
        # Shaders can read the limits, and may size an array by one. So they are lifted only now.
        return _run("compile_into_spv", recipe, defines, sources, NO_LIMITS)

    def preprocess(self, recipe: Recipe, defines: Defines, sources: Sources) -> Preprocessed | None:
        if "-g" in recipe.flags:  # the module then holds the source, comments and all
            return None
        try:
            text, _, inputs = _run("compile_into_preprocessed_text", recipe, defines, sources, [])
        except CompileError:
            return None
        files = [sources.read(name or sources.main) or b"" for name, _ in inputs]
        macros = [*defines.items(), *(flag[2:].split("=", 1) for flag in recipe.flags if flag[:2] == "-D")]
        preamble = "".join(f"#define {' '.join(macro)}\n" for macro in macros).encode()
        if any(map(_has_unseen, [*files, preamble])):
            return None
        return Preprocessed(_without_layout(text), inputs)

    def check_flag(self, flag: str) -> None:
        parse_flag(flag)

    def optimizer_flag(self, recipe: Recipe) -> str | None:
        levels = [flag for flag in recipe.flags if flag in ("-O", "-Os")]
        return levels[-1] if levels else super().optimizer_flag(recipe)

    def embeds_file_name(self, recipe: Recipe) -> bool:
        return "-g" in recipe.flags


LANGUAGE = Glsl()


def parse_flag(flag: str) -> Setting:
    if define := re.fullmatch(r"-D(\w+)(?:=(.*))?", flag):
        return _define(define[1], define[2] or "")
    if flag not in SETTINGS:
        hint = " Use the key `target`." if flag.startswith("--target-env") else suggest(flag, SETTINGS)
        raise ArgumentError(f"{flag} is not a GLSL flag that vkiln knows.{hint}")
    return SETTINGS[flag]


class Includer:
    """Answers the #include lines of one compile, and notes where it looked."""

    def __init__(self, sources: Sources, defines: Defines) -> None:
        self._sources, self._defines = sources, defines
        self._results: list[IncludeResult] = []
        self._guards: dict[Path, bytes] = {}
        self.looked_at: set[str] = set()

    def text(self, name: str) -> bytes | None:
        """A file as glslang gets it. glslang expands no macro after #include, so that is done here."""
        text = self._sources.read(name)
        if text and _holds(text, COMPUTED_INCLUDE):
            text = COMPUTED_INCLUDE.sub(lambda m: m[1] + self._defines.get(m[2].decode(), "").encode(), text)
        return self._guarded(name, text) if text and _holds(text, PRAGMA_ONCE) else text

    def _guarded(self, name: str, text: bytes) -> bytes:
        """glslang lacks `#pragma once`. As an include guard, it has no effect in a comment or a false #if."""
        path = self._sources.locate(name).resolve()
        is_first = path not in self._guards
        guard = self._guards.setdefault(path, b"VKILN_ONCE_%d" % len(self._guards))
        text = PRAGMA_ONCE.sub(rb"\1define " + guard, text)
        return text if is_first else b"#ifndef %s\n#line 1\n%s\n#endif\n" % (guard, text)

    def resolve(self, _user_data: int, header: bytes, kind: int, includer: bytes, depth: int) -> int:
        if depth > MAX_INCLUDE_DEPTH:
            return self._answer("", b"Includes nest over %d deep. Add include guards." % MAX_INCLUDE_DEPTH)
        beside = os.fsdecode(includer) if kind == QUOTED_INCLUDE else None
        for name in self._sources.candidates(os.fsdecode(header), beside):
            self.looked_at.add(name)
            if (text := self.text(name)) is not None:
                return self._answer(name, text)
        folders = ", ".join(map(str, self._sources.folders.values()))
        return self._answer("", os.fsencode(f"Not found in {folders}. Add its folder to `include`."))

    def _answer(self, name: str, content: bytes) -> int:
        """Without a name, the content is an error message."""
        encoded = os.fsencode(name)
        self._results.append(IncludeResult(encoded, len(encoded), content, len(content), None))
        return ctypes.addressof(self._results[-1])


def _run(step: str, recipe: Recipe, defines: Defines, sources: Sources, limits: list[Setting]) -> Compiled:
    api = _api()
    includer = Includer(sources, defines)
    resolver = Resolver(includer.resolve)
    text = includer.text(sources.main) or b""
    settings: list[Setting] = [
        ("set_target_env", VULKAN, 1 << 22 | int(recipe.target[-1]) << 12),
        *(_define(name, value) for name, value in defines.items()),
        *map(parse_flag, recipe.flags),
        *limits,
    ]
    options = api.compile_options_initialize()
    for function, *arguments in settings:
        getattr(api, f"compile_options_{function}")(options, *arguments)
    api.compile_options_set_include_callbacks(options, resolver, KEEP_RESULT, None)
    name = os.fsencode(sources.main)
    result = getattr(api, step)(_compiler(), text, len(text), COMPUTE_SHADER, name, b"main", options)
    try:
        messages = sources.with_real_paths(api.result_get_error_message(result).decode(errors="replace"))
        if api.result_get_compilation_status(result):
            raise CompileError(messages.strip())
        output = ctypes.string_at(api.result_get_bytes(result), api.result_get_length(result))
        return Compiled(output, messages.strip(), sources.inputs(includer.looked_at))
    finally:
        api.result_release(result)
        api.compile_options_release(options)


def _without_layout(text: bytes) -> bytes:
    """Drop line numbers, blank lines and indents. Strings can hold those too, so their span is left alone."""
    text = LINE_DIRECTIVE.sub(b"", text)
    before, quote, rest = text.partition(b'"')
    strings, _, after = rest.rpartition(b'"')
    before, after = (
        b"\n".join(filter(None, map(bytes.strip, part.split(b"\n")))) for part in (before, after)
    )
    return quote.join([before, strings, after])


@lru_cache(maxsize=1024)
def _has_unseen(text: bytes) -> bool:
    return any(pattern.search(text) for pattern in UNSEEN)


@lru_cache(maxsize=1024)
def _holds(text: bytes, pattern: re.Pattern[bytes]) -> bool:
    return bool(pattern.search(text))


def _define(name: str, value: str) -> Setting:
    macro, text = name.encode(), value.encode()
    return "add_macro_definition", macro, len(macro), text, len(text)


@cache
def _compiler() -> int:
    return int(_api().compiler_initialize())


@cache
def _api() -> SimpleNamespace:
    setters = {
        f"compile_options_{name}": (None, c_void_p, *[c_int] * len(rest)) for name, *rest in SETTINGS.values()
    }
    step = (c_void_p, c_void_p, c_char_p, c_size_t, c_int, c_char_p, c_char_p, c_void_p)
    signatures = {
        "compiler_initialize": (c_void_p,),
        "compile_options_initialize": (c_void_p,),
        "compile_options_release": (None, c_void_p),
        "compile_options_set_target_env": (None, c_void_p, c_int, c_int),
        "compile_options_set_limit": (None, c_void_p, c_int, c_int),
        "compile_options_add_macro_definition": (None, c_void_p, c_char_p, c_size_t, c_char_p, c_size_t),
        "compile_options_set_include_callbacks": (None, c_void_p, Resolver, Releaser, c_void_p),
        "compile_into_spv": step,
        "compile_into_preprocessed_text": step,
        "result_get_compilation_status": (c_int, c_void_p),
        "result_get_error_message": (c_char_p, c_void_p),
        "result_get_bytes": (c_void_p, c_void_p),
        "result_get_length": (c_size_t, c_void_p),
        "result_release": (None, c_void_p),
    }
    return installed.bind("shaderc", "shaderc_", signatures | setters)
