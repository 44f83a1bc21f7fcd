"""A search as text for the terminal, as an HTML page and as Markdown."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from vkiln.bench.gate.wording import printable
from vkiln.bench.report import markdown, output
from vkiln.bench.tune import summary
from vkiln.bench.tune.measurement import Tuned

ROWS_IN_TEXT, ROWS_IN_MARKDOWN = 5, 10


def as_text(tuned: Tuned) -> str:
    tables = summary.ranking(tuned, ROWS_IN_TEXT), summary.dropped(tuned)
    lines = f"{printable(tuned.case)}: {summary.headline(tuned)}\n{summary.extent(tuned)}"
    return "\n\n".join([lines, *(table.text() for table in tables if table.rows)])


def check(path: Path) -> None:
    """Refuses a path that `write` would refuse, so that no search need run first."""
    if path.suffix.lower() not in (".html", ".md"):
        raise output.ReportError(f"A report's name must end in .html or .md, unlike {path}.")
    output.require_replaceable(path)


def write(path: Path, searches: Sequence[Tuned]) -> None:
    check(path)
    if path.suffix.lower() == ".md":
        text = "\n\n".join(filter(None, _markdown(searches))) + "\n"
    else:
        from vkiln.bench.tune.page import page  # matplotlib is slow to import

        text = page(searches)
    output.write({path: text.encode()})


def _markdown(searches: Sequence[Tuned]) -> Iterator[str]:
    yield f"<!-- {output.SIGNATURE} -->"
    for tuned in searches:
        yield f"## Tuning {markdown.text(tuned.case)} on {markdown.text(tuned.device)}"
        yield f"**{summary.headline(tuned)}** {summary.extent(tuned)}"
        tables = summary.ranking(tuned, ROWS_IN_MARKDOWN), summary.dropped(tuned), summary.parameters(tuned)
        yield from map(markdown.titled, tables)
