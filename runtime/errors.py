"""The errors that vkiln expects. Commands print them without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class Error(Exception):
    """The base class of every error that vkiln raises on purpose.

    `exit_status` is what a command exits with: 2 for bad input or set-up, and 1 for a failed check.
    """

    exit_status = 2


class ArgumentError(Error, ValueError):
    """A value from the caller cannot be used. Nothing has changed."""


class SliceError(ArgumentError, IndexError):
    """An array's index is out of range, or does not give a contiguous view."""


class UnsupportedError(Error):
    """The device lacks a feature, or one of its limits would be exceeded. The message names which."""


class AssumptionError(Error, AssertionError):
    """In a debug build, a kernel's ASSUME was false."""

    exit_status = 1


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return the hint for a misspelt `word`, with a leading space: the closest of `choices`, or all."""
    by_folded = {choice.casefold(): choice for choice in choices}
    if close := get_close_matches(word.casefold(), by_folded, n=1):
        return f" Did you mean {by_folded[close[0]]!r}?"
    return f" Choose from: {', '.join(by_folded.values())}." if by_folded else ""
