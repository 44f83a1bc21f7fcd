"""Shares a command line's words among the operators' notations, so that none needs to know the others."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence

from vkiln.bench.core import discovery
from vkiln.bench.core.case import Case


class Deferred(ABC):
    """Stands for a case until it runs, as a batch file may hold a million. It is sent to workers pickled."""

    __slots__ = ()

    @property
    @abstractmethod
    def arguments(self) -> Sequence[str]:
        """The words that name it on a command line."""

    @abstractmethod
    def case(self) -> Case: ...


class Skipped(Counter[str]):
    """How many problems are valid but not implemented, by what vkiln lacks for them."""

    def __str__(self) -> str:
        lines = [f"  {count:,} for {reason}" for reason, count in self.most_common()]
        problems = "1 problem that asks" if self.total() == 1 else f"{self.total():,} problems that ask"
        return "\n".join([f"Skipped {problems} for what vkiln lacks:", *lines])


def own_words(words: Sequence[str], is_problem: Callable[[str], bool]) -> list[str]:
    """`words` without those that only other notations take."""
    others = [each for each in discovery.modules("notation").values() if each.is_problem is not is_problem]
    in_use = [each for each in others if any(map(each.is_problem, words))]
    return [word for word in words if is_problem(word) or not any(each.is_problem(word) for each in in_use)]


def is_shared(words: Sequence[str], is_problem: Callable[[str], bool]) -> bool:
    """Whether another notation has a problem among `words`, and so will read the options."""
    return len(own_words(words, is_problem)) < len(words)
