"""The errors that vkiln expects. Commands print them without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class Error(Exception):
    """Base of every expected error."""

    exit_status = 2


class ArgumentError(Error, ValueError):
    """A value from the caller cannot be used."""


class UnsupportedError(Error):
    """The device lacks a feature, or one of its limits would be passed."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a sentence, with a leading space, that helps someone who wrote `word` pick from `choices`."""
    by_folded = {choice.casefold(): choice for choice in choices}
    if close := get_close_matches(word.casefold(), by_folded, n=1):
        return f" Did you mean {by_folded[close[0]]!r}?"
    return f" Choose from: {', '.join(by_folded.values())}." if by_folded else ""
