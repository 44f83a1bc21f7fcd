"""The two clocks, and how many loops make a sample."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache
from time import perf_counter
from typing import TYPE_CHECKING

from vkiln.bench.core.benchmark import Sample, Trial

if TYPE_CHECKING:
    from vkiln.runtime.device import Device
    from vkiln.runtime.work import Work

MAX_LOOPS = 2048


def on_device(dev: Device, work: Work) -> Callable[[int], Sample]:
    """Time `work` by GPU timestamps around a graph that repeats it."""
    repeated = lru_cache(maxsize=1)(lambda loops: dev.graph([work] * loops))

    def time(loops: int) -> Sample:
        graph = repeated(loops)
        start = perf_counter()
        seconds = dev.time(graph)
        return Sample(seconds, perf_counter() - start)

    return time


def on_host(run: Callable[[], object]) -> Callable[[int], Sample]:
    """Time `run`, which must wait for whatever it starts, by the host's clock."""

    def time(loops: int) -> Sample:
        start = perf_counter()
        for _ in range(loops):
            run()
        seconds = perf_counter() - start
        return Sample(seconds, seconds)

    return time


def calibrate(trial: Trial, sample_time: float) -> int:
    """Return the number of loops that lasts about `sample_time` seconds."""
    trial.time(1)  # a first run pays for lazy set-up
    loops = 1
    while (seconds := trial.time(loops).seconds) < sample_time / 8 and loops < MAX_LOOPS:
        loops *= 8
    return min(math.ceil(loops * sample_time / max(seconds, 1e-9)), MAX_LOOPS)
