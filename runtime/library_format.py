"""A library on disk: one checksummed index, and packs of compressed modules named after their content."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple, NotRequired, TypedDict

from vkiln.runtime.errors import ArgumentError, Error

VERSION = 3  # 2 adds KernelRecord.launches, and 3 their last two fields
INDEX_NAME = "index.vkiln.json"
PACK_NAME = re.compile(r"vkiln-[0-9a-f]{32}\.pack")

AxisValue = bool | int | float | str
ConstantValue = bool | int | float
Constants = dict[str | int, ConstantValue]  # specialisation constants, by name or by id
Paths = dict[str, Any]  # `source` and `include` as a manifest spells them, where they differ between variants


class LibraryError(Error):
    """A library is missing, damaged, or newer than this release."""


class Launch(NamedTuple):
    """What a variant has beside its module."""

    entry: str | None
    constants: list[tuple[str | int, ConstantValue]]
    subgroup_size: int | None = None
    full_subgroups: bool = False

    def stored(self) -> Sequence[Any]:
        """Leave out the last two fields if they say nothing, so that version 2 can hold it."""
        return self if self.subgroup_size or self.full_subgroups else self[:2]


class KernelRecord(TypedDict):
    """One kernel's entry in the index."""

    language: str
    entry: str | None
    axes: dict[str, list[AxisValue]]
    # A row of Index["modules"] for each combination of axis values, last axis fastest; None if excluded.
    modules: list[int | None]
    # Only if a variant has a launch of its own. The rows are in the order of `modules`.
    launches: NotRequired[list[Sequence[Any]]]  # each is Launch.stored()
    launch_rows: NotRequired[list[int | None]]
    languages: NotRequired[list[str]]  # only if there are several; `language` is then the first variant's
    # What the kernel was built from, so that a build can tell that it has nothing to do.
    recipe: str
    reads: NotRequired[list[tuple[Paths, list[tuple[str, str]]]]]
    inputs: NotRequired[list[tuple[str, str]]]  # what 0.1.0 wrote in place of `reads`


class Index(TypedDict):
    """The contents of a library's index file. docs/library.md describes the format."""

    compilers: dict[str, str]
    kernels: dict[str, KernelRecord]
    packs: list[tuple[str, int]]  # file name, size
    modules: list[tuple[str, int, int, int]]  # SHA-256 of the SPIR-V, pack, offset, stored size


def damaged(path: Path, how: str) -> LibraryError:
    return LibraryError(f"{path} is damaged: {how}. Build the library again to repair it.")


def pack_name(sha256: str) -> str:
    return f"vkiln-{sha256[:32]}.pack"


def encode_index(index: Index) -> bytes:
    """Return the index file: JSON with the index on its second line, and its checksum on the first."""
    body = json.dumps(index, separators=(",", ":")).encode()
    version = _version_of(index)
    head = f'{{"version":{version},"sha256":"{hashlib.sha256(body).hexdigest()}","index":'
    return b"%s\n%s\n}\n" % (head.encode(), body)


def _version_of(index: Index) -> int:
    """The oldest version that can hold an index, so that older releases read all that they can."""
    launches = [launch for kernel in index["kernels"].values() for launch in kernel.get("launches", ())]
    return max((2 if len(launch) == 2 else 3 for launch in launches), default=1)


def read_index(folder: Path) -> Index:
    """Read and check the index in a library's folder."""
    path = folder / INDEX_NAME
    try:
        data = path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        raise LibraryError(
            f"There is no shader library in {folder}. Build it first: `scons` or `vkiln build` builds the "
            "built-in kernels, and `vkiln build DIR -o OUT` builds your own."
        ) from None
    except OSError as error:
        raise LibraryError(f"Cannot read {path}: {error.strerror}.") from None
    if (version := re.search(rb'"version": ?(\d{1,9})', data[:64])) and int(version[1]) > VERSION:
        raise LibraryError(
            f"{path} has format version {int(version[1])}; this vkiln reads up to {VERSION}. Upgrade vkiln."
        )
    try:
        head, body, tail = data.splitlines()
        # With 0 in place of the index, the first and last lines parse as JSON on their own.
        frame, sha256 = json.loads(head + b"0" + tail), hashlib.sha256(body).hexdigest()
        if version and frame == {"version": int(version[1]), "sha256": sha256, "index": 0}:
            index: Index = json.loads(body)
            if _version_of(index) == frame["version"]:
                return index
    except ValueError:
        pass
    raise damaged(path, "its checksum does not match")


def as_subgroup_size(value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or value not in [1 << n for n in range(8)]:
        raise ArgumentError(f"A subgroup size is a power of two from 1 to 128, not {value!r}.")
    return int(value)


def spell(value: object) -> str:
    """Write an axis value as labels and command lines do."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def listed(values: Sequence[AxisValue]) -> str:
    """Join axis values for a message, leaving out the middle of a long list."""
    shown = values if len(values) <= 40 else [*values[:30], "…", *values[-3:]]
    return ", ".join(map(spell, shown))


def find_value(values: Sequence[AxisValue], wanted: object) -> int | None:
    """Return the position of `wanted`, which may be spelt as text or as a number: 1 finds "1"."""
    text = spell(wanted)
    is_number = isinstance(wanted, int | float)
    return next((i for i, v in enumerate(values) if spell(v) == text or (is_number and v == wanted)), None)


def label(name: str, variant: Mapping[str, object]) -> str:
    """Name a variant in one line, such as `scale FACTOR=3 dtype=f32`."""
    return " ".join([name, *(f"{axis}={spell(value)}" for axis, value in variant.items())])
