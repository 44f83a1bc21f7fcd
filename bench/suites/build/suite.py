"""Shader builds: cold against ninja and batched glslc, no-op, and opening a library. Takes minutes."""

import re
from argparse import _ArgumentGroup
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import ceil
from pathlib import Path
from typing import Any

from vkiln.bench.core.benchmark import Benchmark, Metadata, Sample, Session, Trial
from vkiln.bench.core.case import WrongResultError
from vkiln.bench.core.results import Result, select
from vkiln.bench.core.tables import Row, Table, figure, times
from vkiln.bench.core.timing import on_host
from vkiln.bench.suites.build.jobs import VARIANTS_A_STRIDE, Finished, Project, empty, vkiln_build
from vkiln.build_tools.errors import ToolchainError
from vkiln.build_tools.languages import languages
from vkiln.runtime import paths
from vkiln.runtime.errors import UnsupportedError
from vkiln.runtime.library import Library
from vkiln.runtime.system import cores

PROCESSES = 1  # each sample is a process of its own already
TOOLS: dict[str, Callable[[Project], Finished]] = {
    "vkiln": Project.with_vkiln,
    "ninja": Project.with_ninja,
    "batched-glslc": lambda project: project.with_batches(1),
    "batched-glslc-per-core": lambda project: project.with_batches(cores()),
}


def add_arguments(group: _ArgumentGroup) -> None:
    group.add_argument(
        "--variants", type=int, default=1000, metavar="N", help="in the smaller matrix (default: %(default)s)"
    )


def benchmarks(session: Session) -> Iterator[Benchmark]:
    few = VARIANTS_A_STRIDE * max(1, ceil(session.options.variants / VARIANTS_A_STRIDE))
    many, scratch = 10 * few, session.scratch / "build"

    def benchmark(
        job: str, tool: str, variants: int | str, make: Callable[[], Trial], **how: Any
    ) -> Benchmark:
        axes = {"job": job, "tool": tool, "variants": variants}
        return Benchmark("build", axes, partial(_with_compiler, make, job), clock="host", **how)

    slow = partial(benchmark, cache="cold", slow=True)
    for tool in TOOLS:
        yield slow("glsl", tool, few, partial(_cold_glsl, scratch, tool, few))
    yield slow("glsl", "vkiln", many, partial(_cold_glsl, scratch, "vkiln", many))
    yield slow("no-op", "vkiln", many, partial(_no_op, scratch, many), cache="warm")
    yield slow("open", "vkiln", many, partial(_open, scratch, many), cache="warm")
    yield slow("opencl", "vkiln", VARIANTS_A_STRIDE, partial(_cold_opencl, scratch))
    yield slow("default", "vkiln", "all", partial(_default_build, scratch))


def _with_compiler(make: Callable[[], Trial], job: str) -> Trial:
    try:
        languages()["opencl" if job in ("opencl", "default") else "glsl"].identity()
    except ToolchainError as error:
        raise UnsupportedError(str(error)) from error
    return make()


def _trial(build: Callable[[], Finished], expected: str, check: Callable[[], object] = lambda: None) -> Trial:
    """Time `build`. Its time counts only if its last line holds `expected`."""
    metadata: Metadata = {"cores": cores()}

    def time(_loops: int) -> Sample:
        finished = build()
        if expected not in finished.summary:
            raise WrongResultError(f"the build said {finished.summary!r}, where {expected!r} was expected")
        if finished.peak_bytes:
            metadata["peak_bytes"] = finished.peak_bytes
        if total := re.match(r"(\d+) variants:", finished.summary):
            metadata["variants"] = int(total[1])
        return Sample(finished.seconds, finished.seconds)

    return Trial(check, time, metadata=metadata)


def _cold_glsl(scratch: Path, tool: str, variants: int) -> Trial:
    def modules(tool: str) -> list[bytes]:
        TOOLS[tool](project := Project(scratch / "check", VARIANTS_A_STRIDE))
        return project.modules()

    def check() -> None:
        if modules(tool) != modules("batched-glslc" if tool == "vkiln" else "vkiln"):
            raise WrongResultError("vkiln and glslc made different modules")

    def build() -> Finished:
        project = Project(scratch / f"{tool}-{variants}", variants)
        finished = TOOLS[tool](project)
        if (distinct := len(set(project.modules()))) != variants:
            raise WrongResultError(f"{variants} variants gave {distinct} distinct modules")
        return finished

    return _trial(build, f" {variants} compiled" if tool == "vkiln" else "", check)


def _built(scratch: Path, variants: int) -> Path:
    """The folder that the cold build left, or a new one if that was filtered out."""
    if not (folder := scratch / f"vkiln-{variants}").exists():
        Project(folder, variants).with_vkiln()
    return folder


def _no_op(scratch: Path, variants: int) -> Trial:
    return _trial(partial(vkiln_build, _built(scratch, variants)), f" 0 compiled, {variants} cached")


def _open(scratch: Path, variants: int) -> Trial:
    path, wanted = (
        _built(scratch, variants) / "library",
        {"STRIDE": variants // VARIANTS_A_STRIDE, "STAGES": 2},
    )

    def check() -> None:
        if not wanted.items() <= Library(path).get("conv", **wanted).variant.items():
            raise WrongResultError("the library returned another variant")

    return Trial(check, on_host(lambda: Library(path).get("conv", **wanted)))


def _cold_opencl(scratch: Path) -> Trial:
    return _trial(
        lambda: Project(scratch / "opencl", VARIANTS_A_STRIDE, "direct.cl").with_vkiln(), " 0 cached"
    )


def _default_build(scratch: Path) -> Trial:
    return _trial(lambda: vkiln_build(empty(scratch / "default"), paths.KERNEL_SOURCES), " 0 cached")


def tables(results: Sequence[Result]) -> Iterator[Table]:
    ours = select(results, "build")
    base = min(select(results, "build", job="glsl", tool="vkiln"), key=_variants, default=None)

    def row(result: Result) -> Row:
        cells = {"job": result.axes["job"], "tool": result.axes["tool"], "variants": _variants(result)}
        cells["seconds"] = figure(result.seconds)
        if result.cache == "cold":
            cells["variants/s"] = figure(_variants(result) / result.seconds)
        if base and result.has(job="glsl"):
            cells["time against first row"] = times(result.seconds / base.seconds)
        if result.has(tool="vkiln") and "peak_bytes" in result.metadata:
            cells["peak MB"] = figure(result.metadata["peak_bytes"] / 1e6)
        return cells

    yield Table(
        "Shader builds",
        [row(result) for result in ours],
        "Whole commands by the host's clock, validation included; builds start from an empty cache.\n"
        "glsl, opencl: the direct convolution with chains of up to 2 stages. default: all built-in kernels.\n"
        "open: opening the library and fetching one variant. Peak memory is that of the largest process.",
    )


def _variants(result: Result) -> int:
    return int(result.metadata.get("variants") or result.axes["variants"])
