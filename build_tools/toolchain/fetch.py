"""Fetching the pinned compilers, Vulkan loader, validation layer, driver and PoCL from conda-forge."""

import asyncio
import json
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from filelock import FileLock
from rattler import VirtualPackage, install, solve

from vkiln.build_tools.errors import ToolchainError
from vkiln.build_tools.toolchain.private_runtime import is_private, make_private
from vkiln.runtime import paths, system

CHANNEL = "conda-forge"
MOVING = "On Linux and macOS, XDG_CACHE_HOME moves it."
PINS = {
    "shaderc": "2026.3",
    "glslang": "16.6.0",
    "spirv-tools": "2026.4",
    "libvulkan-loader": "1.4.357.0",
    "mesa-lavapipe": "26.2.3",
    **({"vulkan-validation-layers": "1.4.341.0"} if system.HAS_VALIDATION_LAYER else {}),
}
POCL_PINS = {"pocl-cpu": "7.1"}


def is_complete(prefix: Path, pins: Mapping[str, str] = PINS) -> bool:
    """Whether the pinned packages are there, and every file of every package at its full size."""
    try:
        records = [json.loads(path.read_bytes()) for path in prefix.glob("conda-meta/*.json")]
        files = [file for record in records for file in record["paths_data"]["paths"]]
        return (
            (is_private(prefix) or not system.HAS_LIBSTDCXX)
            and pins.items() <= {(record["name"], record["version"]) for record in records}
            and all(
                (prefix / file["_path"]).lstat().st_size == file["size_in_bytes"]
                or file["path_type"] != "hardlink"
                for file in files
            )
        )
    except (OSError, ValueError, KeyError):
        return False


def set_up(*, force: bool = False) -> Path:
    return _fill(paths.toolchain(), PINS, "the toolchain", force)


def set_up_pocl(*, force: bool = False) -> Path:
    """PoCL has a prefix of its own, as it needs other versions of LLVM and SPIRV-Tools."""
    return _fill(paths.pocl(), POCL_PINS, "PoCL", force)


def _fill(prefix: Path, pins: Mapping[str, str], what: str, force: bool) -> Path:
    """Install into a temporary folder and rename it, so that an interruption leaves no partial prefix."""
    staging, retired = prefix.with_suffix(".partial"), prefix.with_suffix(".old")
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(prefix.with_suffix(".lock")):
            for leftover in staging, retired:
                shutil.rmtree(leftover, ignore_errors=True)
            if force or not is_complete(prefix, pins):
                print(f"Fetching {what} from {CHANNEL} into {prefix}", file=sys.stderr)
                asyncio.run(_install(staging, prefix, pins, what))
                if system.HAS_LIBSTDCXX:
                    make_private(staging)
                if prefix.exists():
                    prefix.rename(retired)
                staging.rename(prefix)
                shutil.rmtree(retired, ignore_errors=True)
    except OSError as error:
        raise ToolchainError(f"Cannot set up {prefix}: {error.strerror}. {MOVING}") from None
    return prefix


async def _install(staging: Path, prefix: Path, pins: Mapping[str, str], what: str) -> None:
    # Installed files are hard links to the downloads. If those were kept, a repair would reuse damaged files.
    downloads = staging / ".downloads"
    try:
        specs = [f"{name} =={version}" for name, version in pins.items()]
        records = await solve([CHANNEL], specs, virtual_packages=VirtualPackage.detect())
        await install(
            records,
            staging,
            cache_dir=downloads,
            alternative_target_prefix=prefix,
            show_progress=sys.stderr.isatty(),
        )
    except Exception as error:  # rattler's errors have no common base
        raise ToolchainError(
            f"Cannot fetch {what} from {CHANNEL}: {error}\n"
            "Check the network connection and the free disk space, then run `vkiln setup` again."
        ) from None
    shutil.rmtree(downloads)
