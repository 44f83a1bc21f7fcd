"""One device's records as a series for each benchmark, with a verdict."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from vkiln.bench.history import trend
from vkiln.bench.history.commits import Commit, in_order
from vkiln.bench.history.store import Records, Run
from vkiln.bench.history.trend import Drift, Logs

Verdict = Literal["creeping", "unconfirmed", "too noisy", "too few commits", "steady", "gone"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)  # the most pressing first
GONE_AFTER = 3  # commits without the benchmark; with fewer, its job may only be late
Places = NDArray[np.intp]  # indices into a timeline's commits


@dataclass(frozen=True)
class Step:
    place: int  # the first commit at the new level
    before: float
    after: float
    is_new_driver: bool


@dataclass(frozen=True)
class Series:
    name: str
    places: Places
    times: Logs
    is_clean: NDArray[np.bool_]
    judged: Places  # the clean commits on the latest driver, from the last acceptance on
    accepted: int | None
    steps: Sequence[Step]
    drift: Drift | None
    verdict: Verdict


@dataclass(frozen=True)
class Timeline:
    device: str
    threshold: float
    commits: Sequence[Commit]
    drivers: dict[int, str]  # by the place where each came in
    series: Sequence[Series]  # in the order of VERDICTS, and the worst first

    @property
    def counts(self) -> Counter[Verdict]:
        return Counter(each.verdict for each in self.series)

    def having(self, verdict: Verdict) -> list[Series]:
        return [each for each in self.series if each.verdict == verdict]


def timeline(device: str, records: Records, threshold: float) -> Timeline:
    commits = in_order(run.commit for run in records.runs)
    places = {commit.name: place for place, commit in enumerate(commits)}
    is_clean = np.array([commit.is_clean for commit in commits])
    recent = min(np.flatnonzero(is_clean)[-GONE_AFTER:], default=0)
    runs = sorted(records.runs, key=lambda run: (places[run.commit.name], run.measured))
    accepted: dict[str, int] = {}
    for each in records.acceptances:
        for name in each.accepted if each.commit in places else ():
            accepted[name] = max(accepted.get(name, 0), places[each.commit])

    series = [
        _series(name, points, is_clean, accepted.get(name), recent, threshold)
        for name, points in _points(runs, places).items()
    ]
    series.sort(key=lambda each: (VERDICTS.index(each.verdict), -_creep(each), each.name))
    firsts = {run.driver: places[run.commit.name] for run in reversed(runs)}
    return Timeline(device, threshold, commits, {at: name for name, at in reversed(firsts.items())}, series)


@dataclass
class _Points:
    """One benchmark's process medians, by place and driver."""

    processor: str
    seconds: dict[tuple[int, int], list[float]]


def _points(runs: Sequence[Run], places: dict[str, int]) -> dict[str, _Points]:
    """Runs of one commit are pooled, but a file that was added twice counts once."""
    found: dict[str, _Points] = {}
    drivers: dict[str, int] = {}
    seen: dict[tuple[int, int], list[object]] = defaultdict(list)
    for run in runs:
        key = places[run.commit.name], drivers.setdefault(run.driver, len(drivers))
        if run.seconds in seen[key]:
            continue
        seen[key].append(run.seconds)
        for processor, benchmarks in run.seconds.items():
            for name, seconds in benchmarks.items():
                points = found.get(name) or found.setdefault(name, _Points(processor, {}))
                points.seconds[key] = points.seconds[key] + seconds if key in points.seconds else seconds
    return found


def _series(
    name: str, points: _Points, clean: NDArray[np.bool_], accepted: int | None, recent: int, threshold: float
) -> Series:
    places, drivers = np.array(list(points.seconds)).T
    times = np.log([median(each) for each in points.seconds.values()])
    # For a few processes, their range over their number is close to the standard error of their median.
    errors = np.array([math.log(max(each) / min(each)) / len(each) for each in points.seconds.values()])
    is_clean = clean[places]
    if not is_clean.any():
        return Series(name, places, times, is_clean, places[:0], None, [], None, "too few commits")

    comparable = is_clean & (drivers == drivers[is_clean][-1])
    assumed = trend.ASSUMED_NOISE.get(points.processor, trend.ASSUMED_NOISE["cpu"])
    noise = trend.noise(times[comparable], errors[comparable], assumed)
    judged, levels = _since(accepted, places[comparable], times[comparable])
    drift = trend.drift(levels, noise, threshold)
    verdict = _verdict(drift, trend.jumped(levels, noise, threshold), threshold)
    if places[is_clean][-1] < recent:
        verdict = "gone"
    noise = trend.noise(times[is_clean], errors[is_clean], assumed)
    steps = _steps(places[is_clean], times[is_clean], drivers[is_clean], noise)
    return Series(name, places, times, is_clean, judged, accepted, steps, drift, verdict)


def _since(accepted: int | None, places: Places, times: Logs) -> tuple[Places, Logs]:
    """The accepted level fills a whole window, so that a slowdown in the very next commit counts."""
    if accepted is None or not (end := int(np.searchsorted(places, accepted, "right"))):
        return places, times
    start = max(end - trend.WINDOWS[0], 0)
    return places[start:], np.concatenate([np.full(end - start, times[start:end].max()), times[end:]])


def _steps(places: Places, times: Logs, drivers: Places, noise: float) -> list[Step]:
    starts = trend.steps(times, noise)
    levels = pairwise(float(np.median(part)) for part in np.split(times, starts))
    return [
        Step(int(places[at]), before, after, bool(drivers[at] != drivers[at - 1]))
        for at, (before, after) in zip(starts, levels, strict=True)
    ]


def _verdict(drift: Drift | None, jumped: bool, threshold: float) -> Verdict:
    if drift and drift.creeps:
        return "creeping"
    if jumped:
        return "unconfirmed"
    if not drift:
        return "too few commits"
    return "steady" if drift.detectable <= math.log1p(threshold) else "too noisy"


def _creep(series: Series) -> float:
    return series.drift.change if series.drift and series.verdict == "creeping" else 0
