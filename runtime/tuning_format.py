"""A tuning file: the winners, as JSON in a fixed order. docs/winners.md describes the format."""

import codecs
import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, is_dataclass, replace
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any, NewType, get_args, get_origin, get_type_hints

from vkiln.runtime.errors import ArgumentError, Error
from vkiln.runtime.library import Shader
from vkiln.runtime.library_format import label

FORMAT, VERSION = "vkiln-tuning", 1
MAX_BYTES = 64 << 20
MAX_NESTING = 8  # of the tuples in a config
DATE = "%Y-%m-%dT%H:%M:%SZ"

U32 = NewType("U32", int)
U64 = NewType("U64", int)
_BITS = {U32: 32, U64: 64}


class TuningError(Error):
    """A tuning file is damaged, newer than this release or no tuning file, or its winners are out of date."""


@dataclass(frozen=True, order=True)
class TunedDevice:
    """The device and driver on which a winner was measured, as `DeviceInfo` gives them."""

    name: str
    driver: str
    vendor_id: U32
    device_id: U32
    driver_version: U32


@dataclass(frozen=True)
class TunedDispatch:
    """One dispatch of a winner, with all that a host needs to create the same pipeline."""

    kernel: str
    variant: dict[str, Any]
    sha256: str
    entry: str
    manifest_constants: dict[str, Any]  # the hash does not cover them
    constants: tuple[tuple[U32, U64], ...]  # the id and bits of each that the pipeline was given
    subgroup_size: U32  # 0 if any will do
    assumed_subgroup_size: U32  # the device's, if it uses subgroups without requiring a size; else 0
    full_subgroups: bool
    workgroup_size: tuple[U32, U32, U32]
    groups: tuple[U32, U32, U32]  # zeros if the device reads them from an array

    @property
    def label(self) -> str:
        return label(self.kernel, self.variant)

    def applied_to(self, shader: Shader) -> Shader:
        """Return the library's shader with this dispatch's entry point and subgroups."""
        size = self.subgroup_size or None
        return replace(shader, entry=self.entry, subgroup_size=size, full_subgroups=self.full_subgroups)


@dataclass(frozen=True)
class Winner:
    """The fastest config that was found for one problem on one device and driver.

    Attributes:
        problem: The name of the case.
        device: The device's `name`, `driver`, `vendor_id`, `device_id` and `driver_version`.
        config: The value of each parameter of the space.
        seconds: The time of one run.
        date: When it was measured, in UTC.
        library: The library's folder, which a file gives from its own folder. Empty if it is not known.
        dispatches: What the config came to: each dispatch's variant, hash, constants and sizes.
    """

    problem: str
    device: TunedDevice
    config: dict[str, Any]
    seconds: float
    date: str
    library: str = field(compare=False)
    dispatches: tuple[TunedDispatch, ...]

    @property
    def key(self) -> tuple[str, TunedDevice]:
        """A file has one winner for each key, and is sorted by it."""
        return self.problem, self.device

    @property
    def label(self) -> str:
        """The problem, the device and the driver in one line."""
        return f"{self.problem} on {self.device.name} ({self.device.driver})"


def plain_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return a config as it will be read back, or raise if a tuning file cannot hold it."""
    return {name: _plain(value, name) for name, value in config.items()}


def _plain(value: Any, name: str, depth: int = 0) -> Any:
    if isinstance(value, list | tuple) and depth < MAX_NESTING:
        return tuple(_plain(each, name, depth + 1) for each in value)
    if getattr(value, "shape", None) == ():  # a NumPy scalar
        value = value.item()
    is_number = (isinstance(value, int) and -(1 << 63) <= value < 1 << 63) or (
        isinstance(value, float) and math.isfinite(value)
    )
    if isinstance(name, str) and (value is None or is_number or _is_text(value)):
        return value
    raise ArgumentError(
        f"A tuning file cannot hold {name} = {value!r:.60}. Use text, finite numbers, signed 64-bit "
        "integers, booleans, None, or tuples of these."
    )


def _is_text(value: object) -> bool:
    """C would cut a string at a zero, and UTF-8 has no lone surrogates."""
    return isinstance(value, str) and "\0" not in value and value.encode(errors="replace").decode() == value


def merged(winners: Iterable[Winner]) -> tuple[Winner, ...]:
    """Keep the newest winner for each key. The result does not depend on their order."""
    rivals: dict[tuple[str, TunedDevice], list[Winner]] = {}
    for winner in winners:
        rivals.setdefault(winner.key, []).append(winner)
    return tuple(max(rivals[key], key=lambda w: (w.date, -w.seconds, repr(w))) for key in sorted(rivals))


def encode(winners: Iterable[Winner]) -> bytes:
    """Give each field and each dispatch a line, so that a diff shows what changed."""

    def line(value: object) -> str:
        return json.dumps(value, ensure_ascii=False)

    blocks = []
    for winner in merged(winners):
        fields = asdict(winner)
        dispatches = ",".join(f"\n      {line(each)}" for each in fields.pop("dispatches"))
        lines = "".join(f'    "{name}": {line(value)},\n' for name, value in fields.items())
        blocks.append(f'\n  {{\n{lines}    "dispatches": [{dispatches}\n    ]\n  }}')
    text = f'{{"format": "{FORMAT}", "version": {VERSION}, "winners": [{",".join(blocks)}\n]}}\n'
    return text.encode(errors="backslashreplace")


def decode(data: bytes, path: Path) -> tuple[Winner, ...]:
    """Return the winners in a file's bytes. `path` names it in errors."""
    if len(data) > MAX_BYTES:
        raise TuningError(f"{path} is larger than {MAX_BYTES >> 20} MiB, the limit for a tuning file.")
    if not data.removeprefix(codecs.BOM_UTF8).strip():
        return ()
    try:
        file = json.loads(data, object_pairs_hook=_without_repeats)
        if not isinstance(file, dict) or file.pop("format", None) != FORMAT:
            raise TuningError(f'{path} is not a tuning file: it lacks "format": "{FORMAT}".')
        if (version := _checked(U32, file.pop("version", None), "version")) > VERSION:
            raise TuningError(f"{path} has version {version}; this vkiln reads {VERSION}. Upgrade vkiln.")
        if list(file) != ["winners"]:
            raise ValueError('it must have only "format", "version" and "winners"')
        winners = _checked(tuple[Winner, ...], file["winners"], "winners")
        for winner in winners:
            if f"{datetime.fromisoformat(winner.date):{DATE}}" != winner.date:
                raise ValueError(f"the date {winner.date!r} is not written as 2030-01-31T12:00:00Z")
        return merged(winners)
    except (ValueError, RecursionError) as error:
        if b"\n<<<<<<< " in data:
            raise TuningError(f"{path} has git's conflict markers. Save each side, and merge them.") from None
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else str(error).rstrip(".")
        raise TuningError(f"{path} is damaged, or is not a tuning file: {cause}.") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found or not _is_text(key):
            raise ValueError(f"the key {key!r} is repeated, or is not plain text")
        found[key] = value
    return found


_fields_of = cache(get_type_hints)


def _checked(kind: Any, value: Any, where: str) -> Any:
    """Turn parsed JSON into the type `kind`. An unknown key is refused, as saving would lose it."""
    if kind in _BITS:
        if type(value) is int and 0 <= value < 1 << _BITS[kind]:
            return value
    elif kind is float:
        if type(value) in (int, float) and 0 <= value < 1e9:
            return float(value)
    elif kind in (str, bool):
        if type(value) is kind and (kind is bool or _is_text(value)):
            return value
    elif get_origin(kind) is tuple and isinstance(value, list):
        kinds = get_args(kind)
        kinds = kinds[:1] * len(value) if kinds[-1] is ... else kinds
        if len(kinds) == len(value):
            return tuple(_checked(kinds[i], each, f"{where}[{i}]") for i, each in enumerate(value))
    elif get_origin(kind) is dict and isinstance(value, dict):
        return plain_config(value)
    elif isinstance(kind, type) and is_dataclass(kind) and isinstance(value, dict):
        fields = _fields_of(kind)
        if odd := sorted(fields.keys() ^ value.keys()):
            raise ValueError(
                f"{where} {'lacks the' if odd[0] in fields else 'has the unknown'} key {odd[0]!r}"
            )
        return kind(**{name: _checked(fields[name], value[name], f"{where}.{name}") for name in fields})
    raise ValueError(f"{where} cannot be {value!r:.60}")
