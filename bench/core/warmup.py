"""Brings a GPU to its working clock speed.

An idle GPU slows down severalfold and needs a large part of a second under load to recover. Its times are
steady meanwhile, so the samples alone would not reveal that the clock is low.
"""

from collections.abc import Callable
from time import monotonic

TIMEOUT = 1.0  # seconds
TOLERANCE = 1.15  # the device is warm once the load takes at most this multiple of its usual time


class GpuWarmup:
    """`load` keeps the device busy with a fixed amount of work, and returns the seconds that took."""

    def __init__(self, load: Callable[[], float]) -> None:
        self._load = load
        self._usual = 0.0  # not known yet, so the first warm-up lasts until the timeout

    def warm(self) -> None:
        """Load the device until it is as fast as usual. On a timeout, take its present speed as usual."""
        deadline = monotonic() + TIMEOUT
        while (seconds := self._load()) > TOLERANCE * self._usual:
            if monotonic() > deadline:
                self._usual = seconds
                return
        self._usual = min(self._usual, seconds)
