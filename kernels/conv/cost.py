"""The model behind the tile rule: predicts a kernel's time, in clock cycles, from what one workgroup does.

This file holds the hardware's side of the model. The cycles and registers of a tile are counted in direct.py
and matrix_cost.py. docs/convolution-design.md says how those were fitted.
"""

from dataclasses import dataclass
from math import cbrt, sqrt

from vkiln.kernels.launch import ceil_div
from vkiln.runtime.device import Device

# One compute unit (SM) of an H200. Vulkan reports none of these, so they are assumed for every device.
SCHEDULERS = 4
WARP = 32
MAX_REGISTERS = 255
_REGISTERS = 65_536
_SHARED_BYTES = 100 * 1024  # of which each workgroup takes one KiB more than it asks for
_WARPS = 64
_DEFAULT_COMPUTE_UNITS = 32  # for a device that does not report its own


@dataclass(frozen=True)
class Workgroup:
    """The resources and cycles that one workgroup needs."""

    threads: int
    registers: float  # of each invocation
    shared_bytes: int
    work: float  # how long one warp keeps its scheduler busy
    waiting: float  # how long it waits for memory and barriers
    stalls: float = 0.0  # with n warps resident, its waits for shared memory add stalls / n to its work
    traffic: tuple[float, ...] = ()  # how long it keeps each level of memory busy

    @property
    def warps(self) -> int:
        return ceil_div(self.threads, WARP)

    @property
    def resident(self) -> int:
        """How many of these fit a compute unit at once."""
        registers = ceil_div(int(min(self.registers, MAX_REGISTERS)), 8) * 8
        warps = min(_WARPS, _REGISTERS // SCHEDULERS // WARP // registers * SCHEDULERS)
        return max(1, min(warps // self.warps, _SHARED_BYTES // (self.shared_bytes + 1024)))

    def time_of(self, count: int) -> float:
        """The time of `count` workgroups that are resident together.

        One alone is busy, and waits too. Many hide each other's waits, and are limited by what is busiest.
        The square root blends those two limits.
        """
        if not count:
            return 0.0
        work = self.work * (1 + self.stalls / (count * self.warps))
        alone, together = self._busy(1, work), self._busy(count, work)
        return sqrt((alone + self.waiting) ** 2 + together**2 - alone**2)

    def _busy(self, count: int, work: float) -> float:
        """A smooth maximum of the busiest scheduler's time, and of each level of memory's."""
        scheduler = work * ceil_div(count * self.warps, SCHEDULERS)
        return cbrt(scheduler**3 + sum((count * each) ** 3 for each in self.traffic))


def compute_units(dev: Device) -> int:
    return dev.info.compute_units or _DEFAULT_COMPUTE_UNITS


def predict(dev: Device, workgroups: int, each: Workgroup) -> float:
    """The time of the compute unit that gets the most workgroups."""
    full_rounds, rest = divmod(ceil_div(workgroups, compute_units(dev)), each.resident)
    return full_rounds * each.time_of(each.resident) + each.time_of(rest)
