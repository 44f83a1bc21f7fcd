"""Predicts a tile's time on a GPU from what one workgroup has to do. All times are in clock cycles."""

from dataclasses import dataclass

from vkiln.kernels.launch import ceil_div
from vkiln.runtime.device import Device

# One compute unit of a recent GPU. Vulkan tells none of these.
_REGISTERS = 65_536
_SHARED_BYTES = 96 * 1024
_THREADS = 2048
_USUAL_UNITS = 32


@dataclass(frozen=True)
class Workgroup:
    threads: int
    registers: float  # of each invocation
    shared_bytes: int
    busy: float  # how long it keeps the unit's busiest pipe occupied
    alone: float  # how long it takes with the unit to itself, waits for memory included


def predict(dev: Device, workgroups: int, each: Workgroup) -> float:
    """Workgroups that are resident together hide each other's waits, but queue for the same pipes."""
    per_unit = ceil_div(workgroups, dev.info.compute_units or _USUAL_UNITS)
    room = min(
        _REGISTERS / each.registers / each.threads, _SHARED_BYTES / each.shared_bytes, _THREADS / each.threads
    )
    resident = max(1, int(room))
    full_rounds, rest = divmod(per_unit, resident)

    def together(count: int) -> float:
        return float((each.alone**2 + (count**2 - 1) * each.busy**2) ** 0.5) if count else 0.0

    return full_rounds * together(resident) + together(rest)
