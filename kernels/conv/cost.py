"""The model behind the tile rule: predicts a kernel's time, in clock cycles, from what one workgroup does.

This file holds the hardware's side of the model. The cycles and registers of a tile are counted in the `cost`
and `_registers` methods of direct.py and matrix.py. docs/convolution-design.md says how those were fitted.
"""

from dataclasses import dataclass
from math import sqrt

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

        One alone takes its work plus its waits. Many hide each other's waits and are limited by the
        schedulers, so take `count * busy`. The square root blends those two limits.
        """
        if not count:
            return 0.0
        work = self.work * (1 + self.stalls / (count * self.warps))
        busy = work * self.warps / SCHEDULERS
        return sqrt((max(busy, work) + self.waiting) ** 2 + (count**2 - 1) * busy**2)


def compute_units(dev: Device) -> int:
    return dev.info.compute_units or _DEFAULT_COMPUTE_UNITS


def predict(dev: Device, workgroups: int, each: Workgroup) -> float:
    """The time of the compute unit that gets the most workgroups."""
    full_rounds, rest = divmod(ceil_div(workgroups, compute_units(dev)), each.resident)
    return full_rounds * each.time_of(each.resident) + each.time_of(rest)
