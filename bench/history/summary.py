"""Timelines in words and tables, for the terminal, the page and Markdown alike."""

import math
from collections.abc import Iterator, Sequence
from statistics import median

from vkiln.bench.core.tables import Table
from vkiln.bench.gate.wording import duration, percent
from vkiln.bench.history.timeline import Series, Step, Timeline
from vkiln.bench.history.trend import FEWEST_COMMITS
from vkiln.bench.report import markdown as md
from vkiln.bench.report.output import SIGNATURE

ROWS = 20  # of the latest steps, and of any table in Markdown


def outcome(timeline: Timeline) -> str:
    counts = timeline.counts
    if counts["creeping"]:
        return "failed"
    is_decided = counts["steady"] and counts.keys() <= {"steady", "gone"}
    return "passed" if is_decided else "unsure"


def headline(timeline: Timeline) -> str:
    start = {"failed": "Creep", "unsure": "Not all decided", "passed": "No creep found"}[outcome(timeline)]
    counts = ", ".join(f"{count} {verdict}" for verdict, count in timeline.counts.items())
    commits = f"{len(timeline.commits):,} commit{'s' * (len(timeline.commits) > 1)}"
    return f"{start} over {commits}, at a threshold of {100 * timeline.threshold:g}%: {counts}."


def remarks(timeline: Timeline) -> Iterator[str]:
    if timeline.counts["creeping"]:
        yield "If a slowdown is intended, run this again with --accept and the benchmark's name."
    if timeline.counts["unconfirmed"]:
        yield "Unconfirmed: the latest commit is slower. That will be creep if it lasts for three commits."
    if sizes := [each.drift.detectable for each in timeline.having("too noisy") if each.drift]:
        yield (
            f"Too noisy: creep would have to reach {percent(median(sizes))} to count in a typical one, "
            f"and {percent(max(sizes))} in the worst. More --processes will narrow that."
        )
    if timeline.counts["too few commits"]:
        yield f"A verdict needs {FEWEST_COMMITS} commits on one driver, and 3 after an acceptance."
    if unclean := sum(not commit.is_clean for commit in timeline.commits):
        yield f"Dirty or unknown commits are plotted, but not judged: {unclean}."


def tables(timeline: Timeline) -> list[Table]:
    creeping = [
        {
            "change": percent(each.drift.change),
            "best": duration(math.exp(each.drift.best)),
            "now": duration(math.exp(each.drift.now)),
            "best at": timeline.commits[each.judged[each.drift.start]].short,
            "benchmark": each.name,
        }
        for each in timeline.having("creeping")
        if each.drift
    ]
    steps = [(step, each) for each in timeline.series for step in each.steps]
    steps.sort(key=lambda pair: (-pair[0].place, pair[0].before - pair[0].after))
    latest = [
        {"step": percent(step.after - step.before), "benchmark": each.name, "at": cause(timeline, step)}
        for step, each in steps[:ROWS]
    ]
    return [table for table in (Table("Creeping", creeping), Table("Latest steps", latest)) if table.rows]


def cause(timeline: Timeline, step: Step) -> str:
    commit = timeline.commits[step.place]
    return f"commit {commit.short}{', on another driver' * step.is_new_driver} {commit.subject[:72]}".strip()


def state(series: Series) -> str:
    if series.drift and series.verdict == "creeping":
        return f"creeping, {percent(series.drift.change)}"
    if series.drift and series.verdict == "too noisy":
        return f"too noisy below {percent(series.drift.detectable)}"
    return series.verdict


def markdown(timelines: Sequence[Timeline]) -> str:
    blocks = [f"<!-- {SIGNATURE} -->"]
    for each in timelines:
        blocks += [f"## History on {md.text(each.device)}", f"{md.MARKS[outcome(each)]} **{headline(each)}**"]
        blocks += remarks(each)
        blocks += map(_markdown_table, tables(each))
    return "\n\n".join(blocks) + "\n"


def _markdown_table(table: Table) -> str:
    rows = [{key: md.text(cell, in_table=True) for key, cell in row.items()} for row in table.rows[:ROWS]]
    more = f"\n\nThe page has {len(table.rows) - ROWS} more." * (len(table.rows) > ROWS)
    return f"### {table.title}\n\n{Table(table.title, rows).text('pipe')}{more}"
