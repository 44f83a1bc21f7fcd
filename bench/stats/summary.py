"""A run's statistics and its verdict, for the terminal and in Markdown."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tabulate import tabulate

from vkiln.bench.gate.wording import printable
from vkiln.bench.stats.comparison import Comparison
from vkiln.bench.stats.figures import FIGURES
from vkiln.bench.stats.results import STATUSES, Stats

SIGNATURE = "<!-- Made by vkiln stats -->"
TABLE_ROOM = 15_000  # characters a table, so that all of them fit in a GitHub comment's 65,536


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]


def verdict(stats: Stats, comparison: Comparison | None) -> tuple[int, str]:
    """Return the exit status, and a sentence that explains it."""
    counts = Counter(subject.status for subject in stats.subjects.values())
    tally = ", ".join(f"{counts[status]} {status}" for status in STATUSES)
    if comparison is None:
        if counts["failed"] or counts["compiled"]:
            return int(counts["failed"] > 0), f"{tally}."
        return 2, f"Nothing was compiled: {tally}."
    if not (comparison.regressions or comparison.compared):
        return 2, f"Nothing was compared, as no pipeline is in both this run and the baseline: {tally}."
    found = len(comparison.regressions)
    return int(found > 0), (
        f"{found or 'No'} regression{'s' * (found != 1)} at a threshold of {100 * comparison.threshold:g}%. "
        f"Pipelines compared: {comparison.compared}. In this run: {tally}."
    )


def as_text(stats: Stats, comparison: Comparison | None) -> str:
    """The tables come in reverse, so that what matters most is next to the prompt."""
    blocks = [f"{stats.device}, {stats.driver}"]
    for title, header, rows in reversed(list(_tables(stats, comparison))):
        cells = [[printable(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
        blocks.append(f"{title}\n{tabulate(cells, header, disable_numparse=[0])}")
    return "\n\n".join(
        [*blocks, *map(printable, _warnings(stats, comparison)), verdict(stats, comparison)[1]]
    )


def as_markdown(stats: Stats, comparison: Comparison | None) -> str:
    from vkiln.bench.report.markdown import text  # its module loads the charts, which is slow

    status, sentence = verdict(stats, comparison)
    blocks = [SIGNATURE, f"## Shader statistics on {text(stats.device)}", f"Driver: {text(stats.driver)}"]
    blocks.append(f"{'❌' if status else '✅'} **{sentence}**")
    blocks += [f"⚠️ {text(warning)}" for warning in _warnings(stats, comparison)]
    for title, header, rows in _tables(stats, comparison):
        lines: list[str] = []
        room = TABLE_ROOM
        for row in [header, ["---"] * len(header), *rows]:
            line = f"| {' | '.join(text(cell, in_table=True) for cell in row)} |"
            if (room := room - len(line)) < 0:
                lines.append(f"\nAnd {len(rows) + 2 - len(lines)} more, which the command prints.")
                break
            lines.append(line)
        blocks += [f"### {title}", "\n".join(lines)]
    return "\n\n".join(blocks) + "\n"


def _warnings(stats: Stats, comparison: Comparison | None) -> Iterator[str]:
    if comparison and comparison.baseline.driver != stats.driver:
        yield (
            f"The driver differs: the baseline is from {comparison.baseline.driver}, and this run from "
            f"{stats.driver}. A change may come from the driver and not from the shaders."
        )
    if comparison and comparison.absent:
        names = ", ".join(comparison.absent[:3]) + ", …" * (len(comparison.absent) > 3)
        yield f"Not compared, as only the baseline has them: {len(comparison.absent)} ({names})."


def _tables(stats: Stats, comparison: Comparison | None) -> Iterator[Table]:
    """The most important first. With a baseline, only what changed is shown."""
    faults = [(name, each.status, each.reason) for name, each in stats.subjects.items() if each.reason]
    tables = [Table("Not compiled", ["name", "status", "reason"], faults)]
    if comparison:
        tables.insert(0, Table("Regressions", ["name", "change"], comparison.regressions))
        tables.append(Table("Other changes", ["name", "change"], comparison.others))
    else:
        pipelines = stats.pipelines()
        columns = [name for name in FIGURES if any(name in each.figures for each in pipelines.values())]
        rows = [
            [name, *(each.figures.get(column, "") for column in columns)] for name, each in pipelines.items()
        ]
        tables.append(Table("Pipelines", ["name", *columns], rows))
    return (table for table in tables if table.rows)
