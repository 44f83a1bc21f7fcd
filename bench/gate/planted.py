"""The benchmarks of the gate's own study, in which a slowdown can be planted as more real work."""

from functools import cache, partial
from time import perf_counter

import numpy as np

from vkiln.bench.core.benchmark import Benchmark, Session, Trial
from vkiln.bench.core.checks import counted, random_words, require_equal
from vkiln.bench.core.timing import on_device
from vkiln.kernels.probes.reference import Words, xorshift

# Invocations and steps. One workgroup is bound by latency; the other kernel fills the device.
ON_GPU = {"narrow": (64, 8000), "wide": (1 << 17, 4000)}
ON_SOFTWARE = {"narrow": (64, 16000), "wide": (1 << 12, 250)}
CALLS = {"sync": 40, "stream": 200}  # dispatches in a loop
TARGETS = {"kernel": list(ON_GPU), "host": list(CALLS)}


def benchmark(session: Session, comparison: int, target: str, extra: float) -> Benchmark:
    """`extra` is the share of work that is added."""

    def prepare() -> Trial:
        trial = (_dispatches if target in CALLS else _kernel)(session, target, 1 + extra)
        trial.metadata["planted"] = extra
        return trial

    axes: dict[str, str | int] = {"comparison": comparison, "target": target}
    return Benchmark("planted", axes, prepare, clock="host" if target in CALLS else "device")


def _kernel(session: Session, target: str, factor: float) -> Trial:
    count, usual_steps = (ON_SOFTWARE if session.small else ON_GPU)[target]
    dev, steps = session.dev, round(usual_steps * factor)
    words = dev.array(random_words(4 * count))
    call = dev.kernel(session.probe("probe_spin")).bind(words=words, count=count, steps=steps, grid=count)

    def check() -> None:
        dev.run(call)
        require_equal(words, _expected(count, steps))

    return Trial(check, on_device(dev, call), work=call)


@cache
def _expected(count: int, steps: int) -> Words:
    return xorshift(random_words(4 * count), steps)


def _dispatches(session: Session, target: str, factor: float) -> Trial:
    """The host spins after its dispatches, until they have taken `factor` times as long."""
    dev, calls = session.dev, CALLS[target]
    counter = dev.array(np.zeros(1, np.uint32))
    call = dev.kernel(session.probe("probe_count")).bind(counter=counter, groups=1)

    def sync() -> None:
        for _ in range(calls):
            dev.run(call)

    def streamed() -> None:
        with dev.stream() as stream:
            for _ in range(calls):
                stream.run(call)

    def slowed() -> None:
        start = perf_counter()
        (sync if target == "sync" else streamed)()
        end = start + factor * (perf_counter() - start)
        while perf_counter() < end:
            pass

    trial = counted(slowed, partial(np.asarray, counter), calls)
    trial.work = call
    return trial
