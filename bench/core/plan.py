"""Which benchmarks a command line asks for."""

from dataclasses import replace
from fnmatch import fnmatchcase

from vkiln.bench.core import ceilings, discovery
from vkiln.bench.core.benchmark import Benchmark, Session
from vkiln.runtime.errors import ArgumentError, suggest


def plan(session: Session) -> list[Benchmark]:
    """The chosen benchmarks, preceded by the ceilings that they are compared with."""
    options = session.options
    chosen = [
        benchmark
        for name in options.suites
        for benchmark in discovery.module("suite", name).benchmarks(session)
        if options.peers or not benchmark.peer
    ]
    if not chosen and session.skipped:
        raise ArgumentError(f"Nothing can run. {session.skipped}")
    if options.cold:
        chosen = [_from_cold(benchmark) for benchmark in chosen]
    for axis, values in options.only:
        chosen = _having(chosen, axis, values)
    if options.patterns:
        chosen = [each for each in chosen if any(_matches(each.name, text) for text in options.patterns)]
    if not chosen:
        raise ArgumentError("No benchmark matches. `--list` without filters shows their names.")

    needed = {kind for each in chosen if each.ceiling for kind in (each.ceiling, "copy")}
    bounds = [each for each in ceilings.benchmarks(session) if each.axes["kind"] in needed]
    return list({each.name: each for each in [*bounds, *chosen]}.values())


def _from_cold(benchmark: Benchmark) -> Benchmark:
    if benchmark.clock == "host" or benchmark.cache == "cold" or benchmark.suite == "ceilings":
        return benchmark
    return replace(benchmark, axes={**benchmark.axes, "cache": "cold"}, cache="cold")


def _matches(name: str, pattern: str) -> bool:
    return fnmatchcase(name.casefold(), f"*{pattern.casefold()}*")


def _having(benchmarks: list[Benchmark], axis: str, values: list[str]) -> list[Benchmark]:
    """Drop those with another value on `axis`. Those without the axis stay, as peers have no `impl`."""
    axes = [name for each in benchmarks for name in each.labels]
    if axis not in axes:
        raise ArgumentError(f"--only: no chosen benchmark has the axis {axis!r}.{suggest(axis, axes)}")
    known = [str(each.labels[axis]) for each in benchmarks if axis in each.labels]
    for value in values:
        if value.casefold() not in map(str.casefold, known):
            raise ArgumentError(f"--only: no chosen benchmark has {axis}={value}.{suggest(value, known)}")
    wanted = {value.casefold() for value in values}
    return [each for each in benchmarks if str(each.labels.get(axis, values[0])).casefold() in wanted]
