"""A measuring run, from its command line to its tables and its file."""

import sys
import tempfile
from argparse import Namespace
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from vkiln.bench.commands import INTERRUPTED
from vkiln.bench.core import plan, results
from vkiln.bench.core.options import parse
from vkiln.bench.core.results import Run, Untimed
from vkiln.bench.core.runner import execute, open_session
from vkiln.bench.core.tables import all_tables
from vkiln.runtime.errors import Error
from vkiln.runtime.files import write_atomically


def main(argv: Sequence[str]) -> int:
    options = parse(argv)
    with tempfile.TemporaryDirectory(prefix="vkiln-bench-", ignore_cleanup_errors=True) as scratch:
        return _run(options, Path(scratch))


def _run(options: Namespace, scratch: Path) -> int:
    with open_session(options, scratch) as session:
        if options.suites != ["user"]:
            session.library.verify()
        benchmarks, info = plan.plan(session), session.dev.info
    if options.list:
        print("\n".join(each.name for each in benchmarks))
        if session.skipped:
            print(session.skipped, file=sys.stderr)
        return 0
    results.require_replaceable(options.output)

    print(f"Device: {info.name} ({info.driver})")
    if info.is_software:
        print("This is a software device: it runs on the CPU, and its times say nothing about a GPU.")
    sys.stdout.flush()
    run = Run()
    try:
        execute(benchmarks, options, scratch, run)
        status = max((each.exit_status for each in run.untimed), default=0)
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        status = INTERRUPTED

    finished = list(run.results.values())
    if not any(each.suite in options.suites for each in finished):  # only ceilings were measured
        print("\nNothing was measured.", file=sys.stderr)
        finished, status = [], status or Error.exit_status
        if not run.untimed:
            return status
    try:
        for table in all_tables(finished):
            print(f"\n{table.title}\n\n{table.text()}\n{table.note}".rstrip())
        _print_untimed(run.untimed)
        if session.skipped:
            print(f"\n{session.skipped}")
    finally:  # save the results even if printing fails on a closed pipe
        message = _store(run, options.output, status)
    print(f"\n{message}")
    return status


def _store(run: Run, path: Path, status: int) -> str:
    """Save the run and say where. An incomplete one never costs the user an earlier file.

    A run with failures takes the name that was asked for, or `compare` would pass the earlier file instead.
    """
    kept = ""
    if status == INTERRUPTED and path.exists():
        path = _beside(path, "partial")
    elif status and path.exists():
        write_atomically(earlier := _beside(path, "earlier"), path.read_bytes())
        kept = f"\nThe file that was there is now {earlier}"
    results.save(run, path)
    return f"Wrote {len(run.results)} results{' of an incomplete run' if status else ''} to {path}{kept}"


def _print_untimed(untimed: Sequence[Untimed]) -> None:
    names: dict[str, list[str]] = {}
    for each in untimed:
        names.setdefault(f"{each.kind}: {each.reason}", []).append(each.name)
    for reason, group in names.items():
        more = [f"and {len(group) - 4} more"] if len(group) > 4 else []
        print(f"\nNot timed, {reason}", *group[:4], *more, sep="\n  ")


def _beside(path: Path, label: str) -> Path:
    """An unused name next to `path`."""
    names = (path.with_stem(f"{path.stem}.{label}{number}") for number in count(1))
    return next(each for each in names if not each.exists())
