"""Progress on standard error: a bar on a terminal, and elsewhere a line every few seconds."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from time import monotonic

from rich.console import Console
from rich.live import Live
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn
from rich.text import Text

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


@contextmanager
def status_line(title: str) -> Iterator[Callable[[str], None]]:
    """Give a function that shows how far a job of unknown length has come. It draws only when called."""
    console, next_line = Console(stderr=True), 0.0
    live = Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False)

    def show(status: str) -> None:
        nonlocal next_line
        if console.is_terminal:
            live.update(Text(f"{title}: {status}"), refresh=True)
        elif monotonic() >= next_line:
            console.out(f"{title}: {status}")
            next_line = monotonic() + SECONDS_BETWEEN_LINES

    with live if console.is_terminal else nullcontext():
        yield show
