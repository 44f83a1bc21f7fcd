"""Replays guided and random searches on the journal of an exhaustive one. It needs no device."""

import argparse
import math
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from vkiln.bench.core.tables import Row, Table
from vkiln.bench.gate.wording import duration, printable
from vkiln.bench.tune import journal
from vkiln.bench.tune.measurement import Tuned
from vkiln.bench.tune.space import Space
from vkiln.bench.tune.strategy import Search
from vkiln.runtime.errors import Error

CLOSE = 0.03


@dataclass(frozen=True)
class Outcome:
    excess: float  # of the fastest that it found over the recording's, or infinity if it found none
    tried: int
    choosing_seconds: float


class Recording:
    """Stands in for the device. Only the configurations that were recorded are allowed."""

    def __init__(self, tuned: Tuned) -> None:
        self.space = Space(tuned.space, lambda config: self.space.point(config) in self._measured)
        self._measured = {self.space.point(each.config): each for each in tuned.measurements}
        self._default = [tuned.default.config] if tuned.default else []
        self.cost = sum(each.cost for each in tuned.measurements)
        self.best = min(filter(None, (each.seconds for each in tuned.measurements)), default=math.inf)
        if self.best == math.inf:
            raise Error(f"The journal of {tuned.case!r} has no right candidate, so there is nothing to find.")

    def replay(
        self,
        share: float,
        seed: int,
        guided: bool,
        batch: int,
        clock: Callable[[], float] = time.perf_counter,
    ) -> Outcome:
        """One search, from the default on. Recorded costs and its own time by `clock` use up its share."""
        search = Search(self.space, seed, guided)
        start, spent, tried, best = clock(), 0.0, 0, math.inf
        waiting = list(self._default)
        while waiting or (waiting := list(search.ask(batch))):
            measured = self._measured[self.space.point(waiting.pop(0))]
            spent += measured.cost
            if spent + clock() - start > share * self.cost:
                break
            search.tell(measured.config, measured.seconds)
            tried, best = tried + 1, min(best, measured.seconds or math.inf)
        return Outcome(best / self.best - 1, tried, clock() - start)


def _row(name: str, outcomes: Sequence[Outcome]) -> Row:
    excess = [each.excess for each in outcomes]
    return {
        "search": name,
        f"within {CLOSE:.0%}": f"{sum(each <= CLOSE for each in excess)} of {len(excess)}",
        "median": _percent(statistics.median(excess)),
        "mean": _percent(statistics.fmean(excess)),
        "worst": _percent(max(excess)),
        "tried": statistics.median_low(each.tried for each in outcomes),
        "choosing": duration(statistics.median(each.choosing_seconds for each in outcomes)),
    }


def _percent(excess: float) -> str:
    return f"{excess:+.1%}" if excess < math.inf else "found none"


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m vkiln.bench.tune.replay", description=__doc__)
    parser.add_argument("journals", nargs="+", type=Path, metavar="JOURNAL")
    parser.add_argument("--share", type=float, default=0.1, help="of the recorded time (default: 0.1)")
    parser.add_argument("--seeds", type=int, default=20, help="searches of each kind (default: 20)")
    parser.add_argument("--batch", type=int, default=16, help="candidates chosen at once (default: 16)")
    options = parser.parse_args(arguments)
    if not (options.share > 0 and options.seeds > 0 and options.batch > 0):
        parser.error("--share, --seeds and --batch must be above 0")
    for path in options.journals:
        try:
            recording = Recording(tuned := journal.read(path))
        except (Error, OSError) as error:
            print(error, file=sys.stderr)
            return 2
        rows = []
        for name, guided in ("guided", True), ("random", False):
            seeds = range(options.seeds)
            rows.append(
                _row(name, [recording.replay(options.share, seed, guided, options.batch) for seed in seeds])
            )
        print(
            f"{printable(tuned.case)}: {len(tuned.measurements):,} candidates took {recording.cost:,.1f} s, "
            f"and the best takes {duration(recording.best)}. In {options.share * recording.cost:,.1f} s:"
        )
        print(Table("", rows).text(), end="\n\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
