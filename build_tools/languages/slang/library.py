"""Slang's compiler, loaded from the slangpy package. Importing that package would load a graphics API."""

import ctypes
import json
import os
from collections.abc import Callable
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_size_t, c_uint32, c_void_p
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple
from uuid import UUID

from vkiln.build_tools.errors import ToolchainError

OK, NO_INTERFACE, NOT_FOUND = 0, 0x80004002, 0x82000005
FILE_SYSTEM = UUID("003a09fc-3a4d-4ba0-ad60-1fd863a915ab").bytes_le  # ISlangFileSystem
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "spCreateSession": (c_void_p, c_char_p),
    "spCreateCompileRequest": (c_void_p, c_void_p),
    "spDestroyCompileRequest": (None, c_void_p),
    "spSetFileSystem": (None, c_void_p, c_void_p),
    "spProcessCommandLineArguments": (c_int, c_void_p, POINTER(c_char_p), c_int),
    "spCompile": (c_int, c_void_p),
    "spGetDiagnosticOutput": (c_char_p, c_void_p),
    "spGetCompileRequestCode": (c_void_p, c_void_p, POINTER(c_size_t)),
    "spGetReflection": (c_void_p, c_void_p),
    "spReflection_ToJson": (c_int, c_void_p, c_void_p, POINTER(c_void_p)),
    "slang_createBlob": (c_void_p, c_char_p, c_size_t),
}

INSTALL = "Run `pip install 'vkiln[slang]'`, or leave them out with `--languages glsl,opencl,spirv`."

Read = Callable[[str], bytes | None]


class Output(NamedTuple):
    spirv: bytes
    log: str
    reflection: dict[str, Any]  # as slangc's -reflection-json writes it; empty if the compile failed


def find() -> Path:
    package = find_spec("slangpy")
    folder = Path(package.origin).parent if package and package.origin else None
    if folder and (found := sorted(folder.glob("*slang-compiler*"))):
        return found[0]
    raise ToolchainError(f"HLSL and Slang need the compiler in slangpy 0.43 or later. {INSTALL}")


class FileSystem:
    """A COM object through which Slang reads every file, so that none escapes the cache's notice."""

    def __init__(self, read: Read) -> None:
        self._read = read
        self._methods = [
            CFUNCTYPE(c_uint32, c_void_p, c_void_p, POINTER(c_void_p))(self._query_interface),
            *[CFUNCTYPE(c_uint32, c_void_p)(lambda _: 1)] * 2,  # addRef and release: Python owns it
            CFUNCTYPE(c_void_p, c_void_p, c_void_p)(self._cast_as),
            CFUNCTYPE(c_uint32, c_void_p, c_char_p, POINTER(c_void_p))(self._load_file),
        ]
        self._table = (c_void_p * 5)(*(ctypes.cast(method, c_void_p) for method in self._methods))
        self.pointer = ctypes.pointer(ctypes.pointer(self._table))

    def _cast_as(self, this: int, interface: int) -> int | None:
        return this if ctypes.string_at(interface, 16) == FILE_SYSTEM else None

    def _query_interface(self, this: int, interface: int, result: Any) -> int:
        result[0] = self._cast_as(this, interface)
        return OK if result[0] else NO_INTERFACE

    def _load_file(self, _this: int, path: bytes, blob: Any) -> int:
        if (text := self._read(os.fsdecode(path))) is None:
            return NOT_FOUND
        text = text or b"\n"  # Slang makes no blob of nothing
        blob[0] = _api().slang_createBlob(text, len(text))
        return OK


def run(arguments: list[str], read: Read) -> Output:
    """Do what slangc does with these arguments."""
    api, files = _api(), FileSystem(read)
    words = (c_char_p * len(arguments))(*map(os.fsencode, arguments))
    request = api.spCreateCompileRequest(_session())
    try:
        api.spSetFileSystem(request, files.pointer)
        parsed = api.spProcessCommandLineArguments(request, words, len(words)) >= 0
        compiled = parsed and api.spCompile(request) >= 0
        log = (api.spGetDiagnosticOutput(request) or b"").decode(errors="replace")
        size, blob = c_size_t(), c_void_p()
        if not compiled:
            return Output(b"", log, {})
        code = api.spGetCompileRequestCode(request, size)
        api.spReflection_ToJson(api.spGetReflection(request), None, blob)
        return Output(
            ctypes.string_at(code, size.value) if code else b"", log, json.loads(_take(blob), strict=False)
        )
    finally:
        api.spDestroyCompileRequest(request)


def _take(blob: c_void_p) -> str:
    """Read an ISlangBlob, and release it."""
    table = ctypes.cast(blob, POINTER(POINTER(c_void_p)))[0]
    release, pointer, size = (CFUNCTYPE(c_size_t, c_void_p)(table[index]) for index in (2, 3, 4))
    data = ctypes.string_at(pointer(blob), size(blob))
    release(blob)
    return data.decode(errors="replace")


@cache
def _session() -> int:
    return int(_api().spCreateSession(None))


@cache
def _api() -> SimpleNamespace:
    try:
        loaded = ctypes.CDLL(str(find()))
        functions = {name: loaded[name] for name in SIGNATURES}
    except (OSError, AttributeError) as error:
        raise ToolchainError(f"Cannot load Slang's compiler: {error}. {INSTALL}") from None
    for name, (result, *arguments) in SIGNATURES.items():
        functions[name].restype, functions[name].argtypes = result, arguments
    return SimpleNamespace(**functions)
