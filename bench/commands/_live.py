"""The command line of `compare --against` and `compare --interleave`, which measure both sides now."""

import signal
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from vkiln.bench.commands import INTERRUPTED
from vkiln.bench.core import results
from vkiln.bench.core.options import count, make_parser, parse
from vkiln.bench.core.results import Run
from vkiln.bench.gate.comparison import Comparison, compare
from vkiln.bench.gate.live import against
from vkiln.bench.gate.live.side import Side
from vkiln.bench.gate.live.turns import MAX_BATCHES, PAIRS, ROUNDS, Schedule, take_turns
from vkiln.runtime.errors import ArgumentError
from vkiln.runtime.library import Library

AGAINST_ONLY = {"shaders": "--shaders", "include": "-I", "matrix": "--matrix", "library": "--library"}
LIVE_ONLY = {"rounds": "--rounds", "processes": "--processes", "output": "-o", **AGAINST_ONLY}
REFUSED = "--peers", "--list"


def add_arguments(parser: ArgumentParser) -> None:
    group = parser.add_argument_group(
        "measuring both sides now, turn by turn",
        "Suites, --only, --cold, --samples and --sample-time are as for `python -m bench`.",
    )
    add = group.add_mutually_exclusive_group().add_argument
    add("--against", metavar="REF", help="build a git commit and the working tree, and compare them")
    add("--interleave", action="store_true", help="compare two built libraries")
    add = group.add_argument
    add("--processes", type=count, metavar="N",
        help=f"for each side; up to {MAX_BATCHES} N while the answer is open (default: {PAIRS})")  # fmt: skip
    add("--rounds", type=count, metavar="N", help=f"turns that those processes share (default: {ROUNDS})")
    add("-o", "--output", type=Path, metavar="DIR", help="keep the results, as old.json and new.json")
    add = parser.add_argument_group("building, for --against").add_argument
    add("--shaders", type=Path, action="append", default=[], metavar="PATH",
        help="a manifest, or a folder of them (default: those nearest to each case file)")  # fmt: skip
    add(
        "-I",
        dest="include",
        type=Path,
        action="append",
        default=[],
        metavar="DIR",
        help="as for `vkiln build`",
    )
    add("--matrix", choices=["default", "full"], help="likewise")
    add("--library", type=Path, metavar="DIR",
        help=f"a folder that the cases open by themselves (default: {against.USUAL_LIBRARY})")  # fmt: skip


def first_given(options: Namespace, flags: dict[str, str]) -> str | None:
    return next((flag for name, flag in flags.items() if getattr(options, name)), None)


def main(options: Namespace, rest: Sequence[str], conclude: Callable[[Comparison], int]) -> int:
    for word in rest:
        if (flag := word.partition("=")[0]) in REFUSED:
            raise ArgumentError(f"A comparison takes no {flag}.")
    if options.processes == 1:
        raise ArgumentError("--processes must be 2 or more: one pair cannot show how much processes differ.")
    paths = [options.output / name for name in ("old.json", "new.json")] if options.output else []
    for path in paths:
        results.require_replaceable(path)
    words = [*rest, *(f"-k{pattern}" for pattern in options.patterns)]
    files = parse(words, make_parser("python -m bench compare")).files  # refuse a typo before any build
    schedule = Schedule(options.processes or PAIRS, options.rounds or ROUNDS, options.threshold)

    old, new, is_whole = Run(), Run(), True
    with (
        _stopping_cleanly(),
        TemporaryDirectory(prefix="vkiln-compare-", ignore_cleanup_errors=True) as scratch,
    ):
        if options.interleave:
            sides = _libraries(options, words)
        else:
            sides = against.sides(options.against, _project(options, words, files), Path(scratch))
        try:
            take_turns(sides, (old, new), schedule, Path(scratch))
        except KeyboardInterrupt:
            if not old.results.keys() & new.results.keys():
                raise
            is_whole = False
        _excuse_old_faults(sides[0], old, new)
    for run in old, new:  # a user's project may lack the probes, which says nothing about its change
        run.untimed = [each for each in run.untimed if each.is_fault or not each.name.startswith("ceilings ")]

    for path, run in zip(paths if is_whole else [], (old, new), strict=False):
        if any(run):
            results.save(run, path)
    status = conclude(compare(old, new, options.threshold, options.strict))
    if not is_whole:
        print("Interrupted: that covers only what was measured so far.", file=sys.stderr)
    return status if is_whole else INTERRUPTED


@contextmanager
def _stopping_cleanly() -> Iterator[None]:
    """Treat SIGTERM, with which CI cancels a job, as Ctrl-C."""
    usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, usual)


def _libraries(options: Namespace, words: Sequence[str]) -> list[Side]:
    if flag := first_given(options, AGAINST_ONLY):
        raise ArgumentError(f"--interleave times two built libraries, and takes no {flag}.")
    libraries = {"old": options.old, "new": options.new}
    for library in libraries.values():
        Library(library).verify()
    return [
        Side(name, [*words, f"--library={library}"], library=library, borrows_cases=name == "old")
        for name, library in libraries.items()
    ]


def _project(options: Namespace, words: Sequence[str], files: Sequence[Path]) -> against.Project:
    others = [word for word in words if Path(word) not in files]
    return against.Project(others, files, options.shaders, options.include, options.matrix, options.library)


def _excuse_old_faults(side: Side, old: Run, new: Run) -> None:
    """Count as skips the old side's faults that cannot hide a slowdown.

    Those are faults in its own cases, which the change mends, and kernels that it does not have yet. Any
    other fault may be a changed interface.
    """
    for index, fault in enumerate(old.untimed):
        if fault.is_fault and (result := new.results.get(fault.name)):
            library = Library(side.library) if side.library else ()
            lacks_kernel = any(label.partition(" ")[0] not in library for label in result.shaders)
            if lacks_kernel or not side.borrows_cases:
                old.untimed[index] = replace(fault, exit_status=0)
