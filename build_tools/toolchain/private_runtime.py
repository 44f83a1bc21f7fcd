"""Giving the toolchain a C++ runtime of its own, as auditwheel does for the libraries of a wheel.

A process loads one library of each name. NumPy loads the system's libstdc++ first, and the validation layer
or the software driver may need a newer one. So the toolchain's is renamed, and kept from sharing any symbol.
"""

import mmap
import struct
from pathlib import Path

SHARED_NAME, PRIVATE_NAME = "libstdc++.so.6", "libstdc++.so.k"
# The library and its symbol versions. Each new name is as long as the old, so nothing in a file moves.
RENAMES = {SHARED_NAME: PRIVATE_NAME, "GLIBCXX_": "VKILNXX_", "CXXABI_": "VKLABI_"}

ELF_64_LITTLE_ENDIAN = b"\x7fELF\x02\x01"
SECTION = struct.Struct("<4xI16xQQI20x")  # type, offset, size, link
DYNAMIC_SYMBOLS, SYMBOL_SIZE, SYMBOL_INFO = 11, 24, 4
BIND_WEAK, BIND_UNIQUE = 2, 10


def is_private(prefix: Path) -> bool:
    return (prefix / "lib" / PRIVATE_NAME).exists()


def make_private(prefix: Path) -> None:
    for path in [*prefix.glob("lib/*.so*"), *prefix.glob("lib/pocl/*.so"), *prefix.glob("bin/*")]:
        if path.is_file() and not path.is_symlink() and path.stat().st_size:
            with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as image:
                if image[:6] == ELF_64_LITTLE_ENDIAN:
                    _patch(image)
    (prefix / "lib" / PRIVATE_NAME).symlink_to(SHARED_NAME)


def _patch(image: mmap.mmap) -> None:
    table, count = struct.unpack_from("<40xQ12xH", image)
    sections = list(SECTION.iter_unpack(image[table : table + count * SECTION.size]))
    for kind, symbols, size, link in sections:
        if kind != DYNAMIC_SYMBOLS:
            continue
        # A "unique" symbol is shared by the whole process, whatever its library and version.
        for info in range(symbols + SYMBOL_INFO, symbols + size, SYMBOL_SIZE):
            if image[info] >> 4 == BIND_UNIQUE:
                image[info] = BIND_WEAK << 4 | image[info] & 15
        _, start, length, _ = sections[link]
        names = image[start : start + length]
        for old, new in RENAMES.items():
            names = names.replace(f"\0{old}".encode(), f"\0{new}".encode())
        image[start : start + length] = names
