"""What became of one candidate, and of one case's search. The report and the replay read these."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Trial:
    config: Mapping[str, Any]
    seconds: float | None  # of one run; None if the candidate failed
    dropped: str = ""  # why it could not win, in a word or two, such as "wrong" or "slow"
    reason: str = ""  # the details
    cost: float = 0  # its share of the search's wall-clock time, compiling and checking included
    final: bool = False  # whether `seconds` comes from the finalists' interleaved timing


@dataclass(frozen=True)
class Tuned:
    name: str
    values: Mapping[str, Sequence[Any]]  # the space
    trials: Sequence[Trial]  # one for each configuration
    winner: Mapping[str, Any] | None
    default: Mapping[str, Any] | None = None
    allowed: int | None = None  # how many configurations are allowed, if they were counted
    seconds: float = 0  # that the search took
