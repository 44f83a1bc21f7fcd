"""Calls each benchmark faster, slower, same or inconclusive, and fails on a regression."""

from argparse import ArgumentParser
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from vkiln.bench.commands import _live
from vkiln.bench.core import results
from vkiln.bench.core.results import Outcomes
from vkiln.bench.gate import wording
from vkiln.bench.gate.arguments import add_strict, add_threshold
from vkiln.bench.gate.comparison import Comparison, compare
from vkiln.runtime.errors import ArgumentError

EPILOG = """exit status: 1 for a benchmark that is slower, wrong, failed, missing or unmatched, and with
--strict for any undecided one; 2 for a damaged file, different devices or nothing in common; else 0."""


def make_parser(takes_paths: bool = True) -> ArgumentParser:
    parser = ArgumentParser(
        "python -m bench compare",
        usage="%(prog)s OLD.json NEW.json [options]\n"
        "       %(prog)s --against REF [SUITE…] [CASES.py…] [descriptors] [options]\n"
        "       %(prog)s --interleave OLD_DIR NEW_DIR [SUITE…] [CASES.py…] [descriptors] [options]",
        description=__doc__,
        epilog=EPILOG,
        allow_abbrev=False,
    )
    add = parser.add_argument
    if takes_paths:
        add("old", type=Path, metavar="OLD", help="a pyperf file; with --interleave, a built library")
        add("new", type=Path, metavar="NEW", help="likewise")
    add_threshold(parser)
    add_strict(parser)
    add("-k", dest="patterns", action="append", default=[], metavar="TEXT",
        help="keep names that hold any such text, in which * is a wildcard")  # fmt: skip
    _live.add_arguments(parser)
    return parser


def main(argv: Sequence[str]) -> int:
    is_against = any(word.partition("=")[0] == "--against" for word in argv)
    options, rest = make_parser(takes_paths=not is_against).parse_known_args(argv)
    if is_against or options.interleave:
        return _live.main(options, rest, _conclude)
    if options.old.is_dir() or options.new.is_dir():
        raise ArgumentError("OLD and NEW must be files. To compare two built libraries, add --interleave.")
    if word := rest[0] if rest else _live.first_given(options, _live.LIVE_ONLY):
        raise ArgumentError(f"Comparing two files takes no {word}. See `python -m bench compare --help`.")
    old, new = (_matching(results.load_run(path), options.patterns) for path in (options.old, options.new))
    return _conclude(compare(old, new, options.threshold, options.strict))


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
