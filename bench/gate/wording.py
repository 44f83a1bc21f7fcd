"""A comparison in words and tables, for the terminal and for reports alike."""

import math
from collections.abc import Iterator, Sequence

from vkiln.bench.core.results import Result
from vkiln.bench.core.tables import Row, Table, figure
from vkiln.bench.gate.comparison import Change, Comparison
from vkiln.bench.gate.estimate import are_paired, processes, typical

ENVIRONMENT_KEYS = "commit", "driver", "compilers", "cpu_count", "python_version"
MAX_NAMED = 3


def summary(comparison: Comparison) -> str:
    """The outcome. It finds "no regression" only if all was decided, and names what was not."""
    counts = ", ".join(f"{count} {verdict}" for verdict, count in comparison.counts.items())
    if "slower" in comparison.counts:
        outcome = "Regression"
    elif any(change.fails for change in comparison.changes):
        outcome = "Failed"
    elif comparison.undecided:
        outcome = "Undecided, which --strict fails," if comparison.strict else "Undecided"
    else:
        outcome = "No regression found"
    sentences = [f"{outcome} at a threshold of {100 * comparison.threshold:g}%: {counts}."]
    if undecided := sorted(comparison.undecided, key=lambda each: -(each.detectable or math.inf)):
        names = [each.name for each in undecided[:MAX_NAMED]]
        more = [f"and {len(undecided) - MAX_NAMED} more"] if len(undecided) > MAX_NAMED else []
        sentences.append(f"Not decided: {'; '.join([*names, *more])}.")
    if limits := [each.detectable for each in undecided if each.detectable]:
        span = " to ".join(dict.fromkeys(map(percent, (min(limits), max(limits)))))
        sentences.append(f"Where inconclusive, the smallest slowdown that it could have caught is {span}.")
    return " ".join(sentences)


def changes_table(changes: Sequence[Change]) -> Table:
    return Table("Benchmarks", [change_row(change) for change in changes])


def change_row(change: Change) -> Row:
    known = change.estimate and math.isfinite(change.estimate.error)
    return {
        "verdict": change.verdict,
        "old": amount(change.old, typical(change.old)) if change.old else "",
        "new": amount(change.new, typical(change.new)) if change.new else "",
        "change": percent(change.estimate.change) if change.estimate else "",
        "95% interval": " to ".join(map(percent, change.estimate.interval))
        if change.estimate and known
        else "",
        "catches": percent(change.detectable)
        if change.detectable and change.verdict == "inconclusive"
        else "",
        "shaders": "changed" if change.shaders else "",
        "benchmark": change.name,
        "reason": " ".join(change.reason.split()),
    }


def shaders_table(comparison: Comparison) -> Table:
    fates = {label: fate for change in comparison.changes for label, fate in change.shaders.items()}
    return Table("Shaders that differ", [{"shader": label, "was": fate} for label, fate in fates.items()])


def environment_table(comparison: Comparison) -> Table:
    """What else differs, and might explain a change."""
    differences = {
        key: (str(old.metadata[key]), str(new.metadata[key]))
        for old, new in comparison.pairs
        for key in ENVIRONMENT_KEYS
        if key in old.metadata and key in new.metadata and old.metadata[key] != new.metadata[key]
    }
    for old, new in comparison.pairs:  # results that predate the setting were measured without checks
        before, after = (str(side.metadata.get("robust", "off")) for side in (old, new))
        if old.shaders and new.shaders and before != after:
            differences["robust"] = before, after
    rows = [{"what": key, "old": old, "new": new} for key, (old, new) in differences.items()]
    return Table("Other differences", rows)


def remarks(comparison: Comparison) -> Iterator[str]:
    if unknown := len(comparison.changes) - len(comparison.pairs) - comparison.counts["skipped"]:
        yield f"Shaders could not be compared for {unknown} of the benchmarks, which a side did not time."
    elif not any(old.shaders or new.shaders for old, new in comparison.pairs):
        yield "These results record no shaders."
    elif not any(change.shaders for change in comparison.changes):
        yield "No shader changed."
    if "unmatched" in comparison.counts:
        yield (
            "Unmatched: the old side failed, so a slowdown could hide there. If the interface changed, "
            "use --against, which runs each side with its own cases."
        )
    if spell := _machine_slowdown(comparison):
        yield (
            f"The machine itself was slower in the new run: the control, which has none of vkiln's logic, "
            f"changed by up to {percent(spell)}. Times by the host's clock were allowed as much, up to 6×."
        )
    unsure = [(each.old, each.new) for each in comparison.changes if each.verdict == "inconclusive"]
    for old, new in [(old, new) for old, new in unsure if old and new and old.tuned == new.tuned][:1]:
        if are_paired(old, new):
            yield "Inconclusive: too noisy to tell. More --processes will narrow the intervals."
        elif min(processes(old), processes(new)) == 1:
            yield "Inconclusive: one process cannot show how much runs differ. Measure with --processes 3."
        else:
            yield "Inconclusive: too noisy to tell. Measure with more --processes, or use --against."


def _machine_slowdown(comparison: Comparison) -> float:
    """The control's largest slowdown, where it may explain a benchmark's."""
    found = [each.estimate for each in comparison.changes if each.estimate]
    limit = math.log1p(comparison.threshold)
    return max((each.machine[1] for each in found if min(each.change, each.machine[1]) > limit), default=0)


def amount(result: Result, value: float | None = None) -> str:
    """`value`, or else the median, in the result's unit."""
    value = value or result.seconds
    return duration(value) if result.pyperf.get_unit() == "second" else str(result.pyperf.format_value(value))


def duration(seconds: float) -> str:
    scales = {"s": 1, "ms": 1e-3, "µs": 1e-6, "ns": 1e-9}
    unit = next((unit for unit, scale in scales.items() if seconds >= scale), "ns")
    return f"{figure(seconds / scales[unit])} {unit}"


def percent(change: float) -> str:
    """A logarithm of a ratio, as a change in per cent."""
    return f"{math.expm1(change):+z,.1%}" if change < math.log(1e6) else "+∞%"


def printable(text: str) -> str:
    """Replace control characters, which could act as terminal escapes or make an SVG invalid."""
    return "".join(each if each.isprintable() else "\ufffd" for each in text)
