"""Results, held and stored as pyperf benchmarks with one run for each process."""

import gzip
import io
import json
import math
import os
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from itertools import chain
from pathlib import Path
from statistics import median
from typing import Any, Literal, get_args

import pyperf

from vkiln.bench.core.benchmark import Axes
from vkiln.runtime.errors import Error
from vkiln.runtime.files import write_atomically

FORMAT = 1
MAX_BYTES = 256 << 20
PLACEHOLDER = "nothing timed"  # pyperf refuses a file with no benchmark

Kind = Literal["wrong", "failed", "skipped"]


class ResultsError(Error):
    """A results file cannot be read or written."""


class Result:
    """A pyperf benchmark, with vkiln's metadata as attributes. They are empty for other tools' files."""

    def __init__(self, benchmark: pyperf.Benchmark) -> None:
        self.pyperf = benchmark
        self.metadata: dict[str, Any] = benchmark.get_runs()[0].get_metadata()
        self.name: str = benchmark.get_name()
        self.suite: str = self.metadata.get("suite", "")
        self.axes: Axes = dict(json.loads(self.metadata.get("axes", "{}")))
        self.shaders: dict[str, str] = dict(json.loads(self.metadata.get("shaders", "{}")))  # label: SHA-256
        self.tuned: dict[str, str] = dict(json.loads(self.metadata.get("tuned", "{}")))  # as Work.tuned
        self.peer: str = self.metadata.get("peer", "")
        self.ceiling: str = self.metadata.get("ceiling", "")
        self.cache: str = self.metadata.get("cache", "")
        self.flops = int(self.metadata.get("flops", 0))
        self.bytes = int(self.metadata.get("bytes", 0))

    @property
    def seconds(self) -> float:
        """The median time of one operation."""
        return float(self.pyperf.median())

    @property
    def spread(self) -> float:
        """The median absolute deviation, as a share of the median."""
        return float(self.pyperf.median_abs_dev()) / self.seconds

    @property
    def controls(self) -> list[dict[str, float]]:
        """For each run that has them, the median seconds of the control's jobs. See `control.py`."""
        stored = (run.get_metadata().get("control") for run in self.pyperf.get_runs())
        return [
            {job: float(median(times)) for job, times in json.loads(text).items()} for text in stored if text
        ]

    @property
    def is_by_host(self) -> bool:
        """Whether it was timed by the host's clock, and not by the device's timestamps."""
        return self.metadata.get("clock") == "host"

    def has(self, **axes: str | int) -> bool:
        return axes.items() <= self.axes.items()


@dataclass(frozen=True)
class Untimed:
    """Why a benchmark has no result. The exit status is 0 for a skip, and for any fault of a peer."""

    name: str
    kind: Kind
    reason: str
    exit_status: int = 0

    @property
    def is_fault(self) -> bool:
        return self.exit_status != 0


@dataclass
class Run:
    """What became of each benchmark: a result, or the reason why it has none."""

    results: dict[str, Result] = field(default_factory=dict)
    untimed: list[Untimed] = field(default_factory=list)

    @staticmethod
    def of(outcomes: "Outcomes") -> "Run":
        """Of several outcomes with one name, the last counts."""
        last = {each.name: each for each in outcomes}
        return Run(
            {name: each for name, each in last.items() if isinstance(each, Result)},
            [each for each in last.values() if isinstance(each, Untimed)],
        )

    def __iter__(self) -> Iterator[Result | Untimed]:
        return chain(self.results.values(), self.untimed)

    def add(self, outcome: Result | Untimed) -> None:
        """Add another process's outcome."""
        if isinstance(outcome, Untimed):
            self.results.pop(outcome.name, None)
            self.untimed.append(outcome)
        elif outcome.name in self.results:
            self.results[outcome.name].pyperf.add_runs(outcome.pyperf)
        else:
            self.results[outcome.name] = outcome


Outcomes = Iterable[Result | Untimed]  # such as a Run


def select(results: Iterable[Result], suite: str, **axes: str | int) -> list[Result]:
    """vkiln's own results in `suite` that have these axis values."""
    return [each for each in results if each.suite == suite and not each.peer and each.has(**axes)]


def peers_of(result: Result, results: Iterable[Result]) -> dict[str, Result]:
    """The peers that did the same job as `result`, by name."""
    peers = (
        each for each in results if each.peer and (each.suite, each.cache) == (result.suite, result.cache)
    )
    return {each.peer: each for each in peers if result.has(**each.axes)}


def load(path: Path) -> list[Result]:
    """The timed results of any pyperf file."""
    return list(load_run(path).results.values())


def load_run(path: Path) -> Run:
    """Read any pyperf file, with the failures and skips that vkiln stored in it."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise ResultsError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error
    if len(data) > MAX_BYTES:
        raise ResultsError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB for results.")
    try:
        suite = pyperf.BenchmarkSuite.loads(text := data.decode("utf-8-sig"))
        if (version := suite.get_metadata().get("vkiln_format", FORMAT)) > FORMAT:
            raise ResultsError(f"{path} has results format {version}; this vkiln reads {FORMAT}. Upgrade it.")
        if not all(math.isfinite(benchmark.mean()) for benchmark in suite):
            raise ValueError("a value is infinite")
        timed = [Result(benchmark) for benchmark in suite if benchmark.get_name() != PLACEHOLDER]
        if not all(0 < time < math.inf for each in timed for run in each.controls for time in run.values()):
            raise ValueError("a control's time is not a positive number")
        return Run.of([*timed, *map(_untimed, json.loads(text).get("untimed", []))])
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        raise ResultsError(f"{path} is damaged, or not pyperf JSON: {error}") from error


def _untimed(stored: dict[str, Any]) -> Untimed:
    if stored["kind"] not in get_args(Kind):
        raise ValueError(f"{stored['kind']!r} is no reason to leave a benchmark untimed")
    return Untimed(str(stored["name"]), stored["kind"], str(stored["reason"]), int(stored["exit_status"]))


def require_replaceable(path: Path) -> None:
    """Refuse a path that cannot be written, or that holds anything but vkiln's results."""
    folder = next(filter(os.path.exists, path.resolve().parents), path)
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise ResultsError(f"Cannot write {path}: {folder} is not a writable folder.")
    try:
        if not path.exists() or (path.is_file() and path.stat().st_size == 0):
            return
        if path.is_file() and all("vkiln_format" in result.metadata for result in load(path)):
            return
    except (ResultsError, OSError) as error:
        raise ResultsError(
            f"{error}\nIt is not vkiln's to replace, and stays as it is. Choose another with -o."
        ) from error
    raise ResultsError(f"{path} does not hold vkiln's results, and stays as it is. Choose another with -o.")


def save(outcomes: Outcomes, path: Path) -> None:
    """Write pyperf's JSON, with one more key, which pyperf ignores, for what was not timed."""
    require_replaceable(path)
    run, text = Run.of(outcomes), io.StringIO()
    timed = [result.pyperf for result in run.results.values()]
    pyperf.BenchmarkSuite(timed or [_placeholder()]).dump(text)
    untimed = [asdict(each) | {"reason": _without_local_paths(each.reason)} for each in run.untimed]
    stored = json.loads(text.getvalue()) | {"untimed": untimed}
    data = f"{json.dumps(stored, separators=(',', ':'))}\n".encode()
    try:
        write_atomically(path.resolve(), gzip.compress(data) if path.suffix == ".gz" else data)
    except OSError as error:
        raise ResultsError(f"Cannot write {path}: {error.strerror}.") from error


def _placeholder() -> pyperf.Benchmark:
    metadata = {"name": PLACEHOLDER, "unit": "integer", "vkiln_format": FORMAT}
    return pyperf.Benchmark([pyperf.Run([1], metadata=metadata, collect_metadata=False)])


def _without_local_paths(text: str) -> str:
    """Results get published, and a message may name a file in the user's folders."""
    for folder, short in (Path.cwd(), ""), (Path.home(), f"~{os.sep}"):
        text = text.replace(f"{folder}{os.sep}", short)
    return text
