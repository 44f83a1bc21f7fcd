"""What a build prints."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from vkiln.build_tools.languages import language_of, languages
from vkiln.build_tools.options import DEFAULT_TIMEOUT
from vkiln.build_tools.recipe import DEFAULT_TARGET, Defines, Recipe
from vkiln.runtime.errors import ArgumentError
from vkiln.runtime.system import shell_command


@dataclass(frozen=True)
class Summary:
    compiled: int = 0
    cached: int = 0
    failed: int = 0

    def __str__(self) -> str:
        total = self.compiled + self.cached + self.failed
        return f"{total} variants: {self.compiled} compiled, {self.cached} cached, {self.failed} failed"


def command(recipe: Recipe, defines: Defines, timeout: float) -> str:
    """The shell command that compiles one variant exactly as the build does."""
    words = [sys.executable, "-m", "vkiln", "compile", str(recipe.source)]
    words += [f"-I{folder}" for folder in recipe.include]
    words += [f"-D{name}={value}" for name, value in defines.items()]
    words += [f"--flag={flag}" for flag in recipe.flags]
    words += [f"--value={name}={json.dumps(value)}" for name, value in recipe.values]
    implied = None
    with suppress(ArgumentError):
        implied = language_of(recipe.source).name
    by_default = languages()[recipe.language].preserves_nan
    optional = {
        f"--language={recipe.language}": recipe.language != implied,
        f"--entry={recipe.entry}": recipe.entry is not None,
        f"--target={recipe.target}": recipe.target != DEFAULT_TARGET,
        "--optimize": recipe.optimize,
        "--preserve-nan": recipe.preserve_nan and not by_default,
        "--no-preserve-nan": by_default and not recipe.preserve_nan,
        "--debug": recipe.debug,
        f"--timeout={timeout:g}": timeout != DEFAULT_TIMEOUT,
    }
    return shell_command([*words, *(word for word, wanted in optional.items() if wanted)])


@contextmanager
def progress(total: int) -> Iterator[Callable[[], None]]:
    """Yield a function to call as each variant finishes. It draws a bar only on a terminal."""
    if not (sys.stdout.isatty() and sys.stderr.isatty()):
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("Compiling", total=total)
        yield lambda: bar.advance(task)
