"""How near a kernel comes to the ceilings that were measured in its run, and that it can use."""

from collections.abc import Sequence
from dataclasses import dataclass

from vkiln.bench.core.results import Result, select

# The copy probe moves several times what caches hold. Warm data under this share of it may never leave them.
CACHED_SHARE = 1 / 4
INTEGERS = "s8", "u8"


@dataclass(frozen=True)
class CeilingShare:
    """The least time that a kernel's ceilings allow, over its measured time, and the ceiling that binds."""

    result: Result
    share: float
    ceiling: str

    @property
    def is_impossible(self) -> bool:
        return round(100 * self.share) > 100

    @property
    def percent(self) -> str:
        return f"{self.share:.1%}" if self.share < 0.01 else f"{self.share:.0%}"


def share_of_ceiling(result: Result, results: Sequence[Result]) -> CeilingShare | None:
    """None if `results` lack the kernel's ceiling, or if it only moves data that may stay in a cache."""
    allowed = floors(result, results)
    if fits_in_cache(result, results):
        allowed.pop("copy", None)
    if not allowed:
        return None
    binding = max(allowed, key=allowed.__getitem__)
    return CeilingShare(result, allowed[binding] / result.seconds, binding)


def ceiling_shares(results: Sequence[Result]) -> list[CeilingShare]:
    """The share of each of vkiln's own kernels that has one."""
    ceilings = select(results, "ceilings")
    return [share for each in results if not each.peer and (share := share_of_ceiling(each, ceilings))]


def floors(result: Result, results: Sequence[Result]) -> dict[str, float]:
    """The seconds that the kernel's arithmetic takes at its ceiling, and its bytes at the copy ceiling."""
    own = usable_ceiling(result)
    seconds = {
        str(each.axes["kind"]): each.seconds
        * (result.flops / each.flops if each.flops else result.bytes / each.bytes)
        for each in select(results, "ceilings")
        if each.axes["kind"] in (own, "copy")
    }
    return seconds if own in seconds else {}


def fits_in_cache(result: Result, results: Sequence[Result]) -> bool:
    copies = select(results, "ceilings", kind="copy")
    return result.cache == "warm" and any(result.bytes < CACHED_SHARE * each.bytes for each in copies)


def usable_ceiling(result: Result) -> str:
    """The ceiling of the arithmetic that the kernel ran on, which its benchmark could not always foresee."""
    if result.suite == "user":
        return str(result.metadata.get("matrices", result.ceiling))
    # Version 0.1.0 stored the matrix ceiling for impl=auto, whatever ran.
    if result.ceiling.startswith("matrix") and implementation(result) in ("depthwise", "glsl", "opencl"):
        return plain_ceiling(str(result.axes["dtype"]))
    return plain_ceiling(str(result.axes.get("dtype"))) if result.ceiling == "fma" else result.ceiling


def plain_ceiling(dtype: str) -> str:
    """The ceiling of a kernel without matrices. Integers do not run at the rate of f32 FMA."""
    return "copy" if dtype.startswith(INTEGERS) else "fma"


def implementation(result: Result) -> str:
    """The `impl` axis, or for "auto" what ran: a built-in kernel's name ends in its implementation."""
    asked = str(result.axes.get("impl", ""))
    if asked == "auto" and result.suite != "user" and result.shaders:
        return next(iter(result.shaders)).partition(" ")[0].removesuffix("_words").rpartition("_")[2]
    return asked


def axes_as_run(result: Result) -> dict[str, str | int]:
    return {axis: implementation(result) if axis == "impl" else value for axis, value in result.axes.items()}


def name_as_run(result: Result) -> str:
    return result.name.replace(" impl=auto", f" impl={implementation(result) or 'auto'}", 1)
