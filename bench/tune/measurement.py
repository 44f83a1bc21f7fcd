"""What is known about one candidate, and about the search of one case."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from vkiln.bench.core.case import Config

Status = Literal["ok", "wrong", "unsupported", "error", "timeout", "crashed"]


@dataclass(frozen=True)
class Measurement:
    """One candidate, as a row of the journal holds it.

    Attributes:
        config: A value for each parameter.
        status: "ok" if it was right and has been timed. "unsupported" is a missing feature or a limit.
        seconds: The time of one run during the search. None unless it is "ok".
        reason: Why it is not "ok".
        cost: Its share of the search's seconds by the wall clock. The costs add up to the search's length.
        compile_seconds: How long one core took to bind it, run it once and check it.
        dropped_early: Whether it was so slow that its timing was cut short.
        shaders: The SHA-256 of each shader that it ran, by label.
        verified: Whether it has passed the case's whole check. Only finalists and the default take that.
        final_samples: The time of one run in each round of the final.
    """

    config: Config
    status: Status = "ok"
    seconds: float | None = None
    reason: str = ""
    cost: float = 0.0
    compile_seconds: float = 0.0
    dropped_early: bool = False
    shaders: Mapping[str, str] = field(default_factory=dict)
    verified: bool = False
    final_samples: Sequence[float] = ()

    def failed(self, status: Status, reason: str) -> "Measurement":
        return replace(self, status=status, reason=reason, seconds=None, verified=False, final_samples=())

    @property
    def best_estimate(self) -> float:
        """Seconds for one run: the final's median, else the search's time, else infinity."""
        if self.final_samples:
            return sorted(self.final_samples)[len(self.final_samples) // 2]
        return float("inf") if self.seconds is None else self.seconds


@dataclass(frozen=True)
class Tuned:
    """The search of one case. `measurements` are in the order in which they were made."""

    case: str
    device: str
    driver: str
    space: Mapping[str, Sequence[object]]
    default_config: Config
    measurements: Sequence[Measurement]

    @property
    def default(self) -> Measurement | None:
        return next((each for each in self.measurements if each.config == self.default_config), None)

    @property
    def winner(self) -> Measurement | None:
        """The fastest in the final. None if no candidate is right, or the search did not get that far."""
        finalists = [each for each in self.measurements if each.status == "ok" and each.final_samples]
        return min(finalists, key=lambda each: each.best_estimate, default=None)
