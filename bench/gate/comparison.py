"""Two sets of results, and a verdict on each benchmark."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from vkiln.bench.core.results import Outcomes, Result, Run, Untimed
from vkiln.bench.gate.estimate import Estimate, estimates
from vkiln.runtime.errors import Error

THRESHOLD = 0.05
FALSE_ALARMS = 0.01  # the chance that noise alone makes any benchmark of a comparison significantly slower

Verdict = Literal[
    "wrong",  # the new side gave a wrong result
    "failed",  # the new side could not run
    "slower",
    "missing",  # only the old side was timed
    "unmatched",  # the old side was wrong or could not run, as after a change of interface
    "faster",
    "inconclusive",
    "same",
    "new",
    "skipped",  # timed on neither side, through no fault of the code
]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)  # the most pressing first
FAILING: tuple[Verdict, ...] = "wrong", "failed", "slower", "missing", "unmatched"
UNDECIDED: tuple[Verdict, ...] = "inconclusive", "new", "skipped"  # these fail a strict comparison


class IncomparableError(Error):
    """Two sets of results differ in their device or units, or have no benchmark in common."""


@dataclass(frozen=True)
class Change:
    """One benchmark. It has an estimate if both sides were timed, and otherwise perhaps a reason."""

    name: str
    verdict: Verdict
    old: Result | None = None
    new: Result | None = None
    estimate: Estimate | None = None
    reason: str = ""
    detectable: float | None = None  # the logarithm of the least slowdown that would have been called slower

    @property
    def fails(self) -> bool:
        return self.verdict in FAILING

    @property
    def is_notable(self) -> bool:
        return self.fails or self.verdict == "faster"

    @property
    def shaders(self) -> dict[str, str]:
        """What became of each shader that differs: "changed", or unless by tuning "added" or "removed"."""
        if not (self.old and self.new):
            return {}
        before, after = self.old.shaders, self.new.shaders
        compared = before | after if self.old.tuned == self.new.tuned else [x for x in before if x in after]
        return {
            label: "added" if label not in before else "removed" if label not in after else "changed"
            for label in compared
            if before.get(label) != after.get(label)
        }


@dataclass(frozen=True)
class Comparison:
    changes: Sequence[Change]  # in the order of VERDICTS, and the largest first
    threshold: float
    strict: bool = False

    @property
    def undecided(self) -> list[Change]:
        return [change for change in self.changes if change.verdict in UNDECIDED]

    @property
    def fails(self) -> bool:
        return any(change.fails for change in self.changes) or (self.strict and bool(self.undecided))

    @property
    def outcome(self) -> Literal["failed", "unsure", "passed"]:
        return "failed" if self.fails else "unsure" if self.undecided else "passed"

    @property
    def counts(self) -> Counter[Verdict]:
        return Counter(change.verdict for change in self.changes)

    @property
    def pairs(self) -> list[tuple[Result, Result]]:
        return [(each.old, each.new) for each in self.changes if each.old and each.new]


def compare(old: Outcomes, new: Outcomes, threshold: float = THRESHOLD, strict: bool = False) -> Comparison:
    old, new = Run.of(old), Run.of(new)
    before, after = old.results, new.results
    require_one_device([*before.values(), *after.values()])
    common = [name for name in before if name in after]
    if not common and not any(each.is_fault for each in [*old.untimed, *new.untimed]):
        raise IncomparableError("The old and the new results have no benchmark in common that was timed.")
    for name in common:
        if len(units := {side[name].pyperf.get_unit() for side in (before, after)}) > 1:
            raise IncomparableError(f"{name!r} was measured in two units: {' and '.join(sorted(units))}.")

    found = estimates({name: (before[name], after[name]) for name in common})
    changes = [
        _judged(
            before[name], after[name], each, FALSE_ALARMS / len(found), threshold
        )  # Bonferroni's correction
        for name, each in sorted(found.items(), key=lambda item: -abs(item[1].change))
    ]
    olds, news = ({each.name: each for each in side} for side in (old, new))
    changes += [_untimed(name, olds.get(name), news.get(name)) for name in olds | news if name not in found]
    return Comparison(sorted(changes, key=lambda change: VERDICTS.index(change.verdict)), threshold, strict)


def _untimed(name: str, old: Result | Untimed | None, new: Result | Untimed | None) -> Change:
    """The verdict on a benchmark that at least one side did not time."""
    before, after = (side if isinstance(side, Result) else None for side in (old, new))
    verdict: Verdict
    if isinstance(new, Untimed) and new.is_fault:
        verdict = new.kind
    elif isinstance(old, Untimed) and old.is_fault:
        verdict = "unmatched" if after else "missing"
    else:
        verdict = "missing" if before else "new" if after else "skipped"
    if isinstance(new, Untimed):
        return Change(name, verdict, before, reason=new.reason)
    reason = f"old side {old.kind}: {old.reason}" if isinstance(old, Untimed) else ""
    return Change(name, verdict, before, after, reason=reason)


def require_one_device(results: Sequence[Result]) -> None:
    """Refuse results from several devices. For other tools' files, the CPU model counts as the device."""
    named = (each.metadata.get("device") or each.metadata.get("cpu_model_name") for each in results)
    if len(devices := dict.fromkeys(str(name) for name in named if name)) > 1:
        raise IncomparableError(
            f"The results come from different devices: {' and '.join(map(repr, devices))}."
        )


def _judged(old: Result, new: Result, estimate: Estimate, chance: float, threshold: float) -> Change:
    if old.tuned != new.tuned:  # a winner can fake a change of the code, or hide one
        which = "other stored winners" if old.tuned and new.tuned else "a stored winner"
        reason = f"the {'new' if new.tuned else 'old'} side used {which}; measure with VKILN_TUNING=off"
        return Change(new.name, "inconclusive", old, new, estimate, reason)
    limit = math.log1p(threshold) + 1e-9  # rounding must not carry a change over the threshold
    faster, slower = estimate.limits(chance)
    verdict: Verdict
    if estimate.change > (detectable := max(slower, limit)):
        verdict = "slower"
    elif estimate.change < min(faster, -limit):
        verdict = "faster"
    else:
        verdict = "same" if max(map(abs, estimate.interval)) <= limit else "inconclusive"
    return Change(new.name, verdict, old, new, estimate, detectable=detectable)
