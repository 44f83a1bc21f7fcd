"""Calling C libraries."""

import ctypes
from types import SimpleNamespace
from typing import Any


def bind(library: ctypes.CDLL, prefix: str, signatures: dict[str, tuple[Any, ...]]) -> SimpleNamespace:
    """Declare functions, each as (result, *arguments), and return them without their common prefix."""
    functions = SimpleNamespace()
    for name, (result, *arguments) in signatures.items():
        function = library[prefix + name]
        function.restype, function.argtypes = result, arguments
        setattr(functions, name, function)
    return functions
