"""What a suite hands to the runner.

A `Benchmark` only describes a measurement, and is cheap to make. Preparing it allocates its arrays and
pipelines and gives a `Trial`, which can be checked and timed.
"""

from __future__ import annotations

import threading
from argparse import Namespace
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeVar

from vkiln.bench.core.notations import Skipped
from vkiln.runtime import paths
from vkiln.runtime.errors import UnsupportedError
from vkiln.runtime.library import Library, Shader
from vkiln.runtime.library_format import LibraryError

if TYPE_CHECKING:
    from vkiln.runtime.device import Device
    from vkiln.runtime.work import Work

T = TypeVar("T")
Axes = Mapping[str, str | int]
Clock = Literal["device", "host"]
Metadata = dict[str, str | int | float]


@dataclass(frozen=True)
class Session:
    """What one measuring process offers to the suites."""

    dev: Device
    options: Namespace
    scratch: Path  # a folder that the run's processes share, removed when it ends
    skipped: Skipped = field(default_factory=Skipped)  # the problems for which there is no benchmark

    @cached_property
    def library(self) -> Library:
        return Library(self.options.library or paths.builtin_library())

    def probe(self, name: str, **axes: object) -> Shader:
        """A shader from kernels/probes. It comes from the built-in library if the user's lacks it."""
        try:
            library = self.library if name in self.library else Library(paths.builtin_library())
        except LibraryError as error:
            raise UnsupportedError(f"the built-in probes are needed. {error}") from error
        return library.get(name, **axes)

    @property
    def small(self) -> bool:
        """Whether sizes must suit a software device."""
        return self.dev.info.is_software


class Sample(NamedTuple):
    """The seconds that some loops took: by the benchmark's clock, and by the host's."""

    seconds: float
    host_seconds: float


@dataclass
class Trial:
    """A benchmark that is ready to run."""

    check: Callable[[], object]  # raises WrongResultError; the first process calls it before any timing
    time: Callable[[int], Sample]  # runs that many loops
    inner: int = 1  # operations in a loop; results are per operation
    loops: int | None = None  # None calibrates it to the sample time
    work: Work | None = None  # what it runs, where that is vkiln's
    metadata: Metadata = field(default_factory=dict)  # stored with the result, as it stands after timing


@dataclass(frozen=True)
class Benchmark:
    """One line of a report. `prepare` may run on any thread, and raises UnsupportedError to be skipped."""

    suite: str
    axes: Axes  # its parameters, such as dtype; a peer has only those that apply to it
    prepare: Callable[[], Trial]
    flops: int = 0  # per operation
    bytes: int = 0  # the least that one operation must read and write
    ceiling: str = ""  # "copy", "fma" or "matrix-DTYPE": measured in the same run; "copy" always applies too
    peer: str = ""  # the library that does the work, where that is not vkiln
    precision: str = ""  # such as "f16, f32 sums"
    clock: Clock = "device"
    cache: Literal["warm", "cold"] = "warm"  # whether the data may still be in the device's cache
    slow: bool = False  # a loop takes seconds: one sample of one loop a process, with no warm-up
    metadata: Metadata = field(default_factory=dict)  # stored with the result; not part of its name

    @property
    def labels(self) -> Axes:
        """The axes and the peer's name: everything that `--only` can filter on."""
        return {**self.axes, "peer": self.peer} if self.peer else self.axes

    @property
    def name(self) -> str:
        return " ".join([self.suite, *(f"{axis}={value}" for axis, value in self.labels.items())])


def once(make: Callable[[], T]) -> Callable[[], T]:
    """Cache `make()` behind a lock, so that benchmarks prepared in parallel compute it only once."""
    lock, cached = threading.Lock(), cache(make)

    def get() -> T:
        with lock:
            return cached()

    return get
