"""The summary for a pull request."""

import re
from collections.abc import Iterator
from dataclasses import replace

from vkiln.bench.core.tables import Table
from vkiln.bench.gate import wording
from vkiln.bench.gate.comparison import Comparison
from vkiln.bench.report.content import Report, grid
from vkiln.bench.report.output import SIGNATURE

TABLE_ROOM = 5500  # characters a table, so that ten tables fit in a GitHub comment's 65,536
MAX_CHARACTERS = 300
MARKS = {"failed": "❌", "unsure": "❔", "passed": "✅"}
# Text that needs no escaping: it holds no Markdown, and no GitHub mention, link or emoji.
PLAIN = re.compile(r"(?:[^\W_]|(?<=[^\W_])_(?=[^\W_])|[ ,;%+×±∞=/()'-]|\.(?![^\W\d])|:(?= ))*")


def markdown(report: Report) -> str:
    return "\n\n".join(filter(None, _blocks(report))) + "\n"


def text(words: object, in_table: bool = False) -> str:
    """`words` as they are, or in a code span where they might be taken for markup."""
    words = wording.printable(str(words))
    if len(words) > MAX_CHARACTERS:
        words = f"{words[:MAX_CHARACTERS]}…"
    if PLAIN.fullmatch(words) and "www." not in words.lower():
        return words
    fence = "`" * (1 + max(map(len, re.findall("`+", words)), default=0))
    words = words.replace("|", r"\|") if in_table else words
    return f"{fence} {words} {fence}" if "`" in words else f"{fence}{words}{fence}"


def _blocks(report: Report) -> Iterator[str]:
    yield f"<!-- {SIGNATURE} -->"
    yield f"## Benchmarks on {text(report.device)}"
    yield report.warning and f"> {report.warning}"
    if report.comparison:
        yield from _change(report.comparison)
    yield "\n".join(f"- **{each.value} {each.unit}**: {text(each.meaning)}" for each in report.highlights())
    tables = [
        *report.dispatch_tables(),
        report.roofline_table(),
        report.variants_table(),
        report.peers_table(),
    ]
    if not any(table.rows for table in tables):
        rows = [{"benchmark": each.name, "median": wording.amount(each)} for each in report.everything]
        tables = [Table("Benchmarks", rows)]
    yield from map(_folded, tables)
    yield " · ".join(f"{key} {text(value)}" for key, value in report.facts.items() if key != "compilers")


def _change(comparison: Comparison) -> Iterator[str]:
    yield f"{MARKS[comparison.outcome]} **{wording.summary(comparison)}**"
    yield _table(wording.changes_table([each for each in comparison.changes if each.is_notable]))
    yield " ".join(wording.remarks(comparison))
    calm = wording.changes_table([each for each in comparison.changes if not each.is_notable])
    yield _folded(replace(calm, title="Same, inconclusive or new"))
    yield from map(_folded, [wording.shaders_table(comparison), wording.environment_table(comparison)])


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
            lines.append(f"\nThe HTML report has {len(rows) - shown} more.")
            break
        lines.append(line)
    return "\n".join([*lines, "", table.note]).rstrip()


def _line(cells: list[str]) -> str:
    return f"| {' | '.join(text(cell, in_table=True) for cell in cells)} |"
