"""Predicts a tile's time on a GPU from what one workgroup has to do.

Times are in clock cycles. The methods' coefficients are least-squares fits to sweeps of tiles on an H200.
"""

from dataclasses import dataclass
from math import sqrt

from vkiln.kernels.launch import ceil_div
from vkiln.runtime.device import Device

# One compute unit of an H200, which is like those of other recent GPUs. Vulkan tells none of these.
SCHEDULERS = 4
WARP = 32
MOST_REGISTERS = 255
_REGISTERS = 65_536
_SHARED_BYTES = 100 * 1024  # of which each workgroup takes one KiB more than it asks for
_WARPS = 64
_USUAL_UNITS = 32


@dataclass(frozen=True)
class Workgroup:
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
        registers = ceil_div(int(min(self.registers, MOST_REGISTERS)), 8) * 8
        warps = min(_WARPS, _REGISTERS // SCHEDULERS // WARP // registers * SCHEDULERS)
        return max(1, min(warps // self.warps, _SHARED_BYTES // (self.shared_bytes + 1024)))

    def together(self, count: int) -> float:
        """Resident workgroups hide each other's waits, but queue for the same schedulers."""
        if not count:
            return 0.0
        work = self.work * (1 + self.stalls / (count * self.warps))
        busy = work * self.warps / SCHEDULERS
        return sqrt((max(busy, work) + self.waiting) ** 2 + (count**2 - 1) * busy**2)


def predict(dev: Device, workgroups: int, each: Workgroup) -> float:
    """The time of the compute unit that gets the most workgroups."""
    full_rounds, rest = divmod(ceil_div(workgroups, dev.info.compute_units or _USUAL_UNITS), each.resident)
    return full_rounds * each.together(each.resident) + each.together(rest)
