"""Imports the `vulkan` package so that it uses the toolchain's Vulkan loader, if there is one."""

import ctypes
import os
import sys
from contextlib import suppress
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from typing import Any

from vkiln.runtime import system


def import_vulkan(toolchain: Path) -> Any:
    """Return the `vulkan` module. Raises OSError if the machine has no loader at all."""
    for variable, additions in system.vulkan_search_paths(toolchain).items():
        entries = [*os.environ.get(variable, "").split(os.pathsep), *map(str, additions)]
        if additions:
            os.environ[variable] = os.pathsep.join(dict.fromkeys(filter(None, entries)))
    for loader in system.vulkan_loaders(toolchain):
        with suppress(OSError):
            # The package opens the loader by its bare name. Linux and Windows then give it this copy.
            ctypes.CDLL(str(loader))
            if not system.FINDS_LOADED_LIBRARIES and "vulkan" not in sys.modules:
                return _import_with(loader)
            break
    return import_module("vulkan")


class _RedirectedFfi:
    """Stands in for a cffi FFI object, and opens one library whatever name it is asked for."""

    def __init__(self, ffi: Any, library: Path) -> None:
        self._ffi, self._library = ffi, library

    def __getattr__(self, name: str) -> Any:
        return getattr(self._ffi, name)

    def dlopen(self, _name: str) -> Any:
        return self._ffi.dlopen(str(self._library))


def _import_with(loader: Path) -> Any:
    """Import `vulkan` with the loader at this path.

    The package has no setting for that. It takes its FFI object from a submodule, so that submodule is
    imported first, and its object is swapped for the duration of the import.
    """
    package = find_spec("vulkan")
    spec = package and PathFinder.find_spec("vulkan._vulkancache", package.submodule_search_locations)
    if not (spec and spec.loader):
        return import_module("vulkan")
    bindings: Any = module_from_spec(spec)
    spec.loader.exec_module(bindings)
    sys.modules[spec.name], ffi = bindings, bindings.ffi
    bindings.ffi = _RedirectedFfi(ffi, loader)
    vulkan: Any = import_module("vulkan")
    bindings.ffi = vulkan.ffi = vulkan._vulkan.ffi = ffi
    return vulkan
