"""The summary for a pull request."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from vkiln.bench.core.roofline import name_as_run
from vkiln.bench.core.tables import Table
from vkiln.bench.gate import wording
from vkiln.bench.gate.comparison import Change, Comparison
from vkiln.bench.report.content import Report, grid, ran, sentences
from vkiln.bench.report.output import SIGNATURE

TABLE_ROOM = 4200  # characters a table, so that all the tables fit in a GitHub comment's 65,536
MAX_CHARACTERS = 300
MAX_SENTENCE = 1000
MARKS = {"failed": "❌", "unsure": "❔", "passed": "✅"}
# Text that needs no escaping: it holds no Markdown, and no GitHub mention, link or emoji.
PLAIN = re.compile(r"(?:[^\W_]|(?<=[^\W_])_(?=[^\W_])|[ ,;%+×±∞=/()'-]|\.(?![^\W\d])|:(?= ))*")


def markdown(report: Report) -> str:
    return "\n\n".join(filter(None, _blocks(report))) + "\n"


def text(words: object, in_table: bool = False, most: int = MAX_CHARACTERS) -> str:
    """`words` as they are, or in a code span where they might be taken for markup."""
    words = wording.printable(str(words))
    if len(words) > most:
        words = f"{words[:most]}…"
    if PLAIN.fullmatch(words) and "www." not in words.lower():
        return words
    fence = "`" * (1 + max(map(len, re.findall("`+", words)), default=0))
    words = words.replace("|", r"\|") if in_table else words
    return f"{fence} {words} {fence}" if "`" in words else f"{fence}{words}{fence}"


def _blocks(report: Report) -> Iterator[str]:
    yield f"<!-- {SIGNATURE} -->"
    yield f"## Benchmarks on {text(report.device)}" if report.device else "## Benchmarks"
    yield report.headline and f"{MARKS[report.outcome]} **{report.headline}**"
    yield _table(report.faults_table())
    if report.comparison:
        yield from _change(report.comparison, report.changes())
    yield titled(report.bad_table())
    yield _folded(report.skips_table())
    yield report.warning and f"> {report.warning}"
    yield from map(titled, report.slowest_tables())
    if lines := [f"- **{each.value} {each.unit}**: {text(each.meaning)}" for each in report.highlights()]:
        yield from ("### Highlights", "\n".join(lines))
    tables = [
        *report.dispatch_tables(),
        report.roofline_table(),
        report.variants_table(),
        report.peers_table(),
    ]
    if not any(table.rows for table in tables):
        ranked = sorted(report.everything, key=lambda each: -each.seconds)
        rows = [{"benchmark": name_as_run(each), "median": wording.amount(each)} for each in ranked]
        tables = [Table("Benchmarks", rows, rest="none slower")]
    yield from map(_folded, tables)
    yield " · ".join(f"{key} {text(value)}" for key, value in report.facts.items() if key != "compilers")


def _change(comparison: Comparison, changes: dict[str, list[Change]]) -> Iterator[str]:
    outcome, *remarks = (text(each, most=MAX_SENTENCE) for each in sentences(comparison))
    yield f"{MARKS[comparison.outcome]} **{outcome}**"
    yield _table(_changes_table("", changes["notable"]))
    yield "\n\n".join(remarks)
    for part in "undecided", "same":
        yield _folded(_changes_table(f"{len(changes[part])} {part}", changes[part]))
    yield from map(_folded, [wording.shaders_table(comparison), wording.environment_table(comparison)])


def _changes_table(title: str, changes: Sequence[Change]) -> Table:
    return Table(title, [{**wording.change_row(each), "ran": ran(each)} for each in changes])


def titled(table: Table) -> str:
    return f"### {table.title}\n\n{_table(table)}" if table.rows else ""


def _folded(table: Table) -> str:
    """A collapsed table. Its title never comes from a results file, so it needs no escaping."""
    return f"<details><summary>{table.title}</summary>\n\n{_table(table)}\n\n</details>" if table.rows else ""


def _table(table: Table) -> str:
    if not table.rows:
        return ""
    headings, rows = grid(table)
    lines = [
        _line(list(headings)),
        "|" + "".join("--:|" if numeric else "---|" for numeric in headings.values()),
    ]
    room = TABLE_ROOM
    for shown, row in enumerate(rows):
        if (room := room - len(line := _line(row))) < 0:
            lines.append(f"\n{_left_out(table, shown)}")
            break
        lines.append(line)
    return "\n".join([*lines, "", table.note]).rstrip()


def _left_out(table: Table, shown: int) -> str:
    """Tables have their worst rows first, so a cut keeps those."""
    verdicts = Counter(row["verdict"] for row in table.rows[shown:] if "verdict" in row)
    what = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items()) or table.rest
    return f"The HTML report has {len(table.rows) - shown} more{f': {what}' if what else ''}."


def _line(cells: list[str]) -> str:
    return f"| {' | '.join(text(cell, in_table=True) for cell in cells)} |"
