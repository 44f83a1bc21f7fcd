"""The choices that one build is run with."""

import fnmatch
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vkiln.build_tools.languages import languages
from vkiln.runtime.errors import ArgumentError, suggest
from vkiln.runtime.parsing import one_of, parse_shard
from vkiln.runtime.system import cores

DEFAULT_TIMEOUT = 120.0
SWITCH = {"0": False, "1": True, "false": False, "true": True, "no": False, "yes": True}


@dataclass(frozen=True)
class Options:
    matrix: str = "default"
    debug: bool = False
    languages: tuple[str, ...] = field(default_factory=lambda: tuple(languages()))
    kernels: tuple[str, ...] = ()  # patterns; none means all
    shard: tuple[int, int] | None = None
    include: tuple[Path, ...] = ()
    jobs: int = field(default_factory=cores)
    timeout: float = DEFAULT_TIMEOUT
    replace: bool = False
    verbose: bool = False

    @classmethod
    def parse(cls, words: Mapping[str, Any]) -> "Options":
        """Read options as a command line gives them, in text, or as an SConstruct does."""
        for name in words:
            if name not in PARSERS:
                raise ArgumentError(f"There is no build option {name!r}.{suggest(name, PARSERS)}")
        return cls(**{name: PARSERS[name](name, value) for name, value in words.items() if value is not None})


def matching(names: list[str], patterns: Iterable[str] | None) -> list[str]:
    """The kernels that some pattern matches, or all if there is no pattern. Each must match something."""
    found: set[str] = set()
    for pattern in _words("kernels", patterns or "*"):
        if not (matches := fnmatch.filter(names, pattern)):
            raise ArgumentError(f"No kernel matches {pattern!r}.{suggest(pattern, names)}")
        found.update(matches)
    return [name for name in names if name in found]


def _switch(name: str, value: object) -> bool:
    return SWITCH[one_of(value, SWITCH, name)]


def _words(_name: str, value: Any) -> tuple[str, ...]:
    return tuple(
        word.strip() for text in ([value] if isinstance(value, str) else value) for word in text.split(",")
    )


def _positive(name: str, value: object, pattern: str) -> float:
    if not re.fullmatch(pattern, str(value)) or not float(str(value)):
        raise ArgumentError(f"{name} cannot be {value!r}. Give a number above 0.")
    return float(str(value))


PARSERS: dict[str, Any] = {
    "matrix": lambda name, value: one_of(value, ["default", "full"], name),
    "debug": _switch,
    "languages": lambda name, value: tuple(
        one_of(word, languages(), "language") for word in _words(name, value)
    ),
    "kernels": _words,
    "shard": parse_shard,
    "include": lambda _, folders: tuple(Path(folder).absolute() for folder in folders),
    "jobs": lambda name, value: int(_positive(name, value, r"\d{1,4}")),
    "timeout": lambda name, value: _positive(name, value, r"\d{1,7}(\.\d*)?"),
    "replace": _switch,
    "verbose": _switch,
}
