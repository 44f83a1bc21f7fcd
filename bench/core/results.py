"""Results, held and stored as pyperf benchmarks with one run for each process."""

import gzip
import io
import json
import math
import os
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyperf

from vkiln.bench.core.benchmark import Axes
from vkiln.runtime.errors import Error
from vkiln.runtime.files import write_atomically

FORMAT = 1
MAX_BYTES = 256 << 20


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

    def has(self, **axes: str | int) -> bool:
        return axes.items() <= self.axes.items()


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
    """Read any pyperf file."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise ResultsError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error
    if len(data) > MAX_BYTES:
        raise ResultsError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB for results.")
    try:
        suite = pyperf.BenchmarkSuite.loads(data.decode("utf-8-sig"))
        if (version := suite.get_metadata().get("vkiln_format", FORMAT)) > FORMAT:
            raise ResultsError(f"{path} has results format {version}; this vkiln reads {FORMAT}. Upgrade it.")
        if not all(math.isfinite(benchmark.mean()) for benchmark in suite):
            raise ValueError("a value is infinite")
        return [Result(benchmark) for benchmark in suite]
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        raise ResultsError(f"{path} is damaged, or not pyperf JSON: {error}") from error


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


def save(results: Iterable[Result], path: Path) -> None:
    require_replaceable(path)
    text = io.StringIO()
    pyperf.BenchmarkSuite([result.pyperf for result in results]).dump(text)
    data = text.getvalue().encode()
    try:
        write_atomically(path.resolve(), gzip.compress(data) if path.suffix == ".gz" else data)
    except OSError as error:
        raise ResultsError(f"Cannot write {path}: {error.strerror}.") from error
