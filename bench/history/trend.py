"""Noise, steps and creep in a series of times. Every figure is a natural logarithm."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Logs = NDArray[np.float64]

WINDOWS = 3, 6, 12, 24, 48  # in commits: a short one is quick, and a long one sees through more noise
FEWEST_COMMITS = 2 * WINDOWS[0]
# In standard errors. It is high because noise has heavy tails, and every benchmark is tried at every commit.
SIGNIFICANT = 5.0
SMALLEST_STEP = 0.02
ASSUMED_NOISE = {"gpu": 0.015, "cpu": 0.15}  # weighs as much as one commit, so it soon fades


@dataclass(frozen=True)
class Drift:
    """The latest commits against the best earlier stretch."""

    start: int  # of that stretch
    best: float
    now: float
    creeps: bool
    detectable: float  # the smallest drift that would have counted

    @property
    def change(self) -> float:
        return self.now - self.best


def noise(times: Logs, errors: Logs, assumed: float) -> float:
    """The standard deviation of one commit's time. `errors` are what each commit's processes imply.

    A running median follows steps and ramps exactly, so what it leaves is noise alone.
    """
    residuals = np.sort(np.abs(times - _running_median(times)))
    # A slowdown that was soon reverted is no noise, and would hide all that follows it.
    outliers = min(len(times) // 8, 2) + len(times) // 100
    residuals = residuals.clip(max=residuals[-1 - outliers])
    variance = (assumed**2 + residuals @ residuals) / max(len(times) - 2, 1)
    return math.sqrt(max(variance, float(np.mean(errors**2))))


def drift(times: Logs, noise: float, threshold: float) -> Drift | None:
    """None, if there are too few commits to tell."""
    drifts = list(_drifts(times, noise, math.log1p(threshold)))
    if not drifts:
        return None
    if creeping := [each for each in drifts if each.creeps]:
        # The longest window gives the best figures, unless it reaches back before the slowdown.
        return creeping[-1] if creeping[-1].change > 0.9 * creeping[0].change else creeping[0]
    return min(drifts, key=lambda each: each.detectable)


def _drifts(times: Logs, noise: float, limit: float) -> Iterator[Drift]:
    for width in (width for width in WINDOWS if 2 * width <= len(times)):
        stride = width // 3
        earlier = _medians(sliding_window_view(times[:-width], width)[::stride])
        best = float(earlier.min())
        # Most of the window must be slow, all of the shortest one, and a fix counts at once.
        held = min(np.sort(times[-width:])[width // 2 - 1], np.sort(times[-3:])[1])
        needed = max(limit, SIGNIFICANT * noise * math.sqrt(math.pi / width))
        now = float(np.median(times[-width:]))
        yield Drift(int(earlier.argmin()) * stride, best, now, bool(held - best > needed), needed)


def jumped(times: Logs, noise: float, threshold: float) -> bool:
    """Whether the last commit stands out from those just before, as a slow spell or a new level would."""
    needed = max(math.log1p(threshold), SIGNIFICANT * noise)
    return len(times) > 1 and bool(times[-1] - np.median(times[-FEWEST_COMMITS:-1]) > needed)


def steps(times: Logs, noise: float) -> list[int]:
    """Where a new level starts, by binary segmentation."""
    smooth = _running_median(times)
    found, open_ranges = [], [(0, len(times))]
    while open_ranges:
        start, end = open_ranges.pop()
        if (count := end - start) < 2:
            continue
        sums, left = np.cumsum(smooth[start:end] - smooth[start:end].mean())[:-1], np.arange(1, count)
        weights = left * (count - left) / count
        changes = np.abs(sums) / weights
        scores = changes * np.sqrt(weights)
        at = int(scores.argmax())
        if scores[at] > SIGNIFICANT * noise and scores[at] > SMALLEST_STEP / 2:
            found.append(start + at + 1)
            open_ranges += [(start, found[-1]), (found[-1], end)]
    found.sort()
    levels = [float(np.median(part)) for part in np.split(times, found)]
    return [at for at, a, b in zip(found, levels, levels[1:], strict=False) if abs(b - a) > SMALLEST_STEP]


def _running_median(times: Logs) -> Logs:
    return _medians(sliding_window_view(np.pad(times, 2, "edge"), 5))


def _medians(windows: Logs) -> Logs:
    ordered, width = np.sort(windows), windows.shape[1]
    return (ordered[:, width // 2] + ordered[:, (width - 1) // 2]) / 2
