"""Calls each benchmark faster, slower, same or inconclusive, and fails on a regression."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from vkiln.bench.commands import INTERRUPTED
from vkiln.bench.core import results
from vkiln.bench.core.options import count
from vkiln.bench.core.results import Outcomes, Run
from vkiln.bench.gate import wording
from vkiln.bench.gate.arguments import add_strict, add_threshold
from vkiln.bench.gate.comparison import Comparison, compare
from vkiln.runtime.errors import ArgumentError

EPILOG = """exit status: 1 for a significant slowdown over the threshold, a missing benchmark or a wrong
result; 2 for a damaged file, different devices or nothing in common; else 0."""


def make_parser() -> ArgumentParser:
    parser = ArgumentParser(
        "python -m bench compare",
        usage="%(prog)s OLD.json NEW.json [options]\n"
        "       %(prog)s --interleave OLD_DIR NEW_DIR [SUITE…] [CASES.py…] [descriptors] [options]",
        description=__doc__,
        epilog=EPILOG,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("old", type=Path, metavar="OLD", help="a pyperf file; with --interleave, a built library")
    add("new", type=Path, metavar="NEW", help="likewise")
    add_threshold(parser)
    add_strict(parser)
    add("-k", dest="patterns", action="append", default=[], metavar="TEXT",
        help="keep names that hold any such text, in which * is a wildcard")  # fmt: skip
    add = parser.add_argument_group(
        "for noisy machines",
        "Suites, --only, --cold, --samples and --sample-time are as for `python -m bench`.",
    ).add_argument
    add("--interleave", action="store_true", help="measure two built libraries now, turn by turn")
    add(
        "--rounds",
        type=count,
        metavar="N",
        help="turns for each library; up to 3 N where it is noisy (default: 16)",
    )
    add("-o", "--output", type=Path, metavar="DIR", help="keep the results, as old.json and new.json")
    return parser


def main(argv: Sequence[str]) -> int:
    options, rest = make_parser().parse_known_args(argv)
    if options.interleave:
        return _libraries(options, rest)
    if options.old.is_dir() or options.new.is_dir():
        raise ArgumentError("OLD and NEW must be files. To compare two built libraries, add --interleave.")
    if rest or options.rounds or options.output:
        word = rest[0] if rest else "--rounds" if options.rounds else "-o"
        raise ArgumentError(f"Comparing two files takes no {word}. See `python -m bench compare --help`.")
    old, new = (_matching(results.load_run(path), options.patterns) for path in (options.old, options.new))
    return _conclude(compare(old, new, options.threshold, options.strict))


def _libraries(options: Namespace, rest: Sequence[str]) -> int:
    from vkiln.bench.gate.interleave import ROUNDS, interleave, version  # files need no Vulkan

    paths = [options.output / name for name in ("old.json", "new.json")] if options.output else []
    for path in paths:
        results.require_replaceable(path)
    words = [*rest, *(f"-k{pattern}" for pattern in options.patterns)]
    versions = [version(library, words) for library in (options.old, options.new)]
    old, new, is_whole = Run(), Run(), False
    with suppress(KeyboardInterrupt):
        interleave(versions, (old, new), options.rounds or ROUNDS)
        is_whole = True

    for side, run in ("old", old), ("new", new):
        for each in run.untimed:
            _say(f"Not timed with the {side} library: {each.name}\n  {each.reason}")
    status = int(any(each.exit_status == 1 for each in new.untimed)) if is_whole else INTERRUPTED
    if status and not old.results.keys() & new.results.keys():
        return status
    comparison = compare(old.results.values(), new.results.values(), options.threshold)
    for path, run in zip(paths if is_whole else [], (old, new), strict=False):
        results.save(run.results.values(), path)
    status = max(status, _conclude(comparison))
    if not is_whole:
        print("Interrupted: that covers only the benchmarks that were finished.", file=sys.stderr)
    return status


def _matching(loaded: Outcomes, patterns: Sequence[str]) -> Outcomes:
    wanted = [f"*{pattern.casefold()}*" for pattern in patterns or [""]]
    return [each for each in loaded if any(fnmatchcase(each.name.casefold(), text) for text in wanted)]


def _conclude(comparison: Comparison) -> int:
    differences = wording.shaders_table(comparison), wording.environment_table(comparison)
    for table in wording.changes_table(comparison.changes), *differences:
        if table.rows:
            _say(f"{table.title}\n\n{table.text()}\n")
    _say("\n".join([*wording.remarks(comparison), wording.summary(comparison)]))
    return int(comparison.fails)


def _say(text: str) -> None:
    print("\n".join(map(wording.printable, text.split("\n"))))
