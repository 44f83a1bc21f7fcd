"""Measures benchmarks in this process: prepare, check, calibrate, warm up, sample."""

import json
import statistics
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from datetime import UTC, datetime
from functools import cached_property

import pyperf

from vkiln.bench.core import ceilings
from vkiln.bench.core.benchmark import Benchmark, Session, Trial
from vkiln.bench.core.case import WrongResultError
from vkiln.bench.core.control import Control
from vkiln.bench.core.provenance import provenance, robustness
from vkiln.bench.core.results import Kind, Result, Untimed
from vkiln.bench.core.timing import calibrate
from vkiln.bench.core.warmup import GpuWarmup
from vkiln.runtime.driver.errors import DeviceLostError
from vkiln.runtime.errors import Error, UnsupportedError
from vkiln.runtime.system import cores

THREADS = min(cores(), 16)
MAX_BYTES_AT_ONCE = 4 << 30


class Measurer:
    """Measures benchmarks on one session's device.

    `earlier` holds the results of the run's previous processes. A benchmark that is in it has already been
    checked and calibrated, so neither step is repeated.
    """

    def __init__(self, session: Session, earlier: Mapping[str, Result]) -> None:
        self._session = session
        self._earlier = earlier
        self._provenance = provenance(session)

    def measure(self, pending: deque[Benchmark], threads: int = THREADS) -> Iterator[Result | Untimed]:
        """Yield an outcome for each benchmark, in order. With one thread, each is prepared in its turn."""
        room = min(self._session.dev.info.memory // 16, MAX_BYTES_AT_ONCE) if threads > 1 else -1
        with ThreadPoolExecutor(threads) as pool:
            while pending:
                # Pipelines and references are made side by side, but never while something is timed.
                group = _take_group(pending, threads, room)
                ready = {
                    each.name: pool.submit(self._prepare, each) for each in filter(_is_concurrent, group)
                }
                wait(ready.values())
                for benchmark in group:
                    yield self._outcome(benchmark, ready.pop(benchmark.name, None))

    def _outcome(self, benchmark: Benchmark, ready: Future[Trial] | None) -> Result | Untimed:
        try:
            return self.sample(benchmark, ready.result() if ready else self._prepare(benchmark))
        except DeviceLostError:
            raise
        except UnsupportedError as error:
            return Untimed(benchmark.name, "skipped", str(error))
        except Error as error:
            kind: Kind = "wrong" if isinstance(error, WrongResultError) else "failed"
            return Untimed(benchmark.name, kind, str(error), 0 if benchmark.peer else error.exit_status)
        except Exception as error:
            if not benchmark.peer:
                raise
            return Untimed(benchmark.name, "failed", repr(error))

    def _prepare(self, benchmark: Benchmark) -> Trial:
        trial = benchmark.prepare()
        if benchmark.name not in self._earlier:
            trial.check()
        elif _tuned(trial) != self._earlier[benchmark.name].tuned:
            raise Error("its stored winners changed during the run")
        elif _hashes(trial) != self._earlier[benchmark.name].shaders:
            raise Error("its shaders were rebuilt during the run")
        return trial

    def sample(self, benchmark: Benchmark, trial: Trial) -> Result:
        """Time a trial that has been checked."""
        if not (benchmark.slow or self._session.small):
            (self._warmup or GpuWarmup(lambda: trial.time(1).seconds)).warm()
        evicts = benchmark.axes.get("cache") == "cold" and benchmark.clock == "device"
        loops = 1 if benchmark.slow or evicts else self._loops(benchmark, trial)
        warmups = [] if benchmark.slow else [trial.time(loops)]
        samples, controls = [], []
        for _ in range(1 if benchmark.slow else self._session.options.samples):
            if evicts:
                self._eviction.time(1)
            samples.append(trial.time(loops))
            if benchmark.clock == "host":
                controls.append(self._control.sample())

        operations = loops * trial.inner
        described = ("suite", "name", "flops", "bytes", "ceiling", "peer", "precision", "clock", "cache")
        metadata = {
            **self._provenance,
            **benchmark.metadata,
            **trial.metadata,
            **{key: value for key in described if (value := getattr(benchmark, key))},
            "tags": [benchmark.suite],
            "axes": json.dumps(benchmark.axes),
            "shaders": json.dumps(_hashes(trial)),
            **({"robust": robustness(trial.work)} if trial.work else {}),
            **({"tuned": json.dumps(tuned)} if (tuned := _tuned(trial)) else {}),
            **({"control": _by_job(controls)} if controls else {}),
            "unit": "second",
            "date": datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S.%f"),
            "loops": loops,
            "inner_loops": trial.inner,
            "host_seconds": statistics.median(each.host_seconds for each in samples) / operations,
        }
        if min(each.seconds for each in [*warmups, *samples]) <= 0:
            raise UnsupportedError("it is too short for the clock")
        run = pyperf.Run(
            [each.seconds / operations for each in samples],
            [(loops, each.seconds / operations) for each in warmups],
            metadata,
            collect_metadata=False,
        )
        return Result(pyperf.Benchmark([run]))

    def _loops(self, benchmark: Benchmark, trial: Trial) -> int:
        if benchmark.name in self._earlier:
            return int(self._earlier[benchmark.name].metadata["loops"])
        return trial.loops or calibrate(trial, self._session.options.sample_time)

    @cached_property
    def _warmup(self) -> GpuWarmup | None:
        """Warms up with the FMA probe. None if that is not built; each benchmark then serves as the load."""
        try:
            load = ceilings.fma(self._session).prepare()
        except UnsupportedError:
            return None
        return GpuWarmup(lambda: load.time(1).seconds)

    @cached_property
    def _control(self) -> Control:
        return Control(self._session.dev.engine.context)

    @cached_property
    def _eviction(self) -> Trial:
        return ceilings.copy(self._session)


def _by_job(controls: Sequence[Mapping[str, float]]) -> str:
    return json.dumps({job: [float(f"{each[job]:.4g}") for each in controls] for job in controls[0]})


def _hashes(trial: Trial) -> dict[str, str]:
    return {shader.label: shader.sha256 for shader in trial.work.shaders} if trial.work else {}


def _tuned(trial: Trial) -> dict[str, str]:
    return dict(trial.work.tuned) if trial.work else {}


def _is_concurrent(benchmark: Benchmark) -> bool:
    """Peers may not be thread-safe, and slow benchmarks share their folders."""
    return not (benchmark.peer or benchmark.slow)


def _take_group(pending: deque[Benchmark], threads: int, room: int) -> list[Benchmark]:
    """Take as many benchmarks as can be prepared at once on `threads` threads and in `room` bytes."""
    group: list[Benchmark] = []
    while pending:
        if _is_concurrent(pending[0]):
            threads, room = threads - 1, room - pending[0].bytes
        if group and min(threads, room) < 0:
            break
        group.append(pending.popleft())
    return group
