"""Typed access to a parsed TOML file, with errors that name the file and the key."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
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

    def get(self, key: str, default: object = None) -> "Field":
        return Field(self.file, f"{self.key}.{key}" if self.key else key, self.of(dict).get(key, default))

    def items(self) -> Iterator[tuple[str, "Field"]]:
        return ((key, self.get(key)) for key in self.of(dict))

    def elements(self) -> Iterator["Field"]:
        return (Field(self.file, f"{self.key}[{i}]", value) for i, value in enumerate(self.of(list)))

    def allow_only(self, keys: Collection[str]) -> None:
        for key, field in self.items():
            if key not in keys:
                raise field.error(f"unknown key.{suggest(key, keys)}")
