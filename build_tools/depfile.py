"""Tells Make and Ninja what a library depends on, so that they run vkiln only when it may have work to do."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import vkiln
from vkiln.build_tools.builder import Build
from vkiln.build_tools.languages import interface, languages
from vkiln.build_tools.manifest.reader import find_manifests, searched_folders
from vkiln.build_tools.toolchain import spirv_tools
from vkiln.runtime import paths
from vkiln.runtime.errors import ArgumentError
from vkiln.runtime.files import write_if_changed
from vkiln.runtime.library_format import read_index


def write_depfile(path: Path, target: Path, build: Build, places: Iterable[Path]) -> None:
    """Call this after `build` has succeeded. `places` are where it looked for manifests."""
    found = [*_manifests(places, build.output), *_sources(build), *_compilers(build)]
    write_if_changed(path, os.fsencode(rules(target, sorted({_watched(each) for each in found}))))


def rules(target: Path, prerequisites: list[Path]) -> str:
    """Each prerequisite also gets an empty rule, without which Make would stop once it is deleted."""
    listed = " \\\n  ".join([f"{_escape(target)}:", *map(_escape, prerequisites)])
    # Make would take a target with `=` in it for an assignment, and one with `%` for a pattern.
    empty = [f"{_escape(path)}:" for path in prerequisites if not {*"=%"} & {*str(path)}]
    return "\n".join([listed, *empty, ""])


def _escape(path: Path) -> str:
    if re.search(r"[;|\t\r\n]", text := path.as_posix()):
        raise ArgumentError(f"A depfile cannot name {text!r}. Rename it without ;, |, tabs and line breaks.")
    rest = re.sub(r"(\\*)([ #:])", r"\1\1\\\2", text[len(path.drive) :]).replace("$", "$$")
    # Without the dot, Make's built-in rules would try to link the folder `shaders` from `shaders.c`.
    return text[: len(path.drive)] + rest + ("/." if path.is_dir() else "")


def _watched(path: Path) -> Path:
    """A missing file is watched through its nearest existing folder, whose time its arrival changes."""
    existing = next(each for each in (path.absolute(), *path.absolute().parents) if os.path.exists(each))  # noqa: PTH110 - it never raises
    # CMake and Ninja drop `x/..` from a path without asking whether x is a link.
    return existing.resolve() if ".." in existing.parts else existing


def _manifests(places: Iterable[Path], output: Path) -> Iterator[Path]:
    for place in places:
        yield place
        yield from find_manifests(place)
        # Every build writes into its own folders, so watching them would leave it out of date for ever.
        written = {output.resolve()}
        for folder, files in searched_folders(place):
            if "CMakeCache.txt" in files and folder != place:
                written.add(folder.resolve())
            if not any(map(folder.resolve().is_relative_to, written)):
                yield folder


def _sources(build: Build) -> Iterator[Path]:
    records = read_index(build.output)["kernels"]
    for kernel in build.kernels:
        for sources, inputs in build.reads(kernel, records[kernel.name]):
            yield from (sources.locate(name or sources.main) for name, _ in inputs)


def _compilers(build: Build) -> Iterator[Path]:
    for name in {name for kernel in build.kernels for name in kernel.languages}:
        yield from languages()[name].compiler()[1]
    yield from spirv_tools.files()
    yield paths.toolchain()  # a new toolchain's files keep the old times that they have in their packages
    yield from (Path(vkiln.__file__), Path(interface.__file__))  # vkiln's version, and its REVISION
