"""How much a benchmark changed, and how sure that is. All figures are logarithms of NEW over OLD."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, median, variance

from scipy.special import stdtr, stdtrit

from vkiln.bench.core.results import Result
from vkiln.bench.gate.noise import Noise, NoiseModel, Pair, Timing, log_runs

INTERLEAVED = "interleaved"  # metadata: results with the same value were measured in pairs, run by run
GROSS = math.log(6)  # neither noise nor the control excuses this much
REPEATED = math.log(1.9)  # nor does a wide spread, where several processes on each side show it
CALM, MIN_CALM_PAIRS = math.log(1.25), 4  # how near to its side's fastest process an undisturbed one is


@dataclass(frozen=True)
class Estimate:
    """A change, with its standard error under Student's t distribution, and its other possible causes."""

    change: float
    error: float = math.inf
    degrees_of_freedom: float = 1
    max_margin: float = GROSS
    floors: tuple[float, float] = 0, 0  # the speed-up and the slowdown that slow spells could give
    machine: tuple[float, float] = 0, 0  # the speed-up and the slowdown of the control
    luck: float = 0  # the part of the change that only the fastest samples show

    @staticmethod
    def of(change: float, noise: Noise) -> "Estimate":
        return Estimate(change, math.sqrt(noise.variance) or 1e-12, noise.degrees_of_freedom)

    @property
    def p_value(self) -> float:
        """The chance that noise alone gives so large a change in this direction."""
        return float(stdtr(self.degrees_of_freedom, -abs(self.change) / self.error))

    @property
    def interval(self) -> tuple[float, float]:
        """The code's own change, with 95% confidence. It may share all of the control's, or none."""
        margin, (faster, slower) = self._margin(0.025), self._allowances
        return self.change - margin - slower, self.change + margin + faster

    def limits(self, chance: float) -> tuple[float, float]:
        """The changes, one negative and one positive, that unchanged code exceeds with this chance each."""
        faster, slower = (
            min(max(self._margin(chance), floor) + allowance, GROSS)
            for floor, allowance in zip(self.floors, self._allowances, strict=True)
        )
        return -faster, slower

    @property
    def _allowances(self) -> tuple[float, float]:
        """The speed-up and the slowdown that are not the code's."""
        return self.machine[0] + max(-self.luck, 0), self.machine[1] + max(self.luck, 0)

    def _margin(self, chance: float) -> float:
        return min(-float(stdtrit(self.degrees_of_freedom, chance)) * self.error, self.max_margin)


def estimate(old: Result, new: Result) -> Estimate:
    """For one benchmark, with no others to borrow from."""
    return estimates({"": (old, new)})[""]


def estimates(sides: Mapping[str, tuple[Result, Result]]) -> dict[str, Estimate]:
    separate = {name: Pair.of(old, new) for name, (old, new) in sides.items() if not are_paired(old, new)}
    model = NoiseModel(separate.values())
    found = {}
    for name, (old, new) in sides.items():
        if old.pyperf.get_values() == new.pyperf.get_values():  # the very same measurement
            found[name] = Estimate.of(0, Noise(0, 1))
        else:
            found[name] = _separate(separate[name], model) if name in separate else _paired(old, new)
    return found


def _separate(pair: Pair, model: NoiseModel) -> Estimate:
    noise = model.noise(pair)
    return Estimate(
        pair.change,
        math.sqrt(noise.variance),
        noise.degrees_of_freedom,
        REPEATED if min(len(pair.old.levels), len(pair.new.levels)) > 1 else GROSS,
        model.floors(pair),
        (-min([0, *pair.machine]), max([0, *pair.machine])),
        pair.luck,
    )


def _paired(old: Result, new: Result) -> Estimate:
    before, after = _levels(old), _levels(new)
    pairs = list(zip(before, after, strict=False))
    if new.is_by_host:
        # Some processes are slow for life: on an H200, a quarter took three times as long for each submit.
        # Each side is held against its own fastest process, so a change in the code cannot hide here.
        calm = [(a, b) for a, b in pairs if max(a - min(before), b - min(after)) <= CALM]
        pairs = calm if len(calm) >= MIN_CALM_PAIRS else pairs
    changes = [b - a for a, b in pairs]
    return Estimate.of(*_trimmed_mean(changes)) if len(changes) > 1 else Estimate(changes[0])


def _levels(result: Result) -> list[float]:
    """One figure for each process. The host's times scatter both ways, but a kernel is only delayed."""
    return list(map(median if result.is_by_host else min, log_runs(result)))


def typical(result: Result) -> float:
    """The value to show beside a change: the one that the change was worked out from."""
    if INTERLEAVED in result.metadata:
        return math.exp(median(_levels(result)))
    return math.exp(Timing.of(result).level)


def are_paired(old: Result, new: Result) -> bool:
    return INTERLEAVED in old.metadata and old.metadata[INTERLEAVED] == new.metadata.get(INTERLEAVED)


def processes(result: Result) -> int:
    return 1 if INTERLEAVED in result.metadata else len(log_runs(result))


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
