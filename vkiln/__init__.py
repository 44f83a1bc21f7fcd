"""Ahead-of-time shader builds, a thin runtime and benchmarks for Vulkan compute.

Names are imported on first use, so that building never loads Vulkan and running never loads SCons.
"""

from importlib import import_module
from typing import Any

_NAMES_BY_MODULE = {
    "runtime.errors": ["Error", "ArgumentError", "UnsupportedError"],
    "runtime.driver.errors": [
        *("NoDeviceError", "OutOfMemoryError", "WaitTimeoutError"),
        *("DeviceLostError", "ClosedError", "ValidationError"),
    ],
    "runtime.reflection": ["InvalidShaderError"],
    "runtime.work": ["Steps"],
    "runtime.library": ["Library", "Shader"],
    "runtime.device": ["Device", "list_devices"],
    "build_tools.tool": ["scons_tool"],
    "kernels.conv.host": ["Conv2d"],
    "kernels.postops.host": ["PostOps"],
    "kernels.postops.chain": ["Chain"],
    "kernels.convert.host": ["Convert"],
    "kernels.pool.host": ["Pool2d"],
    "kernels.reduce.host": ["Reduce"],
    "kernels.mlp.host": ["MLP"],
    "bench.case": ["Case"],
    "bench.verify.interval": ["Interval"],
}
_MODULE_OF = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'vkiln' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"vkiln.{_MODULE_OF[name]}"), name)
    return value
