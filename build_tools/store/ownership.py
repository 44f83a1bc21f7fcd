"""Tells a rebuild of a library from a build of something else into its folder.

A library holds no paths, so that the same sources give the same bytes anywhere. The user's cache notes which
manifest each kernel came from. Where it has no note, as after a project is moved, the content decides.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from vkiln.build_tools.manifest.kernel import Kernel
from vkiln.build_tools.recipe import fingerprint
from vkiln.build_tools.sources import THE_SOURCE, Sources
from vkiln.runtime import paths
from vkiln.runtime.files import write_atomically
from vkiln.runtime.library_format import KernelRecord, LibraryError, read_index


def foreign_kernels(folder: Path, declared: list[Kernel]) -> list[str]:
    """The kernels of another project that a build of `declared` into `folder` would destroy."""
    try:
        built = read_index(folder)["kernels"]
    except LibraryError:
        return []
    by_name = {kernel.name: kernel for kernel in declared}
    sources = {k.name: {Sources(each).state(THE_SOURCE) for each in k.possible_files()[0]} for k in declared}
    origins = _read_note(folder)
    if origins.keys() == built.keys():
        ours = {kernel.manifest.resolve() for kernel in declared}
        manifests = {name: paths.KERNEL_SOURCES / origin for name, origin in origins.items()}
        if any(manifest.is_file() for manifest in manifests.values()):
            # A manifest that is gone was deleted or renamed. A copy of a project has the same sources.
            elsewhere = [name for name, path in manifests.items() if path not in ours and path.is_file()]
            return [name for name in elsewhere if _source_of(built[name]) not in sources.get(name, ())]

    def continues(name: str, record: KernelRecord) -> bool:
        is_edited = name in by_name and list(record["axes"]) == [axis.name for axis in by_name[name].axes]
        return is_edited or _source_of(record) in hashes

    hashes = set().union(*sources.values())
    is_same_project = 2 * sum(continues(*kernel) for kernel in built.items()) >= len(built)
    return [] if is_same_project else [name for name in built if name not in by_name]


def note_origins(folder: Path, built: list[str], declared: list[Kernel]) -> None:
    """Note where the kernels now in `folder` were declared."""
    manifests = {kernel.name: kernel.manifest for kernel in declared}
    origins = {name: _origin(manifests[name]) for name in built}
    if origins != _read_note(folder):
        with suppress(OSError):
            write_atomically(_note(folder), json.dumps(origins).encode())


def _origin(manifest: Path) -> str:
    """A built-in kernel gets a relative path, so that all installations of vkiln count as one project."""
    path = manifest.resolve()
    return str(path.relative_to(paths.KERNEL_SOURCES) if path.is_relative_to(paths.KERNEL_SOURCES) else path)


def _source_of(record: KernelRecord) -> str:
    """The hash of the first variant's source."""
    return dict(record["reads"][0][1] if "reads" in record else record["inputs"]).get(THE_SOURCE, "")


def _note(folder: Path) -> Path:
    return paths.user_cache() / "origins" / fingerprint(str(folder.resolve()))


def _read_note(folder: Path) -> Mapping[str, str]:
    try:
        return dict(json.loads(_note(folder).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
