"""Finds operators, suites and commands by their file names, so that no list names them.

Each folder in bench/ops/ or bench/suites/ may hold any of these modules.

cases.py is a case file as a user would write one. `verify` runs it as the family with the folder's name.

suite.py is the suite with the folder's name. `--help` shows the first line of its docstring. It defines:

- `benchmarks(session)`, which yields each `Benchmark` and does no slow work itself;
- optionally `tables(results)`, which yields a `Table` for each view of the suite. It is given the whole
  run, ceilings included, and nothing else, so that it also serves stored results;
- optionally `add_arguments(group)`, whose options arrive in `session.options`;
- optionally `PROCESSES`, its default for `--processes`, and `IN_QUICK_REPORT = True`.

notation.py lets users write the operator's problems on the command line. It defines:

- `is_problem(word)`, `FLAGS` (the options that apply to problems) and `HELP` (for `verify --help`);
- `SUITES`, which time such problems and find them in `session.options.words`. The first is the default;
- `cases(words, library)`, which yields the cases that `verify` runs for them. It may yield a
  `Deferred` in place of a case, and a `Skipped` for valid problems that are not implemented. A suite adds
  those to `session.skipped`.

report.py adds to reports. All of these are optional:

- `CHARTS`, a list of functions that take the results and return a `Chart` or None;
- `highlights(results)`, which yields a `Highlight` for each figure to show at the top;
- `AXIS_LABELS`, which maps an axis to a function that shortens its values;
- `SERIES_AXES`, the axes besides sizes that a kernel's share of its ceiling is averaged over.
"""

from collections.abc import Collection, Sequence
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType

BENCH = Path(__file__).parent.parent
HOMES = "suites", "ops"


@cache
def files(role: str) -> dict[str, Path]:
    """Each file named ROLE.py, by the name of its folder. Those in suites/ come first."""
    return {path.parent.name: path for home in HOMES for path in sorted(BENCH.glob(f"{home}/*/{role}.py"))}


def module(role: str, name: str) -> ModuleType:
    home = files(role)[name].parent.parent.name
    return import_module(f"vkiln.bench.{home}.{name}.{role}")


def modules(role: str) -> dict[str, ModuleType]:
    return {name: module(role, name) for name in files(role)}


def command_names() -> list[str]:
    return sorted(path.stem for path in BENCH.glob("commands/[!_]*.py"))


def notations_for(words: Sequence[str], suites: Collection[str] = ()) -> list[ModuleType]:
    """The notations that recognise a problem in `words`; failing that, those of `suites`; or else all."""
    every = list(modules("notation").values())
    by_problem = [each for each in every if any(map(each.is_problem, words))]
    by_suite = [each for each in every if any(name in suites for name in each.SUITES)]
    return (by_problem or by_suite or every) if words else []
