"""Shares a command line's words among the operators' notations, so that none needs to know the others."""

from collections.abc import Callable, Sequence

from vkiln.bench.core import discovery


def own_words(words: Sequence[str], is_problem: Callable[[str], bool]) -> list[str]:
    """`words` without those that only other notations take."""
    others = [each for each in discovery.modules("notation").values() if each.is_problem is not is_problem]
    in_use = [each for each in others if any(map(each.is_problem, words))]
    return [word for word in words if is_problem(word) or not any(each.is_problem(word) for each in in_use)]


def is_shared(words: Sequence[str], is_problem: Callable[[str], bool]) -> bool:
    """Whether another notation has a problem among `words`, and so will read the options."""
    return len(own_words(words, is_problem)) < len(words)
