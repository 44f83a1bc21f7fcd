"""Finding, loading and identifying the files that `vkiln setup` installed."""

import ctypes
import hashlib
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from vkiln.build_tools.errors import ToolchainError
from vkiln.build_tools.recipe import fingerprint
from vkiln.runtime import paths, system
from vkiln.runtime.files import write_atomically


def library(name: str) -> Path:
    """The shared library that Linux calls libNAME.so."""
    return _required(system.shared_library(paths.toolchain(), name))


def program(name: str) -> Path:
    return _required(system.program(paths.toolchain(), name))


def version(package: str) -> str:
    """A package's name and version, such as "shaderc 2026.3"."""
    records = paths.toolchain().glob(f"conda-meta/{package}-*.json")
    return " ".join(next(records, Path(package)).name.rsplit("-", 2)[:2])


def bind(name: str, prefix: str, signatures: dict[str, tuple[Any, ...]]) -> SimpleNamespace:
    """Load a library, and declare its functions as (result, *arguments), named without their prefix."""
    try:
        loaded = ctypes.CDLL(str(library(name)))
    except OSError as error:
        raise ToolchainError(
            f"Cannot load the shader compiler: {error}. Run `vkiln setup --force`."
        ) from None
    functions = SimpleNamespace()
    for short_name, (result, *arguments) in signatures.items():
        function = loaded[prefix + short_name]
        function.restype, function.argtypes = result, arguments
        setattr(functions, short_name, function)
    return functions


def file_hash(path: Path) -> str:
    """A compiler can be over 100 MB, so its hash is remembered for as long as the file is untouched."""
    stat = path.stat()
    key = fingerprint(str(path), stat.st_ino, stat.st_size, stat.st_ctime_ns, stat.st_mtime_ns)
    note = paths.user_cache() / "hashes" / key
    with suppress(OSError):
        if len(remembered := note.read_bytes()) == 32:
            return remembered.hex()
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").digest()
    if stat.st_size > 1 << 20:
        with suppress(OSError):
            write_atomically(note, digest)
    return digest.hex()


def _required(path: Path) -> Path:
    if not path.is_file():
        raise ToolchainError(f"The shader compiler is not installed: {path} is missing. Run `vkiln setup`.")
    return path
