"""Everything that decides how one source is compiled, apart from its defines."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from vkiln.runtime import paths
from vkiln.runtime.library_format import AxisValue

SPIRV_OF_TARGET = {
    "vulkan1.0": "1.0",
    "vulkan1.1": "1.3",
    "vulkan1.2": "1.5",
    "vulkan1.3": "1.6",
    "vulkan1.4": "1.6",
}
DEFAULT_TARGET = "vulkan1.2"
TEMPLATE_SUFFIX = ".j2"
SHIPPED_HEADERS = paths.KERNEL_SOURCES / "common"

Defines = dict[str, str]


def fingerprint(*parts: object) -> str:
    """Hash anything that JSON can hold."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


@dataclass(frozen=True)
class Recipe:
    source: Path
    language: str
    include: tuple[Path, ...] = ()
    entry: str | None = None
    target: str = DEFAULT_TARGET
    flags: tuple[str, ...] = ()
    optimize: bool = False
    preserve_nan: bool = False
    debug: bool = False
    values: tuple[tuple[str, AxisValue], ...] = ()  # what a template is rendered with

    @property
    def is_template(self) -> bool:
        return self.source.name.lower().endswith(TEMPLATE_SUFFIX)

    @property
    def folders(self) -> tuple[Path, ...]:
        """The search path for includes."""
        return (self.source.parent, *self.include, SHIPPED_HEADERS)
