"""Check kernels against NumPy references."""

import argparse
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import Progress

import vkiln
from vkiln.bench.core import discovery
from vkiln.bench.verify import coverage, report
from vkiln.bench.verify.case_runner import Outcome
from vkiln.bench.verify.report import CaseResult
from vkiln.bench.verify.sweep import DESCRIPTORS, FAMILIES, Entry, Selection, pairwise, replacements
from vkiln.bench.verify.workers import CasePool, Job
from vkiln.runtime.errors import ArgumentError, Error
from vkiln.runtime.files import write_atomically
from vkiln.runtime.library import Shader
from vkiln.runtime.parsing import parse_shard
from vkiln.runtime.system import cores, shell_command

if TYPE_CHECKING:
    from vkiln.runtime.device import Device


def main(argv: Sequence[str]) -> int:
    options, words = _parser().parse_known_args(argv)
    try:
        return _verify(options, Selection(tuple(words), options.library, options.case))
    except Error as error:
        print(f"error: {error}", file=sys.stderr)
        return error.exit_status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=_program(),
        usage="%(prog)s [options] [TARGET …]",
        description=__doc__,
        epilog=_targets(),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--all", action="store_true", help="run every built variant (default: every pair of axis values)")
    add("--shard", default="1/1", metavar="I/N", help="run the Ith of N parts (default: 1/1)")
    add("--case", metavar="NAME", help="run only the case of this name")
    add("--list", action="store_true", help="print each case's command, and run nothing")
    add("--library", type=Path, metavar="DIR", help="load the kernels from here")
    add("--junit", type=Path, metavar="FILE", help="write JUnit XML")
    add("--seed", type=_natural, default=0, help="of the data (default: 0)")
    add("--validate", action="store_true", help="run under the Vulkan validation layer")
    add("--timeout", type=float, default=600, metavar="SECONDS", help="for one case (default: 600)")
    add(
        "-j",
        "--jobs",
        type=_natural,
        default=0,
        metavar="N",
        help="processes (default: one a core, up to 16)",
    )
    add("-v", "--verbose", action="store_true", help="print every case")
    return parser


def _targets() -> str:
    families = f"A TARGET is a built-in family ({', '.join(FAMILIES)}; default: all)"
    problems = [notation.HELP for notation in discovery.modules("notation").values()]
    return ", ".join([families, "a Python file\nof your own cases", "\nOr ".join(problems)])


def _program() -> str:
    as_module = Path(sys.argv[0]).parts[-2:] == ("bench", "__main__.py")
    return "python -m bench verify" if as_module else "vkiln bench verify"


def _natural(text: str) -> int:
    if not re.fullmatch("[0-9]+", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def _verify(options: argparse.Namespace, selection: Selection) -> int:
    part, parts = options.shard = parse_shard("--shard", options.shard)
    library = selection.opened()
    entries, skipped = selection.read(library)
    chosen = (list(range(len(entries))) if options.all else pairwise(entries))[part - 1 :: parts]
    if options.list:
        for index in chosen:
            print(_command(entries[index].arguments, options))
        if skipped:
            print(skipped, file=sys.stderr)
        return 0
    if options.junit and not report.replaceable(options.junit):
        raise ArgumentError(f"{options.junit} exists and is not a JUnit report. Give --junit another name.")

    with vkiln.Device(validate=options.validate) as dev:
        device = dev.info.name
        print(f"Verifying {len(chosen)} of {len(entries)} cases on {device}", flush=True)
        done = dict(sorted(_sweep(entries, chosen, selection, options)))
        results = [_result(entries[index], outcome, options) for index, outcome in done.items()]
        ran = [(entries[index], outcome) for index, outcome in done.items()]
        built = coverage.touched(ran, library) if selection.words else coverage.variants(library)
        results += _coverage(ran, built, dev, options)
    print(*report.summary(results), *[skipped] * bool(skipped), report.tally(results), sep="\n")
    for reason, count in skipped.items():
        results.append(CaseResult(DESCRIPTORS, f"{count:,} for {reason}", Outcome("skipped", reason), ""))
    if options.junit:
        try:
            write_atomically(options.junit, report.junit(results, device))
        except OSError as error:
            raise ArgumentError(f"Cannot write {options.junit}: {error.strerror}.") from None

    statuses = {result.outcome.status for result in results}
    if statuses == {"skipped"}:
        raise Error("Nothing was checked: every case was skipped.")
    return 1 if "failed" in statuses else 2 if "error" in statuses else 0


def _sweep(
    entries: Sequence[Entry], chosen: list[int], selection: Selection, options: argparse.Namespace
) -> Iterator[tuple[int, Outcome]]:
    """Run the chosen cases, then others that cover the pairs of axis values which skipped cases left out."""
    jobs = options.jobs or min(cores(), 16)
    pool = CasePool(Job(selection, options.seed, options.validate), jobs, options.timeout)
    console = Console(soft_wrap=True)
    done: dict[int, Outcome] = {}
    with pool, Progress(console=console, transient=True, disable=not sys.stdout.isatty()) as bar:
        while chosen:
            for index, outcome in bar.track(
                pool.outcomes(entries, chosen), len(chosen), description="verify"
            ):
                done[index] = outcome
                if (result := _result(entries[index], outcome, options)).bad or options.verbose:
                    print(result, flush=True)
                yield index, outcome
            skipped = [index for index, outcome in done.items() if outcome.status == "skipped"]
            chosen = [] if options.all else replacements(entries, done, skipped)


def _coverage(
    ran: coverage.Done, built: list[Shader], dev: "Device", options: argparse.Namespace
) -> Iterator[CaseResult]:
    if options.all and options.shard == (1, 1) and not options.case:
        for shader, outcome in coverage.unreached(built, ran, dev):
            result = CaseResult("variants", shader.label, outcome, "")
            if result.bad or options.verbose:
                print(result)
            yield result
    if built:
        labels = coverage.labels_run(ran)
        print(f"Ran {sum(shader.label in labels for shader in built)} of {len(built)} built variants.")


def _result(entry: Entry, outcome: Outcome, options: argparse.Namespace) -> CaseResult:
    return CaseResult(entry.source, entry.name, outcome, _command(entry.arguments, options))


def _command(arguments: Sequence[str], options: argparse.Namespace) -> str:
    kept = [f"--{name}={value}" for name in ("library", "seed") if (value := getattr(options, name))]
    return f"{_program()} {shell_command([*kept, *['--validate'] * options.validate, *arguments])}"
