"""Which cases there are, and which of them a sweep runs."""

import re
import shlex
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from pathlib import Path

from vkiln.bench.core import discovery
from vkiln.bench.core.case import Case, CaseError, load_cases
from vkiln.bench.core.notations import Deferred, Skipped
from vkiln.kernels.launch import open_library
from vkiln.runtime.errors import suggest
from vkiln.runtime.library import Library

FAMILIES = discovery.files("cases")
DESCRIPTORS = "descriptors"

Pair = tuple[str, frozenset[tuple[str, object]]]


@dataclass(frozen=True, slots=True)
class Entry:
    """A case, and the family or file that it came from."""

    source: str
    given: Case | Deferred

    @property
    def case(self) -> Case:
        return self.given if isinstance(self.given, Case) else self.given.case()

    @property
    def name(self) -> str:
        return self.given.name if isinstance(self.given, Case) else shlex.join(self.given.arguments)

    @property
    def axes(self) -> Mapping[str, object]:
        return self.given.axes if isinstance(self.given, Case) else {}

    @property
    def arguments(self) -> Sequence[str]:
        return self.given.arguments or [self.source, f"--case={self.name}"]

    @property
    def pairs(self) -> set[Pair]:
        return {(self.source, frozenset(p)) for p in combinations_with_replacement(self.axes.items(), 2)}


@dataclass(frozen=True)
class Selection:
    """What the command line names. Each worker makes the same list from it, as cases cannot be pickled."""

    words: tuple[str, ...] = ()
    library: Path | None = None
    case: str | None = None
    tuning: bool = False  # whether a notation's problems become cases with a space

    def opened(self) -> Library | None:
        return Library(self.library) if self.library else None

    def entries(self, library: Library | None) -> list[Entry]:
        return self.read(library)[0]

    def read(self, library: Library | None) -> tuple[list[Entry], Skipped]:
        sources = [word for word in self.words if word in FAMILIES or _is_file(word)]
        problems = [word for word in self.words if word not in sources]
        found, skipped = [], Skipped()
        for source in dict.fromkeys(sources if self.words else FAMILIES):
            if source in FAMILIES:
                cases = load_cases(FAMILIES[source], open_library(library))
            elif not (cases := load_cases(Path(source), library)):
                raise CaseError(f"{source} has no cases: give it a list of them, named `cases`.")
            found += [Entry(source, case) for case in cases]
        for word in problems:
            if re.fullmatch("[a-zA-Z_]+", word) and not self.words[self.words.index(word) - 1].startswith(
                "-"
            ):
                raise CaseError(f"There is no family of cases {word!r}.{suggest(word, FAMILIES)}")
        for notation in discovery.notations_for(problems):
            make = getattr(notation, "tuning_cases", notation.cases) if self.tuning else notation.cases
            for each in make(problems, library):
                if isinstance(each, Skipped):
                    skipped.update(each)
                else:
                    found.append(Entry(DESCRIPTORS, each))
        if skipped and not found:
            raise CaseError(f"Nothing can run. {skipped}")
        if self.case is not None:
            found = [entry for entry in found if entry.name == self.case]
        if not found:
            named = f"named {self.case!r} " if self.case else ""
            raise CaseError(
                f"There are no cases {named}in {shlex.join(self.words) or 'the built-in families'}."
            )
        return found, skipped


def _is_file(word: str) -> bool:
    return word.lower().endswith(".py") and not word.startswith("-")


def _covering(entries: Sequence[Entry], among: Iterable[int], wanted: set[Pair]) -> list[int]:
    """Greedy set cover: pick entries from `among` until no other would add a `wanted` pair."""
    gains = {index: entries[index].pairs & wanted for index in among}
    chosen = []
    while gains := {index: gain for index, gain in gains.items() if gain}:
        best = max(gains, key=lambda index: len(gains[index]))
        chosen.append(best)
        gains = {index: gain - gains[best] for index, gain in gains.items()}
    return sorted(chosen)


def _pairs_of(entries: Sequence[Entry], indices: Iterable[int]) -> set[Pair]:
    return {pair for index in indices for pair in entries[index].pairs}


def pairwise(entries: Sequence[Entry]) -> list[int]:
    """Every case without axes, and enough of the others for every pair of axis values."""
    plain = [index for index, entry in enumerate(entries) if not entry.axes]
    others = [index for index, entry in enumerate(entries) if entry.axes]
    return sorted(plain + _covering(entries, others, _pairs_of(entries, others)))


def replacements(entries: Sequence[Entry], tried: Collection[int], skipped: Collection[int]) -> list[int]:
    """Untried cases that cover the pairs of axis values which only skipped cases had.

    A pair is given up after three skips, as the device probably cannot run it.
    """
    covered = _pairs_of(entries, set(tried) - set(skipped))
    misses = Counter(pair for index in skipped for pair in entries[index].pairs - covered)
    given_up = {pair for pair, count in misses.items() if count >= 3}
    untried = [i for i, entry in enumerate(entries) if i not in tried and entry.pairs.isdisjoint(given_up)]
    return _covering(entries, untried, set(misses))
