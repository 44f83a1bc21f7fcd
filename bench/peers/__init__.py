"""Other libraries, driven on their fastest documented paths. Each is imported only when it is measured."""

from collections.abc import Mapping
from importlib import import_module, metadata
from typing import Any

from vkiln.bench.core.benchmark import Metadata
from vkiln.runtime.errors import UnsupportedError


def require(package: str) -> Any:
    """Import a peer, or skip the benchmark that needs it."""
    try:
        return import_module(package)
    except ImportError as error:
        missing = error.name == package
        raise UnsupportedError(f"{package} is missing" if missing else f"{package}: {error}") from error


def version(package: str) -> Metadata:
    return {"peer_version": f"{package} {metadata.version(package)}"}


def find_device(package: str, name: str, devices: Mapping[str, Any]) -> Any:
    """A peer is only ever timed on the device that vkiln runs on."""
    if name not in devices:
        raise UnsupportedError(f"{package} does not find the device {name}")
    return devices[name]
