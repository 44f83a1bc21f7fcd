"""Two sets of results, and a verdict on each benchmark."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from vkiln.bench.core.results import Result
from vkiln.bench.gate.estimate import Estimate, estimate
from vkiln.runtime.errors import Error

THRESHOLD = 0.05
FALSE_ALARMS = 0.01  # the chance that noise alone makes any benchmark of a comparison significantly slower

Verdict = Literal["slower", "missing", "faster", "inconclusive", "same", "new"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)  # the most pressing first


class IncomparableError(Error):
    """Two sets of results differ in their device or units, or have no benchmark in common."""


@dataclass(frozen=True)
class Change:
    """One benchmark. A missing or new one has one side only, and no estimate."""

    name: str
    verdict: Verdict
    old: Result | None = None
    new: Result | None = None
    estimate: Estimate | None = None

    @property
    def fails(self) -> bool:
        return self.verdict in ("slower", "missing")

    @property
    def is_notable(self) -> bool:
        return self.fails or self.verdict == "faster"

    @property
    def shaders(self) -> dict[str, str]:
        """What became of each shader that differs: "changed", "added" or "removed"."""
        if not (self.old and self.new):
            return {}
        before, after = self.old.shaders, self.new.shaders
        return {
            label: "added" if label not in before else "removed" if label not in after else "changed"
            for label in before | after
            if before.get(label) != after.get(label)
        }


@dataclass(frozen=True)
class Comparison:
    changes: Sequence[Change]  # in the order of VERDICTS, and the largest first
    threshold: float

    @property
    def fails(self) -> bool:
        return any(change.fails for change in self.changes)

    @property
    def outcome(self) -> Literal["failed", "unsure", "passed"]:
        """It is "unsure" if nothing fails but more than half of the benchmarks are inconclusive."""
        if self.fails:
            return "failed"
        return "unsure" if 2 * self.counts["inconclusive"] > len(self.changes) else "passed"

    @property
    def counts(self) -> Counter[Verdict]:
        return Counter(change.verdict for change in self.changes)

    @property
    def pairs(self) -> list[tuple[Result, Result]]:
        return [(each.old, each.new) for each in self.changes if each.old and each.new]


def compare(old: Iterable[Result], new: Iterable[Result], threshold: float = THRESHOLD) -> Comparison:
    before, after = ({result.name: result for result in side} for side in (old, new))
    require_one_device([*before.values(), *after.values()])
    common = [name for name in before if name in after]
    if not common:
        raise IncomparableError("The old and the new results have no benchmark in common.")
    for name in common:
        if len(units := {side[name].pyperf.get_unit() for side in (before, after)}) > 1:
            raise IncomparableError(f"{name!r} was measured in two units: {' and '.join(sorted(units))}.")

    estimates = {name: estimate(before[name], after[name]) for name in common}
    significant = _significant(estimates)
    changes = [
        Change(name, _verdict(each, name in significant, threshold), before[name], after[name], each)
        for name, each in sorted(estimates.items(), key=lambda item: -abs(item[1].change))
    ]
    changes += [Change(name, "missing", old=result) for name, result in before.items() if name not in after]
    changes += [Change(name, "new", new=result) for name, result in after.items() if name not in before]
    return Comparison(sorted(changes, key=lambda change: VERDICTS.index(change.verdict)), threshold)


def require_one_device(results: Sequence[Result]) -> None:
    """Refuse results from several devices. For other tools' files, the CPU model counts as the device."""
    named = (each.metadata.get("device") or each.metadata.get("cpu_model_name") for each in results)
    if len(devices := dict.fromkeys(str(name) for name in named if name)) > 1:
        raise IncomparableError(
            f"The results come from different devices: {' and '.join(map(repr, devices))}."
        )


def _significant(estimates: dict[str, Estimate]) -> set[str]:
    """Holm's method: the smallest of n p-values must pass an n times stricter test, the next n − 1, …"""
    passed: set[str] = set()
    for p_value, name in sorted((each.p_value, name) for name, each in estimates.items()):
        if p_value * (len(estimates) - len(passed)) > FALSE_ALARMS:
            break
        passed.add(name)
    return passed


def _verdict(estimate: Estimate, is_significant: bool, threshold: float) -> Verdict:
    limit = math.log1p(threshold) + 1e-9  # rounding must not carry a change over the threshold
    if is_significant and abs(estimate.change) > limit:
        return "slower" if estimate.change > 0 else "faster"
    return "same" if max(map(abs, estimate.interval)) <= limit else "inconclusive"
