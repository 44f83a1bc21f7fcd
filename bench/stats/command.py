"""The steps of `vkiln stats`. All that can be refused is checked before anything is compiled."""

from argparse import ArgumentTypeError, Namespace
from dataclasses import replace
from itertools import combinations
from pathlib import Path

from vkiln.bench.gate.arguments import share
from vkiln.bench.stats import collect, results, summary
from vkiln.bench.stats.comparison import compare, require_comparable
from vkiln.bench.stats.results import StatsError
from vkiln.bench.verify.sweep import Selection
from vkiln.kernels.launch import open_library
from vkiln.runtime.files import write_atomically


def run(given: Namespace, jobs: int, timeout: float) -> int:
    try:
        threshold = share(given.threshold)
    except ArgumentTypeError as error:
        raise StatsError(f"--threshold {error}.") from None
    _check_outputs(given.output, given.summary, given.baseline)
    baseline = results.read(given.baseline) if given.baseline else None
    plan = _plan(given)
    stats = collect.describe_device(given.robust)
    if baseline:
        require_comparable(baseline, stats)

    stats = replace(stats, subjects=collect.collect(plan, jobs, timeout))
    comparison = compare(baseline, stats, threshold) if baseline else None
    # A run that compiled nothing must not replace a good baseline.
    if given.output and stats.pipelines():
        write_atomically(given.output.resolve(), stats.encode())
    if given.summary:
        write_atomically(given.summary.resolve(), summary.as_markdown(stats, comparison).encode())
    print(summary.as_text(stats, comparison))
    return summary.verdict(stats, comparison)[0]


def _plan(given: Namespace) -> collect.Plan:
    library, targets = given.library, given.cases or []
    if library and library.suffix.lower() == ".py":
        library, targets = None, [str(library), *targets]
    if targets:
        return collect.plan_cases(Selection(tuple(targets), library), given.only, given.robust)
    return collect.plan_variants(open_library(library), given.only, given.robust)


def _check_outputs(output: Path | None, markdown: Path | None, baseline: Path | None) -> None:
    for first, second in combinations(filter(None, [output, markdown, baseline]), 2):
        if first.resolve() == second.resolve():
            raise StatsError(f"{first} is named twice. To renew a baseline, give -o without --baseline.")
    if output and _has_contents(output):
        try:
            results.read(output)
        except StatsError as error:
            raise StatsError(f"{error} It stays as it is: delete it, or give -o another name.") from None
    if markdown and _has_contents(markdown):
        with markdown.open(encoding="utf-8-sig", errors="replace") as file:
            if file.read(len(summary.SIGNATURE)) != summary.SIGNATURE:
                raise StatsError(f"{markdown} is not an earlier summary. Give --summary another name.")


def _has_contents(path: Path) -> bool:
    if path.exists() and not path.is_file():
        raise StatsError(f"Cannot write {path}: it is not an ordinary file.")
    return path.exists() and path.stat().st_size > 0
