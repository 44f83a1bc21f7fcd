"""What a worker does with candidates. Only here do they run, so that a crash or a hang costs one of them."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial, wraps
from pathlib import Path
from typing import Any, Concatenate, ParamSpec

from vkiln.bench.core.case import Case, CaseError, WrongResultError
from vkiln.bench.core.data import Data
from vkiln.bench.core.timing import on_device
from vkiln.bench.core.warmup import GpuWarmup
from vkiln.bench.tune import answers, fingerprint
from vkiln.bench.tune.journal import key
from vkiln.bench.tune.measurement import Measurement, Status
from vkiln.bench.verify.case_runner import verify_on
from vkiln.bench.verify.sweep import Selection
from vkiln.runtime.device import Device
from vkiln.runtime.errors import AssumptionError, Error, UnsupportedError
from vkiln.runtime.library import Library, Shader, VariantError
from vkiln.runtime.tuning_device import winner_of
from vkiln.runtime.tuning_format import Winner
from vkiln.runtime.work import Work

SAMPLE_SECONDS, FINAL_SAMPLE_SECONDS = 0.001, 0.002
MAX_LOOPS = 256  # recording more would take longer than running them
SAMPLES, MAX_SAMPLING_SECONDS = 5, 0.25  # of one candidate in the search
SLOW, HOPELESS = 1.5, 10  # times the best: timing ends after two such samples, or after one

Arguments = ParamSpec("Arguments")
Step = Callable[Concatenate["Trials", Measurement, Arguments], Measurement]


@dataclass(frozen=True)
class Job:
    """How a worker finds one case, which cannot be pickled, and its answers."""

    selection: Selection
    name: str
    library_fingerprint: str
    answers: Path
    robust: bool
    validate: bool

    @contextmanager
    def service(self) -> Iterator[Callable[[Callable[["Trials"], Any]], Any]]:
        """A request is a `methodcaller` for Trials."""
        given = self.selection.opened()
        found = [entry.case for entry in self.selection.entries(given) if entry.case.name == self.name]
        if not found or fingerprint.of_library(library := found[0].opened(given)) != self.library_fingerprint:
            raise CaseError(f"The case {self.name!r} or its library changed while it was being tuned.")
        # Pipelines that mostly lose would only crowd the user's cache.
        with Device(robust=self.robust, validate=self.validate, pipeline_cache=False) as dev:
            trials = Trials(dev, found[0], library, self.answers)
            yield lambda request: request(trials)


def _step(method: Step[Arguments]) -> Step[Arguments]:
    """A step returns its candidate brought up to date. An expected error becomes the candidate's status."""

    @wraps(method)
    def step(
        self: "Trials", candidate: Measurement, /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Measurement:
        try:
            return method(self, candidate, *args, **kwargs)
        except (Error, MemoryError) as error:
            status = _status(error) if self.dev.engine.context.is_usable else "crashed"
            shaders = candidate.shaders or self.shaders.get(key(candidate.config), {})
            return replace(candidate.failed(status, str(error)), shaders=shaders)

    return step


def _status(error: Exception) -> Status:
    if isinstance(error, WrongResultError | AssumptionError):
        return "wrong"
    return "unsupported" if isinstance(error, UnsupportedError | VariantError | MemoryError) else "error"


class Trials:
    def __init__(self, dev: Device, case: Case, library: Library | None, folder: Path) -> None:
        self.dev, self._case, self._library = dev, case, library
        self.shaders: dict[str, dict[str, str]] = {}  # of each candidate that has been bound
        self._answer = cache(partial(answers.load, folder, case))
        self._held: dict[str, Work] = {}  # checked, and waiting to be timed
        self._timers: dict[str, Callable[[], float]] = {}  # of the finalists
        self._warmup: GpuWarmup | None = None

    @_step
    def check(self, candidate: Measurement) -> Measurement:
        """Compile it, run it once between guard bands, and hold it ready to be timed."""
        start = time.monotonic()
        self._held[key(candidate.config)] = work = self._checked(candidate)
        return replace(candidate, shaders=_hashes(work), compile_seconds=time.monotonic() - start)

    @_step
    def verify(self, candidate: Measurement, kind: str) -> Measurement:
        """The whole check of `vkiln bench verify`, on one kind of data."""
        case = self._case.configured(candidate.config)
        verify_on(Data(kind), case, self.dev, self._library, lambda _: None, self._answer(kind))
        return candidate

    @_step
    def bind(self, candidate: Measurement) -> Measurement:
        """Find out which shaders it would run now."""
        arrays = self._case.uploaded(self.dev, self._case.poisoned() | dict(self._answer(self._kind).inputs))
        work = self._case.configured(candidate.config).work(self.dev, self._library, arrays)
        return replace(candidate, shaders=_hashes(work))

    @_step
    def time(self, candidate: Measurement, best: float) -> Measurement:
        """Take the least of a few samples, as noise only adds. A slow candidate gets fewer."""
        work, start = self._take(candidate), time.monotonic()
        once = self.dev.time(work)
        timer = self._timer(work, once, SAMPLE_SECONDS)
        samples = [once if once >= SAMPLE_SECONDS else timer()]
        while len(samples) < SAMPLES:
            if min(samples) > best * (SLOW if len(samples) > 1 else HOPELESS):
                return replace(candidate, seconds=min(samples), dropped_early=True)
            if len(samples) > 1 and time.monotonic() - start > MAX_SAMPLING_SECONDS:
                break
            samples.append(timer())
        return replace(candidate, seconds=min(samples))

    def hold(self, finalists: Sequence[Measurement]) -> None:
        """Check these side by side. One that fails will do so again when it is sampled."""
        self._held.clear()
        self._timers.clear()
        with ThreadPoolExecutor() as threads:
            list(threads.map(self.check, finalists))

    @_step
    def sample(self, finalist: Measurement) -> Measurement:
        """Add one sample to the final's."""
        if (name := key(finalist.config)) not in self._timers:
            self._held[name] = work = self._take(finalist)
            self._timers[name] = self._timer(work, finalist.best_estimate, FINAL_SAMPLE_SECONDS)
            self._timers[name]()  # a first run pays for recording
        return replace(finalist, final_samples=[*finalist.final_samples, self._timers[name]()])

    @_step
    def warm_up(self, candidate: Measurement) -> Measurement:
        """Bring the clock back up after compiling. The first candidate that is given stays the load."""
        if self._warmup is None:
            work = self._checked(candidate)
            self._warmup = GpuWarmup(self._timer(work, self.dev.time(work), FINAL_SAMPLE_SECONDS))
        self._warmup.warm()
        return candidate

    def describe(self, winner: Measurement) -> Winner:
        return winner_of(self.dev, self._case.name, winner.config, self._take(winner), winner.best_estimate)

    @property
    def _kind(self) -> str:
        return "random" if "random" in self._case.data else self._case.data[0]

    def _take(self, candidate: Measurement) -> Work:
        return self._held.pop(key(candidate.config), None) or self._checked(candidate)

    def _checked(self, candidate: Measurement) -> Work:
        works: list[Work] = []
        case, answer = self._case.configured(candidate.config), self._answer(self._kind)
        try:
            verify_on(Data(self._kind), case, self.dev, self._library, works.append, answer, runs=1)
        finally:
            self.shaders |= {key(candidate.config): _hashes(work) for work in works}
        return works[0]

    def _timer(self, work: Work, estimate: float, duration: float) -> Callable[[], float]:
        """A function that repeats `work` for about `duration`, and gives the seconds of one run."""
        loops = min(math.ceil(duration / max(estimate, 1e-9)), MAX_LOOPS)
        repeated = on_device(self.dev, work)
        return lambda: repeated(loops).seconds / loops


def _hashes(work: Work) -> dict[str, str]:
    """By each shader's label, with whatever its manifest adds to the module."""

    def name(shader: Shader) -> str:
        launch = shader.constants, shader.subgroup_size, shader.full_subgroups
        return f"{shader.label} {launch}" if any(launch) else shader.label

    return {name(shader): shader.sha256 for shader in work.shaders}
