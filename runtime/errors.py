"""The errors that vkiln expects. Commands print them without a traceback."""

import re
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


def closest(word: str, choices: Iterable[str]) -> str | None:
    """The one of `choices` that `word` is probably a spelling of."""
    by_folded, word = {choice.casefold(): choice for choice in choices}, word.casefold()
    possible = [choice for choice in by_folded if not _is_another_name(word, choice)]
    close = get_close_matches(word, possible, n=1, cutoff=0.6 if len(word) <= 4 else 0.75)
    return by_folded[close[0]] if close else None


def _is_another_name(word: str, choice: str) -> bool:
    """Similar names often mean different things: gelu and elu, sigmoid and hardsigmoid, relu6 and relu."""
    return (
        word.lstrip("-_")[:1] != choice.lstrip("-_")[:1]
        or abs(len(word) - len(choice)) > max(2, len(word) // 4)
        or (word.startswith(choice) and bool(re.search("[0-9]", word[len(choice) :])))
    )


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return the hint for a misspelt `word`, with a leading space: the closest of `choices`, or all."""
    names = list({choice.casefold(): choice for choice in choices}.values())
    if close := closest(word, names):
        return f" Did you mean {close!r}?"
    return f" Choose from: {', '.join(names)}." if names else ""
