"""Ahead-of-time shader builds, a thin runtime and benchmarks for Vulkan compute.

`__init__.pyi` lists the public names. Each is imported on first use, so that building never loads Vulkan
and running never loads SCons.
"""

import re
from importlib import import_module
from pathlib import Path

__version__ = "0.1.0"

_HERE = Path(__file__).parent
# A wheel holds runtime/, kernels/ and the rest inside this folder. In a clone they lie beside it.
if not (_HERE / "runtime").is_dir():
    __path__.append(str(_HERE.parent))

_EXPORTS = re.findall(r"(?m)^from (\S+) import (\w+) as \2$", (_HERE / "__init__.pyi").read_text("utf-8"))
_MODULE_OF = {name: module for module, name in _EXPORTS}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> object:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'vkiln' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(_MODULE_OF[name]), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
