"""Writing a library, so that at every moment its folder holds the old one or the new one."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from vkiln.build_tools.store.cache import Module
from vkiln.build_tools.toolchain.installed import file_hash
from vkiln.runtime.files import write_atomically
from vkiln.runtime.library import Library
from vkiln.runtime.library_format import INDEX_NAME, PACK_NAME, Index, KernelRecord, encode_index, pack_name
from vkiln.runtime.system import remove_file

PACK_BYTES = 32 << 20
LOCK_NAME = ".vkiln.lock"


@dataclass(frozen=True)
class BuiltKernel:
    """A kernel's record, with the modules in place of their rows in the index."""

    record: KernelRecord
    modules: list[Module | None]
    compilers: dict[str, str]  # by language

    @classmethod
    def from_library(cls, library: Library, name: str) -> "BuiltKernel":
        record, table = library.index["kernels"][name], library.index["modules"]
        modules = [
            None if row is None else Module(table[row][0], library.stored(row)) for row in record["modules"]
        ]
        languages = record.get("languages", [record["language"]])
        return cls(record, modules, {language: library.compilers[language] for language in languages})


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other builds from writing to `folder`. Readers take no lock."""
    from filelock import FileLock  # slow to import, and a build with nothing to do needs no lock

    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / LOCK_NAME):
        yield


def holds_library(folder: Path) -> bool:
    """Whether `folder` has a library's files, in any state."""
    return (folder / INDEX_NAME).exists() or any(PACK_NAME.fullmatch(p.name) for p in folder.glob("*.pack"))


def is_whole(folder: Path, index: Index) -> bool:
    """Whether each pack is what its name says. A large one is read again only once it is touched."""
    try:
        return all(pack_name(file_hash(folder / name)) == name for name, _ in index["packs"])
    except OSError:
        return False


def write_library(folder: Path, kernels: dict[str, BuiltKernel]) -> None:
    """New packs go in beside the old ones. Replacing the index then switches readers over at once."""
    names = sorted(kernels)
    modules = {module.sha256: module for name in names for module in kernels[name].modules if module}
    rows = {sha256: row for row, sha256 in enumerate(modules)}
    compilers = {name: each for kernel in kernels.values() for name, each in kernel.compilers.items()}
    index = Index(compilers=dict(sorted(compilers.items())), kernels={}, packs=[], modules=[])
    for name in names:
        index["kernels"][name] = kernels[name].record.copy()
        index["kernels"][name]["modules"] = [
            rows[module.sha256] if module else None for module in kernels[name].modules
        ]

    pack = bytearray()
    for row, module in enumerate(modules.values(), 1):
        index["modules"].append((module.sha256, len(index["packs"]), len(pack), len(module.compressed)))
        pack += module.compressed
        if len(pack) >= PACK_BYTES or row == len(modules):
            name = pack_name(hashlib.sha256(pack).hexdigest())
            write_atomically(folder / name, bytes(pack))
            index["packs"].append((name, len(pack)))
            pack.clear()
    write_atomically(folder / INDEX_NAME, encode_index(index))
    for path in leftovers(folder, index):
        remove_file(path)


def leftovers(folder: Path, index: Index | None = None) -> list[Path]:
    """The packs that `index` does not use, and what a killed build left half written."""
    used = {name for name, _ in index["packs"]} if index else set()
    packs = [
        path for path in folder.glob("*.pack") if PACK_NAME.fullmatch(path.name) and path.name not in used
    ]
    return [*packs, *folder.glob(".vkiln-*.tmp")]
