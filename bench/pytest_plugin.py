"""pytest fixtures that time kernels with pytest-benchmark. Installing vkiln registers them.

pytest loads this for every project in the environment, so all else is imported on first use.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from vkiln.bench.core.case import Case
    from vkiln.runtime.device import Device
    from vkiln.runtime.library import Library
    from vkiln.runtime.work import Work

SAMPLE_TIME = 0.01


class _DeviceClock:
    """A timer for pytest-benchmark that moves only by what the device's timestamps say."""

    def __init__(self) -> None:
        self.seconds = 0.0

    def timestamps(self) -> float:
        return self.seconds


_CLOCK = pytest.StashKey[_DeviceClock]()


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        if "vkiln_benchmark" in getattr(item, "fixturenames", ()):
            clock = item.stash[_CLOCK] = _DeviceClock()
            own = item.get_closest_marker("benchmark")
            options = {**(own.kwargs if own else {}), "timer": clock.timestamps}
            item.add_marker(pytest.mark.benchmark(**options), append=False)


@pytest.fixture(scope="session")
def vkiln_device() -> Iterator[Device]:
    """The best Vulkan device, or the one that VKILN_DEVICE picks."""
    from vkiln.runtime.device import Device

    with Device() as dev:
        yield dev


@pytest.fixture
def vkiln_benchmark(
    request: pytest.FixtureRequest, benchmark: Any, vkiln_device: Device
) -> Callable[..., None]:
    """`vkiln_benchmark(work)` times one run by GPU timestamps. A vkiln.Case is checked first."""
    from vkiln.bench.core.benchmark import Trial
    from vkiln.bench.core.case import Case, check
    from vkiln.bench.core.provenance import robustness
    from vkiln.bench.core.timing import calibrate, on_device
    from vkiln.bench.core.warmup import GpuWarmup
    from vkiln.runtime.work import as_work

    clock, dev = request.node.stash[_CLOCK], vkiln_device

    def measure(subject: Work | Case, library: Library | None = None, *, rounds: int = 20) -> None:
        work = check(subject, dev, library).work if isinstance(subject, Case) else as_work(subject)
        if benchmark.disabled:
            benchmark(dev.run, work)
            return
        time = on_device(dev, work)
        loops = calibrate(Trial(lambda: None, time), SAMPLE_TIME)
        if not dev.info.is_software:
            GpuWarmup(lambda: time(loops).seconds).warm()

        def sample() -> None:
            clock.seconds += time(loops).seconds / loops

        shaders = {shader.label: shader.sha256 for shader in work.shaders}
        benchmark.extra_info.update(
            device=dev.info.name,
            driver=dev.info.driver,
            shaders=shaders,
            robust=robustness(work),
            loops=loops,
        )
        benchmark.pedantic(sample, rounds=rounds, warmup_rounds=1)

    return measure
