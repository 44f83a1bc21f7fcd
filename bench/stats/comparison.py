"""Compares statistics with a baseline."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from vkiln.bench.stats.figures import FIGURES, SPILLS, Figures
from vkiln.bench.stats.results import Stats, StatsError, Subject, shown_name


class Change(NamedTuple):
    name: str
    what: str


@dataclass
class Comparison:
    """`compared` counts the pipelines that both sides have. `others` are changes that fail nothing."""

    baseline: Stats
    threshold: float
    compared: int = 0
    regressions: list[Change] = field(default_factory=list)
    others: list[Change] = field(default_factory=list)
    absent: list[str] = field(default_factory=list)  # subjects that only the baseline has


def require_comparable(old: Stats, new: Stats) -> None:
    """Another version of the driver is compared, as its regressions reach users too. The summary says so."""
    if old.device != new.device:
        raise StatsError(f"The baseline is for {old.device}, and this is {new.device}. Nothing was compared.")
    if old.robust != new.robust:
        made = "without" if old.robust else "with"
        raise StatsError(f"The baseline was made {made} --no-robust, unlike this run. Nothing was compared.")


def compare(old: Stats, new: Stats, threshold: float) -> Comparison:
    require_comparable(old, new)
    result = Comparison(old, threshold, absent=sorted(old.subjects.keys() - new.subjects.keys()))
    for name, after in new.subjects.items():
        before = old.subjects.get(name, Subject("new"))
        result.compared += len(before.pipelines.keys() & after.pipelines.keys())
        for is_worse, change in _changes(name, before, after, threshold):
            (result.regressions if is_worse else result.others).append(change)
    return result


def _changes(name: str, before: Subject, after: Subject, threshold: float) -> Iterator[tuple[bool, Change]]:
    if after.status != "compiled":
        if before.status == "compiled":
            yield True, Change(name, f"no longer compiles. {after.reason}")
        elif before.status != after.status:
            yield after.status == "failed", Change(name, f"{after.status}. {after.reason}")
        return
    for label in sorted(before.pipelines.keys() - after.pipelines.keys()):
        yield False, Change(shown_name(name, label), "no longer used")
    for label, pipeline in sorted(after.pipelines.items()):
        shown, figures = shown_name(name, label), pipeline.figures
        if label in before.pipelines:
            for is_worse, what in _differences(before.pipelines[label].figures, figures, threshold):
                yield is_worse, Change(shown, what)
        elif spills := [f"{figure} {figures[figure]}" for figure in SPILLS if figures.get(figure)]:
            yield True, Change(shown, f"new, with {', '.join(spills)}")
        else:
            yield False, Change(shown, "new")


def _differences(before: Figures, after: Figures, threshold: float) -> Iterator[tuple[bool, str]]:
    """Any growth from 0 is past the threshold, so a first spill always fails."""
    phrases: dict[bool, list[str]] = {True: [], False: []}
    for figure in filter(before.__contains__, FIGURES):
        old, new = before[figure], after.get(figure)
        if new is None:
            phrases[True].append(f"{figure} is no longer reported")
        elif new != old:
            share = f" ({new / old - 1:+.1%})" if old else ""
            phrases[new > old and (not old or (new - old) / old > threshold)].append(
                f"{figure} {old} → {new}{share}"
            )
    return ((is_worse, ", ".join(found)) for is_worse, found in phrases.items() if found)
