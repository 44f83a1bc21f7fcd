"""Where vkiln keeps what it fetches and builds."""

import os
from pathlib import Path

from platformdirs import user_cache_path, user_data_path

KERNEL_SOURCES = Path(__file__).resolve().parent.parent / "kernels"


def user_cache() -> Path:
    """The user's cache folder for vkiln: ~/.cache/vkiln on Linux, and the usual place on other systems."""
    return user_cache_path("vkiln", appauthor=False)


def toolchain() -> Path:
    """The prefix that `vkiln setup` fills: compilers, loader, validation layer and software driver."""
    return user_cache() / "toolchain"


def pocl() -> Path:
    """The prefix that `vkiln setup --pocl` fills."""
    return user_cache() / "pocl"


def compile_cache() -> Path:
    """Where builds cache compiled variants."""
    return Path(os.environ.get("VKILN_CACHE") or user_cache() / "compiled")


def tuning() -> Path:
    """The user's own winners. They took time to measure, so they are not kept in the cache."""
    named = os.environ.get("VKILN_TUNING", "")  # "off" only tells the built-in operators not to look
    return user_data_path("vkiln", appauthor=False) / "tuning.json" if named in ("", "off") else Path(named)


def builtin_output() -> Path:
    """Where a build that names no output folder puts the built-in kernels."""
    root = KERNEL_SOURCES.parent
    return root / "build" / "shaders" if (root / "SConstruct").is_file() else user_cache() / "shaders"


def builtin_library() -> Path:
    """Where the built-in kernels load from when the caller names no library."""
    return Path(os.environ.get("VKILN_LIBRARY") or builtin_output())
