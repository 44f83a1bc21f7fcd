"""The command line of `vkiln tune`."""

import math
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace, RawDescriptionHelpFormatter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from vkiln.bench.core import discovery
from vkiln.bench.core.options import count
from vkiln.bench.verify.sweep import Selection
from vkiln.runtime import paths
from vkiln.runtime.errors import ArgumentError, suggest
from vkiln.runtime.system import cores


def parse(argv: Sequence[str]) -> tuple[Namespace, Selection]:
    parser = _parser()
    options, words = parser.parse_known_args(argv)
    flags = [flag for notation in discovery.modules("notation").values() for flag in notation.FLAGS]
    for flag in (word.partition("=")[0].lower() for word in words if word.startswith("-")):
        if flag not in flags:
            choices = [*re.findall(r"--[a-z][a-z-]+", parser.format_help()), *flags]
            raise ArgumentError(f"There is no option {flag}.{suggest(flag, choices)}")
    if not words:
        parser.error("name a Python file of cases, or a problem")
    return options, Selection(tuple(words), options.library, options.case, tuning=True)


def _parser() -> ArgumentParser:
    notations = discovery.modules("notation").values()
    problems = [notation.HELP for notation in notations if hasattr(notation, "tuning_cases")]
    parser = ArgumentParser(
        "vkiln tune",
        usage="%(prog)s [options] TARGET …",
        description="Find the fastest right configuration of each case on this device, and store it.",
        epilog="\nOr ".join(["A TARGET is a Python file of cases that have a space.", *problems]),
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("-o", "--output", type=Path, metavar="FILE",
        help="the tuning file to add to (default: VKILN_TUNING, else the user's own)")  # fmt: skip
    add("--budget", type=_seconds, default=60, metavar="SECONDS",
        help="for the search of each case whose space is not small (default: %(default)s)")  # fmt: skip
    add("--exhaustive", action="store_true", help="measure every configuration, however long it takes")
    add("--case", metavar="NAME", help="tune only the case of this name")
    add("--library", type=Path, metavar="DIR", help="load the kernels from here")
    add("--report", type=Path, metavar="FILE", help="write a report with plots, as .html or .md")
    add("-j", "--jobs", type=count, default=cores(), metavar="N",
        help="processes that compile and check (default: one for each core)")  # fmt: skip
    add("--timeout", type=_seconds, default=30, metavar="SECONDS",
        help="for a candidate to compile and run (default: %(default)s)")  # fmt: skip
    add("--seed", type=_seed, default=0, metavar="N", help="of the search (default: %(default)s)")
    add("--journal", type=Path, default=paths.user_cache() / "journals", metavar="DIR",
        help="where measurements are kept, to be resumed (default: %(default)s)")  # fmt: skip
    add("--fresh", action="store_true", help="measure again what the journal holds")
    add("--no-robust", dest="robust", action="store_false", help="run kernels without bounds checks")
    add("--validate", action="store_true", help="run under the Vulkan validation layer")
    return parser


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise ArgumentTypeError(f"{text!r} is not a number of seconds above 0")


def _seed(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)
