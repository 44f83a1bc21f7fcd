"""Everything that decides how one source is compiled, apart from its defines."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from vkiln.runtime import paths
from vkiln.runtime.errors import ArgumentError

LANGUAGE_OF_SUFFIX = {".comp": "glsl", ".glsl": "glsl", ".cl": "opencl"}
LANGUAGES = ("glsl", "opencl")
SPIRV_OF_TARGET = {
    "vulkan1.0": "1.0",
    "vulkan1.1": "1.3",
    "vulkan1.2": "1.5",
    "vulkan1.3": "1.6",
    "vulkan1.4": "1.6",
}
DEFAULT_TARGET = "vulkan1.2"
SHIPPED_HEADERS = paths.KERNEL_SOURCES / "common"

# Raise this when vkiln makes different bytes from the same inputs: it retires every cache entry.
REVISION = 2

Defines = dict[str, str]


def fingerprint(*parts: object) -> str:
    """Hash anything that JSON can hold."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def language_of(source: Path) -> str:
    if (suffix := source.suffix.lower()) not in LANGUAGE_OF_SUFFIX:
        raise ArgumentError(f"{source.name} must end in .comp or .glsl (GLSL), or in .cl (OpenCL C).")
    return LANGUAGE_OF_SUFFIX[suffix]


@dataclass(frozen=True)
class Recipe:
    source: Path
    include: tuple[Path, ...] = ()
    entry: str | None = None
    target: str = DEFAULT_TARGET
    flags: tuple[str, ...] = ()
    optimize: bool = False
    preserve_nan: bool = False
    debug: bool = False

    @property
    def language(self) -> str:
        return language_of(self.source)

    @property
    def folders(self) -> tuple[Path, ...]:
        """The search path for includes."""
        return (self.source.parent, *self.include, SHIPPED_HEADERS)

    @property
    def passes(self) -> str | None:
        """The flag for spirv-opt, if it is to run."""
        levels = [flag for flag in self.flags if flag in ("-O", "-Os") and self.language == "glsl"]
        return levels[-1] if levels else "-O" if self.optimize else None

    def fingerprint(self, compiler: str) -> str:
        """Hash the recipe without its paths. What the paths lead to is tracked by `Sources`."""
        # The file's name reaches a module only through debug information and OpenCL C's __FILE__.
        name = self.source.name if self.language == "opencl" or "-g" in self.flags else ""
        settings = (self.entry, self.target, self.flags, self.optimize, self.preserve_nan, self.debug)
        return fingerprint(REVISION, compiler, name, len(self.include), settings)
