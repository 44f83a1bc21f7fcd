"""Brings a GPU to its working clock speed.

An idle GPU slows down severalfold and needs a large part of a second under load to recover. Until then its
times are steady, so no look at the samples could tell that they are wrong.
"""

from collections.abc import Callable
from time import monotonic

PATIENCE = 1.0  # seconds of load
NEAR = 1.15


class Warmer:
    """`gauge` keeps the device busy with a fixed amount of work, and returns the seconds that took."""

    def __init__(self, gauge: Callable[[], float]) -> None:
        self._gauge = gauge
        self._usual = 0.0  # unknown, so the first warm-up takes all its time

    def warm(self) -> None:
        """Load the device until it is as fast as usual. If it never is, its new speed is the usual one."""
        deadline = monotonic() + PATIENCE
        while (seconds := self._gauge()) > NEAR * self._usual:
            if monotonic() > deadline:
                self._usual = seconds
                return
        self._usual = min(self._usual, seconds)
