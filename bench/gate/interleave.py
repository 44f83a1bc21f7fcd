"""Times two versions of each benchmark turn by turn, so that whatever disturbs the machine disturbs both."""

import secrets
from argparse import Namespace
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from vkiln.bench.core.benchmark import Benchmark, Session, Trial
from vkiln.bench.core.measure import Measurer
from vkiln.bench.core.options import make_parser, parse
from vkiln.bench.core.plan import plan
from vkiln.bench.core.progress import progress
from vkiln.bench.core.results import Run
from vkiln.bench.gate.estimate import INTERLEAVED, estimate
from vkiln.runtime.device import Device
from vkiln.runtime.errors import ArgumentError
from vkiln.runtime.library import Library

# Short turns keep the two halves of a pair close in time, and most samples clear of other programs.
ROUNDS, SAMPLE_TIME = 16, 0.002
# Another batch of rounds follows while the standard error is above PRECISION. The size of the change is not
# considered, because stopping as soon as it looks significant would cause false alarms.
PRECISION, MAX_BATCHES = 0.03, 3
REFUSED = "--library", "--processes", "--peers", "--list"


def version(library: Path, words: Sequence[str]) -> Namespace:
    """The options that time, on `library`, what the `words` of a measuring run's command line choose."""
    for word in words:
        if (flag := word.partition("=")[0]) in REFUSED:
            raise ArgumentError(f"--interleave times two libraries in one process, and takes no {flag}.")
    Library(library).verify()
    parser = make_parser("python -m bench compare --interleave OLD NEW")
    parser.set_defaults(library=library, sample_time=SAMPLE_TIME)
    return parse(words, parser)


def interleave(versions: Sequence[Namespace], runs: Sequence[Run], rounds: int = ROUNDS) -> None:
    """Add each finished benchmark of the two `versions` to their `runs`, with a pyperf run for each round."""
    token = secrets.token_hex(8)
    with (
        TemporaryDirectory(prefix="vkiln-compare-", ignore_cleanup_errors=True) as scratch,
        Device(robust=versions[0].robust) as dev,
    ):
        sides = [_Side(Session(dev, options, Path(mkdtemp(dir=scratch))), token) for options in versions]
        names = list(sides[0].planned | sides[1].planned)
        with progress("Interleaving", names) as advance:
            for name in names:
                _take_turns(sides, name, rounds)
                for side, run in zip(sides, runs, strict=True):
                    side.finish(name, run)
                advance()


def _take_turns(sides: Sequence["_Side"], name: str, rounds: int) -> None:
    loops = None  # both sides use the same count, so that a sample's fixed overhead weighs the same
    for _ in range(MAX_BATCHES):
        for turn in range(rounds):
            for side in reversed(sides) if turn % 2 else sides:  # neither is always first
                loops = side.measure(name, loops)
        old, new = (side.current.results.get(name) for side in sides)
        if not (old and new) or estimate(old, new).error <= PRECISION:
            return


class _Side:
    """One of the two versions."""

    def __init__(self, session: Session, token: str) -> None:
        self.planned = {each.name: each for each in plan(session)}
        self._token = token
        self.current = Run()
        self._measurer = Measurer(session, earlier=self.current.results)  # only the first turn checks

    def measure(self, name: str, loops: int | None) -> int | None:
        """Take a turn on arrays made afresh, unless an earlier turn failed. Return the loops of a sample."""
        if name in self.planned and not self.current.untimed:
            for outcome in self._measurer.measure(
                deque([self._paired(self.planned[name], loops)]), threads=1
            ):
                self.current.add(outcome)
        return int(self.current.results[name].metadata["loops"]) if self.current.results else loops

    def finish(self, name: str, run: Run) -> None:
        """Hand the outcome over to `run`, and let go of the benchmark's data."""
        if self.planned.pop(name, None):
            failures = self.current.untimed
            run.add(failures.pop() if failures else self.current.results.pop(name))

    def _paired(self, benchmark: Benchmark, loops: int | None) -> Benchmark:
        def prepare() -> Trial:
            trial = benchmark.prepare()
            trial.loops = loops or trial.loops
            trial.metadata[INTERLEAVED] = self._token
            return trial

        return replace(benchmark, prepare=prepare)
