"""The compile cache: a file for each module, found by content and never by path or time.

Which headers a variant includes is known only once it is compiled. So a variant's key covers its source,
defines, flags and compiler, and names a folder; each file in it holds a module with the inputs that it was
made from. Files are written in one step, never changed, and checked on every read, so sharing needs no lock.

A module is also kept under a key of its preprocessed text, which needs no inputs.
"""

import hashlib
import json
import os
import re
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from vkiln.build_tools.recipe import fingerprint
from vkiln.build_tools.sources import Inputs, Sources
from vkiln.runtime.files import write_atomically

OUR_FILES = re.compile(r"[0-9a-f]{2}/[0-9a-f]{62}/([0-9a-f]{32}|\.vkiln-\w+\.tmp)")
NO_INPUTS = fingerprint(())[:32]


@dataclass(frozen=True, slots=True)
class Module:
    """SPIR-V as the cache and the packs store it."""

    sha256: str
    compressed: bytes

    @classmethod
    def of(cls, spirv: bytes) -> "Module":
        return cls(hashlib.sha256(spirv).hexdigest(), zlib.compress(spirv, 1))


class Cache:
    def __init__(self, folder: Path) -> None:
        self.folder = folder / "v1"
        self._checked_inputs: dict[tuple[Sources, str], Inputs | None] = {}

    def find(self, key: str, sources: Sources) -> tuple[Module, Inputs] | None:
        """Return an undamaged module that was compiled from the files now in `sources`."""
        folder = self._folder(key)
        try:
            names = sorted(os.listdir(folder))  # noqa: PTH208 - pathlib would double the time of a hit
        except OSError:
            return None
        for name in names:
            # An entry is named after its inputs, which most variants share. So each list is checked once.
            is_stale = not self._checked_inputs.get((sources, name), True)
            if not is_stale and (entry := _read(f"{folder}/{name}", key, name)):
                sha256, listed, compressed = entry.split(b"\n", 2)
                if (sources, name) not in self._checked_inputs:
                    found = tuple(map(tuple, json.loads(listed)))
                    self._checked_inputs[sources, name] = found if sources.satisfy(found) else None
                if inputs := self._checked_inputs[sources, name]:
                    with suppress(OSError):
                        os.utime(f"{folder}/{name}")  # pruning goes by last use
                    return Module(sha256.decode(), compressed), inputs
        return None

    def store(self, key: str, module: Module, inputs: Inputs) -> None:
        name = fingerprint(inputs)[:32]
        entry = b"\n".join([module.sha256.encode(), json.dumps(inputs).encode(), module.compressed])
        write_atomically(Path(self._folder(key), name), _checksum(key, name, entry) + entry)

    def find_text(self, key: str) -> Module | None:
        path = f"{self._folder(key)}/{NO_INPUTS}"
        if not (entry := _read(path, key, NO_INPUTS)):
            return None
        with suppress(OSError):
            os.utime(path)
        sha256, _, compressed = entry.split(b"\n", 2)
        return Module(sha256.decode(), compressed)

    def store_text(self, key: str, module: Module) -> None:
        self.store(key, module, ())

    def files(self) -> Iterator[tuple[Path, os.stat_result]]:
        """The files that vkiln made, whatever else the folder holds."""
        for path in self.folder.glob("*/*/*"):
            if OUR_FILES.fullmatch(path.relative_to(self.folder).as_posix()):
                with suppress(FileNotFoundError):
                    yield path, path.lstat()

    def prune(self, max_bytes: float, max_age_seconds: float) -> None:
        """Remove what was last used too long ago, then the least recently used until the rest fits."""
        oldest, total = time.time() - max_age_seconds, 0
        for path, stat in sorted(self.files(), key=lambda file: -file[1].st_mtime):
            total += stat.st_size
            if total > max_bytes or stat.st_mtime < oldest:
                path.unlink(missing_ok=True)
                with suppress(OSError):
                    path.parent.rmdir()

    def _folder(self, key: str) -> str:
        return f"{self.folder}/{key[:2]}/{key[2:]}"


def _read(path: str, key: str, name: str) -> bytes | None:
    try:
        data = Path(path).read_bytes()
    except OSError:
        return None
    return data[32:] if data[:32] == _checksum(key, name, data[32:]) else None


def _checksum(key: str, name: str, entry: bytes) -> bytes:
    """The checksum covers the key, so an entry copied under another name is rejected."""
    return hashlib.sha256(os.fsencode(key + name) + entry).digest()
