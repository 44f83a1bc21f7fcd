"""Typed access to a parsed TOML file, with errors that name the file and the key."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from vkiln.build_tools.errors import ManifestError
from vkiln.runtime.errors import ArgumentError, suggest

T = TypeVar("T")

KINDS = {
    dict: "a table",
    list: "a list",
    str: "a string",
    int: "an integer",
    float: "a number",
    bool: "true or false",
}


@dataclass(frozen=True)
class Field:
    file: Path
    key: str
    value: Any
    version: int = 1  # of the format; in version 1, `${` is text
    parts: "dict[str, Field] | None" = None  # of a merged table, each under the key where it was written

    def error(self, problem: str) -> ManifestError:
        return ManifestError(f"{self.file}: {self.key}: {problem}")

    def of(self, kind: type[T]) -> T:
        """The value, which must be of exactly this type."""
        if type(self.value) is not kind:
            raise self.error(
                f"expected {KINDS[kind]}, found {KINDS.get(type(self.value), 'a date or time')}."
            )
        return self.value

    def one_of(self, choices: Collection[str]) -> str:
        if (value := self.of(str)) not in choices:
            raise self.error(f"unknown value {value!r}.{suggest(value, choices)}")
        return value

    def check(self, parse: Callable[[Any], T], value: object) -> T:
        """Return `parse(value)`, and name this key in the error if that fails."""
        try:
            return parse(value)
        except ArgumentError as error:
            raise self.error(str(error)) from None

    def computes(self, text: object) -> bool:
        """Whether `text`, a name or a value of this field, holds an expression."""
        return self.version > 1 and isinstance(text, str) and "${" in text

    def get(self, key: str, default: object = None) -> "Field":
        if self.parts and key in self.parts:
            return self.parts[key]
        value = self.of(dict).get(key, default)
        return Field(self.file, f"{self.key}.{key}" if self.key else key, value, self.version)

    def items(self) -> Iterable[tuple[str, "Field"]]:
        return self._items.items()

    def elements(self) -> Iterator["Field"]:
        items = enumerate(self.of(list))
        return (Field(self.file, f"{self.key}[{i}]", value, self.version) for i, value in items)

    def made_of(self, parts: dict[str, "Field"]) -> "Field":
        """A table under this one's key."""
        return replace(self, value={key: part.value for key, part in parts.items()}, parts=parts)

    @cached_property
    def _items(self) -> dict[str, "Field"]:
        return {key: self.get(key) for key in self.of(dict)}

    def allow_only(self, keys: Collection[str]) -> None:
        for key, field in self.items():
            if key not in keys:
                raise field.error(f"unknown key.{suggest(key, keys)}")
