"""How much two separate runs of the same code differ. All figures are logarithms.

A few processes say little about their own spread, so each benchmark borrows from similar ones, and those from
an assumption. A busy machine only ever adds time, so a benchmark is judged by its fastest processes.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, median, variance
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from vkiln.bench.core.results import Result

# The standard deviation between processes that is assumed until results show another, by what is timed.
ASSUMED = {"device": 0.007, "peer": 0.03, "controlled": 0.05, "host": 0.15, "software": 0.15}
ASSUMED_WEIGHT = 3  # in benchmarks
BORROWED_FREEDOM = 4  # so few degrees of freedom give the heavy tails that timings have
ON_THE_CPU = "controlled", "host", "software"
# What all processes of a run share, so that their spread cannot show it.
DRIFT = {"controlled": 0.01, "host": 0.01, "software": 0.05}
SPELL_QUANTILE = 0.95
MIRROR = 3  # noise reaches about this many times as far as its ninth decile

T = TypeVar("T")


class Noise(NamedTuple):
    variance: float
    degrees_of_freedom: float


@dataclass(frozen=True)
class Timing:
    """One side of a comparison."""

    levels: Sequence[float]  # each process's median, or on the CPU its fastest sample; the fastest first
    sampling: float  # the variance that its samples alone give a level
    controls: Mapping[str, float]  # each job's time in the fastest processes; empty without a control
    usual: float  # as `level`, but from median samples; on a software device, of the median process

    @staticmethod
    def of(result: Result) -> "Timing":
        runs = log_runs(result)
        levels = [(min if _source(result) in ON_THE_CPU else median)(run) for run in runs]
        order = sorted(range(len(runs)), key=levels.__getitem__)
        stored = result.controls if result.is_by_host else []  # it excuses no kernel
        controls = [stored[at] for at in _fastest(order)] if len(stored) == len(runs) else []
        jobs = set.intersection(*map(set, controls)) if controls else set()
        medians = sorted(map(median, runs))
        return Timing(
            sorted(levels),
            median(map(_variance_of_median, runs)),
            {job: fmean(math.log(each[job]) for each in controls) for job in jobs},
            median(medians) if _source(result) == "software" else fmean(_fastest(medians)),
        )

    @property
    def level(self) -> float:
        return fmean(_fastest(self.levels))

    @property
    def share(self) -> float:
        """An upper bound on the variance of `level`, as a share of one process's."""
        return min(1, 2 / len(self.levels))


@dataclass(frozen=True)
class Pair:
    """A benchmark that two separate runs timed."""

    old: Timing
    new: Timing
    source: str  # of its noise: a key of ASSUMED
    suite: str

    @staticmethod
    def of(old: Result, new: Result) -> "Pair":
        before, after, source = Timing.of(old), Timing.of(new), _source(new)
        if source == "host" and before.controls.keys() & after.controls.keys():
            source = "controlled"  # slow spells are most of the host's noise, and the control shows them
        return Pair(before, after, source, new.suite)

    @property
    def change(self) -> float:
        return self.new.level - self.old.level

    @property
    def luck(self) -> float:
        """The part of the change that only the fastest samples show.

        On lavapipe, a sample is up to four times as fast when the threads happen to share a core.
        """
        return self.change - (self.new.usual - self.old.usual)

    @property
    def machine(self) -> list[float]:
        """The change in each of the control's jobs."""
        jobs = self.old.controls.keys() & self.new.controls.keys()
        return [self.new.controls[job] - self.old.controls[job] for job in jobs]

    @property
    def spread(self) -> Noise:
        """The variance between its own processes, pooled over both sides."""
        sides = [side.levels for side in (self.old, self.new) if len(side.levels) > 1]
        freedom = sum(len(levels) - 1 for levels in sides)
        return Noise(sum(variance(levels) * (len(levels) - 1) for levels in sides) / (freedom or 1), freedom)


class NoiseModel:
    """What all the pairs of a comparison show about their noise."""

    def __init__(self, pairs: Iterable[Pair]) -> None:
        by_suite, by_source = defaultdict(list), defaultdict(list)
        for pair in pairs:
            by_suite[pair.source, pair.suite].append(pair)
            by_source[pair.source].append(pair)
        self._priors = {key: _prior(group) for key, group in by_suite.items()}
        self._floors = {source: _floors(group) for source, group in by_source.items()}

    def noise(self, pair: Pair) -> Noise:
        """The variance of the pair's change, for a moderated t-test (Smyth, 2004)."""
        own, prior = pair.spread, self._priors[pair.source, pair.suite]
        freedom = BORROWED_FREEDOM + own.degrees_of_freedom
        between = (BORROWED_FREEDOM * prior + own.degrees_of_freedom * own.variance) / freedom
        total = 0.0
        for side in pair.old, pair.new:
            # The other side's agreement cannot show that a lone process escaped a slow spell.
            assumed = ASSUMED[pair.source] ** 2 if len(side.levels) == 1 else 0
            total += max(between, side.sampling, assumed) * side.share
        return Noise(total + 2 * DRIFT.get(pair.source, 0) ** 2, freedom)

    def floors(self, pair: Pair) -> tuple[float, float]:
        """The speed-up and the slowdown that the machine was seen to cause by itself."""
        return self._floors[pair.source]


def log_runs(result: Result) -> list[list[float]]:
    """The logarithms of each run's values. pyperf's calibration runs have none, and are left out."""
    return [[math.log(value) for value in run.values] for run in result.pyperf.get_runs() if run.values]


def _source(result: Result) -> str:
    if result.metadata.get("device_kind") == "software":
        return "software"
    if result.is_by_host:
        return "host"
    return "peer" if result.peer else "device"


def _fastest(ordered: Sequence[T]) -> Sequence[T]:
    return ordered[: max(1, len(ordered) // 3)]


def _variance_of_median(values: Sequence[float]) -> float:
    middle = median(values)
    deviation = 1.4826 * median(abs(value - middle) for value in values)
    return math.pi / 2 * deviation**2 / len(values)


def _prior(group: Sequence[Pair]) -> float:
    """The group's median variance between processes. A small group leans on the assumed one."""
    assumed = ASSUMED[group[0].source] ** 2
    # A variance from few values is too small more often than not, by the median of its χ² distribution.
    seen = [
        each * freedom / _chi2_median(freedom) for each, freedom in (pair.spread for pair in group) if freedom
    ]
    if not seen:
        return assumed
    weight = len(seen) / (len(seen) + ASSUMED_WEIGHT)
    return float(max(median(seen), 1e-8) ** weight * assumed ** (1 - weight))


def _chi2_median(freedom: float) -> float:
    return freedom * (1 - 2 / (9 * freedom)) ** 3


def _floors(group: Sequence[Pair]) -> tuple[float, float]:
    """Slow spells are far outside any bell curve, so they are read from the results themselves.

    One that slowed some processes of a side may have slowed all of them for another benchmark. And noise has
    no direction: where many benchmarks seem faster, others will seem as much slower. Only changes in the
    opposite direction count, so that regressions cannot hide each other.
    """
    if group[0].source not in ON_THE_CPU:
        return 0, 0
    changes = np.array([pair.change for pair in group])

    def floor(sides: Iterable[Timing], opposite: NDArray[np.float64]) -> float:
        delays = [level - side.levels[0] for side in sides for level in side.levels]
        spell = np.quantile(delays, SPELL_QUANTILE, method="higher")
        return float(max(spell, MIRROR * np.quantile(opposite, 0.9, method="lower")))

    return floor((pair.old for pair in group), changes), floor((pair.new for pair in group), -changes)
