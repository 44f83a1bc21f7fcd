"""The choices that one build is run with."""

import fnmatch
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vkiln.build_tools.recipe import LANGUAGES
from vkiln.runtime.errors import ArgumentError, suggest

DEFAULT_TIMEOUT = 120.0
SWITCH = {"0": False, "1": True, "false": False, "true": True, "no": False, "yes": True}


def cores() -> int:
    return len(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Options:
    matrix: str = "default"
    debug: bool = False
    languages: tuple[str, ...] = LANGUAGES
    kernels: tuple[str, ...] = ()  # patterns; none means all
    shard: tuple[int, int] | None = None
    include: tuple[Path, ...] = ()
    jobs: int = field(default_factory=cores)
    timeout: float = DEFAULT_TIMEOUT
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


def _one_of(name: str, value: object, choices: Any) -> str:
    if (word := str(value).lower()) not in choices:
        raise ArgumentError(f"{name} cannot be {value!r}.{suggest(word, choices)}")
    return word


def _switch(name: str, value: object) -> bool:
    return SWITCH[_one_of(name, value, SWITCH)]


def _words(_name: str, value: Any) -> tuple[str, ...]:
    return tuple(
        word.strip() for text in ([value] if isinstance(value, str) else value) for word in text.split(",")
    )


def _shard(name: str, value: object) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", str(value))
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise ArgumentError(f"{name} cannot be {value!r}. Write i/n, with i from 1 to n, such as 2/8.")
    return int(match[1]), int(match[2])


def _positive(name: str, value: object, pattern: str) -> float:
    if not re.fullmatch(pattern, str(value)) or not float(str(value)):
        raise ArgumentError(f"{name} cannot be {value!r}. Give a number above 0.")
    return float(str(value))


PARSERS: dict[str, Any] = {
    "matrix": lambda name, value: _one_of(name, value, ["default", "full"]),
    "debug": _switch,
    "languages": lambda name, value: tuple(_one_of(name, word, LANGUAGES) for word in _words(name, value)),
    "kernels": _words,
    "shard": _shard,
    "include": lambda _, folders: tuple(Path(folder).absolute() for folder in folders),
    "jobs": lambda name, value: int(_positive(name, value, r"\d{1,4}")),
    "timeout": lambda name, value: _positive(name, value, r"\d{1,7}(\.\d*)?"),
    "verbose": _switch,
}
