"""A measuring run, from its command line to its tables and its file."""

import sys
import tempfile
from argparse import Namespace
from collections.abc import Sequence
from itertools import chain, count
from pathlib import Path

from vkiln.bench.commands import INTERRUPTED
from vkiln.bench.core import plan, results
from vkiln.bench.core.measure import Untimed
from vkiln.bench.core.options import parse
from vkiln.bench.core.runner import Run, execute, open_session
from vkiln.bench.core.tables import all_tables
from vkiln.runtime.errors import Error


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
        _print_untimed(run.untimed)
        print("\nNothing was measured.", file=sys.stderr)
        return status or Error.exit_status
    try:
        for table in all_tables(finished):
            print(f"\n{table.title}\n\n{table.text()}\n{table.note}".rstrip())
        _print_untimed(run.untimed)
    finally:  # save the results even if printing fails on a closed pipe
        path = _beside(options.output) if status else options.output
        results.save(finished, path)
    print(f"\nWrote {len(finished)} results{' of an incomplete run' if status else ''} to {path}")
    return status


def _print_untimed(untimed: Sequence[Untimed]) -> None:
    names: dict[str, list[str]] = {}
    for each in untimed:
        names.setdefault(each.reason, []).append(each.name)
    for reason, group in names.items():
        more = [f"and {len(group) - 4} more"] if len(group) > 4 else []
        print(f"\nNot timed, {reason}", *group[:4], *more, sep="\n  ")


def _beside(path: Path) -> Path:
    """`path` if it is free, else an unused name next to it, so that an incomplete run overwrites nothing."""
    others = (path.with_stem(f"{path.stem}.partial{number}") for number in count(1))
    return next(each for each in chain([path], others) if not each.exists())
