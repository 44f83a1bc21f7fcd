"""Exports a library as `.spv` files, each with its reflection in JSON."""

import hashlib
import json
from collections.abc import Container
from pathlib import Path
from urllib.parse import quote

from vkiln.build_tools.errors import ForeignFileError
from vkiln.build_tools.export.interface import as_json
from vkiln.build_tools.export.strip import without_names
from vkiln.runtime.errors import ArgumentError
from vkiln.runtime.files import write_if_changed
from vkiln.runtime.library import Library
from vkiln.runtime.library_format import AxisValue, label, spell

VERSION = 1
LISTING_NAME = "export.vkiln.json"
MAX_STEM = 200


def export_files(
    library: Library, names: list[str], folder: Path, *, strip: bool = False, left_out: Container[str] = ()
) -> int:
    """Write each variant and its reflection, and remove what an earlier export wrote that is gone now."""
    library.verify()
    stems = [
        _stem(name, v) for name in names for v in library.variants(name) if label(name, v) not in left_out
    ]
    files = {stem + suffix for stem in stems for suffix in (".spv", ".json")}
    earlier = _read_listing(folder)
    if foreign := sorted(name for name in files - earlier if (folder / name).exists()):
        raise ForeignFileError(folder / foreign[0])
    _write_listing(folder, earlier | files)  # first, so that an interrupted export still knows its files
    if (folder / LISTING_NAME.upper()).exists():  # this file system ignores letter case
        _refuse_case_twins(stems, folder)
    shaders = (shader for name in names for shader in library.shaders(name) if shader.label not in left_out)
    for stem, shader in zip(stems, shaders, strict=True):
        spirv = without_names(shader.spirv) if strip else shader.spirv
        write_if_changed(folder / f"{stem}.spv", spirv)
        write_if_changed(folder / f"{stem}.json", json.dumps(as_json(shader, spirv), indent=2).encode())
    for path in folder.iterdir():
        if path.name in earlier and path.name not in files:
            path.unlink()
    _write_listing(folder, files)
    return len(stems)


def _refuse_case_twins(stems: list[str], folder: Path) -> None:
    seen: dict[str, str] = {}
    for stem in stems:
        if (twin := seen.setdefault(stem.lower(), stem)) != stem:
            raise ArgumentError(
                f"{twin} and {stem} are one file name in {folder}. Rename one, or export a header."
            )


def _stem(name: str, variant: dict[str, AxisValue]) -> str:
    stem = ".".join([name, *(f"{axis}={quote(spell(value), safe='')}" for axis, value in variant.items())])
    if len(stem) <= MAX_STEM:
        return stem
    return f"{stem[: MAX_STEM - 17]}~{hashlib.sha256(stem.encode()).hexdigest()[:16]}"


def _read_listing(folder: Path) -> set[str]:
    path = folder / LISTING_NAME
    try:
        listing = json.loads(path.read_bytes())
        if listing["version"] > VERSION:
            raise ArgumentError(
                f"{path} has version {listing['version']}, from a newer vkiln. Upgrade vkiln."
            )
        return set(listing["files"])
    except FileNotFoundError:
        return set()
    except (ValueError, KeyError, TypeError):
        raise ArgumentError(f"{path} is damaged. Export to an empty folder.") from None


def _write_listing(folder: Path, files: set[str]) -> None:
    listing = {"version": VERSION, "files": sorted(files)}
    write_if_changed(folder / LISTING_NAME, json.dumps(listing, indent=2).encode())
