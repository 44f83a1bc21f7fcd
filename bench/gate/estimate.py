"""How much a benchmark changed, and how sure that is. All figures are logarithms of NEW over OLD."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median, variance
from typing import NamedTuple

from scipy.special import stdtr, stdtrit

from vkiln.bench.core.results import Result

INTERLEAVED = "interleaved"  # metadata: results with the same value were measured in pairs, round by round
# One process cannot show how much processes differ, so a standard deviation is assumed.
ASSUMED_NOISE, ASSUMED_HOST_NOISE = 0.015, 0.15


class Noise(NamedTuple):
    """One source of an estimate's variance, with the degrees of freedom that it was measured with."""

    variance: float
    degrees_of_freedom: float


@dataclass(frozen=True)
class Estimate:
    """A change, with its standard error under Student's t distribution."""

    change: float
    error: float = math.inf
    degrees_of_freedom: float = 1

    @staticmethod
    def of(change: float, *noises: Noise) -> "Estimate":
        """Add up independent noises, by the Welch–Satterthwaite equation."""
        total = sum(noise.variance for noise in noises)
        denominator = sum(noise.variance**2 / noise.degrees_of_freedom for noise in noises)
        return Estimate(
            change, math.sqrt(total) or 1e-12, total**2 / denominator if denominator else math.inf
        )

    @property
    def p_value(self) -> float:
        """The chance that noise alone gives so large a change in this direction."""
        return float(stdtr(self.degrees_of_freedom, -abs(self.change) / self.error))

    @property
    def interval(self) -> tuple[float, float]:
        """With 95% confidence."""
        margin = float(stdtrit(self.degrees_of_freedom, 0.975)) * self.error
        return self.change - margin, self.change + margin


def estimate(old: Result, new: Result) -> Estimate:
    if min(old.pyperf.get_nvalue(), new.pyperf.get_nvalue()) < 2:
        return Estimate(math.log(new.seconds) - math.log(old.seconds))
    before, after = _runs(old), _runs(new)
    if before == after:  # the very same measurement
        return Estimate.of(0)
    if are_paired(old, new) and len(before) == len(after) > 1:
        # Other programs only ever add time, so the fastest sample of a round is the least disturbed.
        return Estimate.of(*_trimmed_mean([min(b) - min(a) for a, b in zip(before, after, strict=True)]))

    (first, first_noises), (second, second_noises) = _mean_log_time(old), _mean_log_time(new)
    noises = [*first_noises, *second_noises]
    if processes(old) == processes(new) > 1:  # Student's test, which at equal sizes needs no equal variances
        noises = [
            Noise(sum(each.variance for each in noises), sum(each.degrees_of_freedom for each in noises))
        ]
    return Estimate.of(second - first, *noises)


def typical(result: Result) -> float:
    """The value to show beside a change: the one that the change was worked out from."""
    if INTERLEAVED in result.metadata:
        return math.exp(median(map(min, _runs(result))))
    return math.exp(_mean_log_time(result)[0]) if processes(result) > 1 else result.seconds


def are_paired(old: Result, new: Result) -> bool:
    return INTERLEAVED in old.metadata and old.metadata[INTERLEAVED] == new.metadata.get(INTERLEAVED)


def processes(result: Result) -> int:
    return 1 if INTERLEAVED in result.metadata else len(_runs(result))


def _runs(result: Result) -> list[list[float]]:
    """The logarithms of each run's values. pyperf's calibration runs have none, and are left out."""
    return [[math.log(value) for value in run.values] for run in result.pyperf.get_runs() if run.values]


def _mean_log_time(result: Result) -> tuple[float, list[Noise]]:
    """The mean log time, and the sources of its variance.

    Samples from one process are correlated, so with several processes each one's median is one observation.
    """
    runs = _runs(result)
    if processes(result) == 1:
        mean, noise = _trimmed_mean([value for run in runs for value in run])
        on_host = result.metadata.get("clock") == "host" or result.metadata.get("device_kind") == "software"
        return mean, [noise, Noise((ASSUMED_HOST_NOISE if on_host else ASSUMED_NOISE) ** 2, math.inf)]
    mean, noise = _trimmed_mean([median(run) for run in runs])
    # A few medians may agree by chance. The variance within the processes gives a lower bound.
    least = median(variance(run) / len(run) if len(run) > 1 else 0 for run in runs) / len(runs)
    return mean, [Noise(max(noise.variance, least), noise.degrees_of_freedom)]


def _trimmed_mean(values: Sequence[float]) -> tuple[float, Noise]:
    """The mean and its variance. From ten values on, a fifth is trimmed from each end, as in Yuen's test."""
    count = len(values)
    cut = count // 5 if count >= 10 else 0
    kept = sorted(values)[cut : count - cut]
    winsorised = [kept[0]] * cut + kept + [kept[-1]] * cut
    degrees_of_freedom = len(kept) - 1
    return fmean(kept), Noise(
        variance(winsorised) * (count - 1) / (len(kept) * degrees_of_freedom), degrees_of_freedom
    )
