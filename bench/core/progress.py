"""Progress on standard error: a bar on a terminal, and elsewhere a line every few seconds."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

SECONDS_BETWEEN_LINES = 5


@contextmanager
def progress(title: str, names: Sequence[str]) -> Iterator[Callable[[], None]]:
    """Give a function to call as each of `names` is done. Nothing is drawn while one is being timed."""
    console = Console(stderr=True)
    columns = (
        TextColumn(title),
        BarColumn(20),
        MofNCompleteColumn(),
        TextColumn("{task.description}", markup=False),
    )
    bar = Progress(*columns, console=console, auto_refresh=False, transient=True)
    task, upcoming, next_line = bar.add_task("", total=len(names)), enumerate([*names, ""]), 0.0

    def advance() -> None:
        nonlocal next_line
        done, name = next(upcoming)
        if console.is_terminal:
            bar.update(task, completed=done, description=name[: max(console.width - 50, 0)], refresh=True)
        elif name and monotonic() >= next_line:
            console.out(f"{title}, {done + 1}/{len(names)}: {name}")
            next_line = monotonic() + SECONDS_BETWEEN_LINES

    with bar if console.is_terminal else nullcontext():
        advance()
        yield advance
