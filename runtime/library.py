"""Reading built shaders. Needs no Vulkan, compiler or NumPy."""

import hashlib
import os
import weakref
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import product
from pathlib import Path

from vkiln.runtime.errors import Error, suggest
from vkiln.runtime.library_format import (
    AxisValue,
    Constants,
    KernelRecord,
    damaged,
    find_value,
    label,
    listed,
    pack_name,
    read_index,
    spell,
)
from vkiln.runtime.system import open_for_reading, read_at

Variant = dict[str, AxisValue]

_CACHED_MODULES = 128


class VariantError(Error, LookupError):
    """A library does not hold the kernel or variant asked for."""


@dataclass(frozen=True)
class Shader:
    """One built variant of a kernel. `Library.get` returns one, and `Device.kernel` compiles it.

    Attributes:
        name: The kernel's name in its manifest.
        variant: The value of each axis.
        spirv: The SPIR-V module.
        sha256: The module's SHA-256, in hexadecimal.
        entry: The entry point that the manifest names, if any.
        constants: The specialisation constants that the manifest gives, by name or by id.
        subgroup_size: The subgroup size that the manifest requires, if any.
        full_subgroups: Whether the manifest requires full subgroups.
        library: The folder of the library that it came from, if any.
    """

    name: str
    variant: Variant = field(hash=False)
    spirv: bytes = field(repr=False)
    sha256: str
    entry: str | None = None
    constants: Constants = field(default_factory=dict, hash=False)
    subgroup_size: int | None = None
    full_subgroups: bool = False
    library: Path | None = field(default=None, repr=False, compare=False)

    @property
    def label(self) -> str:
        """The name and the axis values in one line, such as `scale FACTOR=3`."""
        return label(self.name, self.variant)


class Library:
    """The shaders that a build wrote to one folder.

    It keeps its files open, so it goes on returning the same shaders after the folder is rebuilt. `name in
    library` tells whether it has a kernel. A missing or damaged library raises LibraryError.

    Args:
        path: The folder, as given to `vkiln build -o`.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._folder = self.path.absolute()
        self._packs: list[int] = []
        weakref.finalize(self, _close, self._packs)
        self._spirv = lru_cache(_CACHED_MODULES)(_read_module)  # each library has a cache of its own
        self.index = read_index(self.path)
        while True:
            try:
                self._open_packs()
                return
            except OSError as error:
                # A build may have replaced the library since its index was read.
                if (newer := read_index(self.path)) == self.index:
                    raise damaged(Path(error.filename), error.strerror or "unreadable") from None
                self.index = newer

    def __repr__(self) -> str:
        return f"Library({str(self.path)!r})"

    def __reduce__(self) -> tuple[type["Library"], tuple[Path]]:
        return Library, (self.path,)  # a copy opens its own files

    def __contains__(self, name: object) -> bool:
        return name in self.index["kernels"]

    @property
    def kernels(self) -> list[str]:
        """The names of the kernels."""
        return list(self.index["kernels"])

    @property
    def compilers(self) -> dict[str, str]:
        """The identity of the compiler that built each language."""
        return dict(self.index["compilers"])

    def axes(self, name: str) -> dict[str, list[AxisValue]]:
        """Return the values of each of a kernel's axes."""
        return {axis: list(values) for axis, values in self._kernel(name)["axes"].items()}

    def variants(self, name: str) -> list[Variant]:
        """Return the axis values of every variant of a kernel that was built."""
        return [variant for variant, _ in self._built(name)]

    def shaders(self, name: str) -> Iterator[Shader]:
        """Iterate over every variant of a kernel, reading one at a time."""
        return (self._shader(name, variant, point) for variant, point in self._built(name))

    def get(self, name: str, /, **axes: object) -> Shader:
        """Return the variant with these axis values. An axis that is left out has its first value.

        Raises VariantError if there is none. The modules used last are cached, so asking again is cheap.
        """
        kernel = self._kernel(name)
        if unknown := next((axis for axis in axes if axis not in kernel["axes"]), None):
            raise VariantError(f"{name} has no axis {unknown!r}.{_hint(unknown, kernel)}")
        variant, point = {}, 0  # `point` is the variant's row-major position among all combinations
        for axis, values in kernel["axes"].items():
            position = find_value(values, axes.get(axis, values[0]))
            if position is None:
                raise VariantError(
                    f"{name} was not built with {axis}={spell(axes[axis])}. The values of {axis} are: "
                    f"{listed(values)}."
                )
            variant[axis] = values[position]
            point = point * len(values) + position
        if kernel["modules"][point] is None:
            raise VariantError(
                f"{label(name, variant)} is excluded by its manifest.{self._near(name, variant)}"
            )
        return self._shader(name, variant, point)

    def verify(self) -> None:
        """Check every byte of every pack. `get` checks only the module that it returns."""
        for (name, size), pack in zip(self.index["packs"], self._packs, strict=True):
            digest = hashlib.sha256()
            for offset in range(0, size, step := 1 << 20):
                digest.update(read_at(pack, offset, step))
            if pack_name(digest.hexdigest()) != name:
                raise _damaged_pack(self.path / name, "its checksum does not match")

    def stored(self, module: int) -> bytes:
        """Return the compressed bytes of one row of the index's module table, without checking them."""
        _, pack, offset, size = self.index["modules"][module]
        return read_at(self._packs[pack], offset, size)

    def _open_packs(self) -> None:
        _close(self._packs)
        for name, size in self.index["packs"]:
            self._packs.append(open_for_reading(self.path / name))
            if (found := os.fstat(self._packs[-1]).st_size) != size:
                raise damaged(self.path / name, f"it has {found} bytes, not {size}")

    def _kernel(self, name: str) -> KernelRecord:
        if name not in self:
            raise VariantError(f"{self.path} has no kernel {name!r}.{suggest(str(name), self.kernels)}")
        return self.index["kernels"][name]

    def _built(self, name: str) -> list[tuple[Variant, int]]:
        axes, modules = self._kernel(name)["axes"], self._kernel(name)["modules"]
        points = enumerate(product(*axes.values()))
        return [(dict(zip(axes, values, strict=True)), i) for i, values in points if modules[i] is not None]

    def _shader(self, name: str, variant: Variant, point: int) -> Shader:
        kernel = self._kernel(name)
        sha256, pack, offset, size = self.index["modules"][kernel["modules"][point] or 0]
        if (spirv := self._spirv(self._packs[pack], offset, size, sha256)) is None:
            raise _damaged_pack(
                self.path / self.index["packs"][pack][0], "a module's checksum does not match"
            )
        if "launches" not in kernel:
            return Shader(name, variant, spirv, sha256, kernel["entry"], library=self._folder)
        entry, constants, *subgroups = kernel["launches"][kernel["launch_rows"][point] or 0]
        subgroup_size, full = subgroups or (None, False)
        return Shader(name, variant, spirv, sha256, entry, dict(constants), subgroup_size, full, self._folder)

    def _near(self, name: str, variant: Variant) -> str:
        """Return a hint that names the built variants which differ from `variant` in one axis."""
        built = self.variants(name)
        near = {
            axis: [v[axis] for v in built if v | {axis: value} == variant] for axis, value in variant.items()
        }
        hints = [f"{axis} to {listed(values)}" for axis, values in near.items() if values]
        return f" Change {'; or '.join(hints)}." if hints else f" Its axes are: {_axes(self._kernel(name))}."


def _damaged_pack(path: Path, how: str) -> Error:
    """A build reads a pack again only once it is touched, which a failing disk does not do."""
    with suppress(OSError):
        os.utime(path)
    return damaged(path, how)


def _read_module(pack: int, offset: int, size: int, sha256: str) -> bytes | None:
    """Return a module's SPIR-V, or None if the stored bytes are damaged."""
    try:
        spirv = zlib.decompress(read_at(pack, offset, size))
    except zlib.error:
        return None
    return spirv if hashlib.sha256(spirv).hexdigest() == sha256 else None


def _hint(axis: str, kernel: KernelRecord) -> str:
    return f"{suggest(axis, kernel['axes'])} Its axes are: {_axes(kernel)}." if kernel["axes"] else ""


def _axes(kernel: KernelRecord) -> str:
    return "; ".join(f"{axis} = {listed(values)}" for axis, values in kernel["axes"].items())


def _close(descriptors: list[int]) -> None:
    while descriptors:
        os.close(descriptors.pop())
