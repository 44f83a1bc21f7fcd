"""Parsers for the small values that both functions and command lines take."""

import re
from collections.abc import Collection

from vkiln.runtime.errors import ArgumentError, suggest


def one_of(value: object, choices: Collection[str], what: str) -> str:
    """Return the one of the lower-case `choices` that `value` spells, in any letter case.

    `what` names the setting in the error.
    """
    if (word := str(value).lower()) not in choices:
        raise ArgumentError(f"Unknown {what} {value!r}.{suggest(word, choices)}")
    return word


def parse_shard(name: str, value: object) -> tuple[int, int]:
    """Return (i, n) for the text "i/n", which selects part i of n. `name` names the setting in the error."""
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", str(value))
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise ArgumentError(f"{name} cannot be {value!r}. Write i/n, with i from 1 to n, such as 2/8.")
    return int(match[1]), int(match[2])
