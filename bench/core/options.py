"""The command line of a measuring run."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace, RawDescriptionHelpFormatter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from vkiln.bench.core import discovery
from vkiln.runtime import paths
from vkiln.runtime.errors import ArgumentError, suggest


def make_parser(prog: str = "python -m bench") -> ArgumentParser:
    suites = dict(sorted(discovery.modules("suite").items()))
    summaries = [f"  {name:10}{(module.__doc__ or ' ').splitlines()[0]}" for name, module in suites.items()]
    parser = ArgumentParser(
        prog,
        usage="%(prog)s [SUITE…] [CASES.py…] [benchdnn options and descriptors] [options]",
        description="Checks each benchmark, times it and reports. With no suite, gives the quick report.",
        epilog="\n".join(
            [
                "suites:",
                *summaries,
                "",
                "commands, each with --help: " + ", ".join(discovery.command_names()),
            ]
        ),
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("-o", "--output", type=Path, default=paths.builtin_output().with_name("bench.json"), metavar="FILE",
        help="where the pyperf JSON goes (default: %(default)s)")  # fmt: skip
    add("--list", action="store_true", help="print the benchmarks' names and measure nothing")
    add("-k", dest="patterns", action="append", default=[], metavar="TEXT",
        help="keep names that hold any such text, in which * is a wildcard")  # fmt: skip
    add("--only", type=_axis_values, action="append", default=[], metavar="AXIS=A,B",
        help="drop benchmarks that have another value on this axis")  # fmt: skip
    add("--peers", action="store_true", help="also time those installed of PyTorch, ncnn, slangpy and wgpu")
    add("--cold", action="store_true", help="clear the device's cache before each run of a kernel")
    add("--no-robust", dest="robust", action="store_false", help="time kernels without bounds checks")
    add("--library", type=Path, metavar="DIR", help="the built shaders (default: the built-in kernels)")
    add(
        "--processes",
        type=count,
        metavar="N",
        help="one after another (default: 3; quick report and build: 1)",
    )
    add("--samples", type=count, default=5, metavar="N", help="in each process (default: %(default)s)")
    add("--sample-time", type=_seconds, default=0.01, metavar="SECONDS",
        help="how long a sample should last (default: %(default)s)")  # fmt: skip
    for name, module in suites.items():
        if hasattr(module, "add_arguments"):
            module.add_arguments(parser.add_argument_group(name))
    return parser


def parse(argv: Sequence[str], parser: ArgumentParser | None = None) -> Namespace:
    """Adds `suites`, case `files`, problems' `words` and `quick` to the options."""
    parser = parser or make_parser()
    options, rest = parser.parse_known_args(argv)
    known = discovery.modules("suite")
    with_flags = [notation for notation in discovery.modules("notation").values() if notation.FLAGS]
    flags = [flag for notation in with_flags for flag in notation.FLAGS]
    suites, options.files, options.words = [], [], []
    for word in rest:
        if word.lower() in known:
            suites.append(word.lower())
        elif word.startswith("-"):
            flag = word.partition("=")[0].lower()
            if flag in ("--sweep-tiles", "--most-tiles"):
                raise ArgumentError(f"There is no option {flag} any more. Give the problem to `vkiln tune`.")
            if flag not in flags:
                choices = [*re.findall(r"--[a-z][a-z-]+", parser.format_help()), *flags]
                raise ArgumentError(f"There is no option {flag}.{suggest(flag, choices)}")
            options.words.append(word)
        elif word.lower().endswith(".py"):
            options.files.append(Path(word))
        elif word.isalpha() and not options.words:
            choices = [*sorted(known), *discovery.command_names()]
            raise ArgumentError(f"There is no suite {word!r}.{suggest(word, choices)}")
        else:
            options.words.append(word)

    if options.files:
        suites.append("user")
    taking_flags = [name for notation in with_flags for name in notation.SUITES if name in suites]
    for notation in discovery.notations_for(options.words, taking_flags):
        if any(map(notation.is_problem, options.words)):
            suites += notation.SUITES  # each takes the problems of its kind
        elif notation.FLAGS and set(suites).isdisjoint(notation.SUITES):
            suites.append(notation.SUITES[0])
    options.quick = not suites
    quick_suites = [name for name, module in known.items() if getattr(module, "IN_QUICK_REPORT", False)]
    options.suites = list(dict.fromkeys(suites)) or quick_suites
    usual = max(getattr(known[name], "PROCESSES", 3) for name in options.suites)
    options.processes = options.processes or (1 if options.quick else usual)
    return options


def _axis_values(text: str) -> tuple[str, list[str]]:
    axis, equals, values = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"{text!r} is not AXIS=VALUE, such as dtype=f16")
    return axis.strip().lower(), [value.strip() for value in values.split(",")]


def count(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= 10_000:
        raise ArgumentTypeError(f"{text!r} is not a whole number from 1 to 10,000")
    return int(text)


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) <= 60:
            return float(text)
    raise ArgumentTypeError(f"{text!r} is not a number of seconds above 0 and up to 60")
