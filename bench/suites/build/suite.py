"""Shader builds: cold, after an edit and with nothing to do, beside ninja and glslc. Takes minutes."""

import re
import uuid
from argparse import _ArgumentGroup
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import ceil
from pathlib import Path
from typing import Any

from vkiln.bench.core.benchmark import Benchmark, Metadata, Sample, Session, Trial
from vkiln.bench.core.case import WrongResultError
from vkiln.bench.core.results import Result, select
from vkiln.bench.core.tables import Row, Table, figure, times
from vkiln.bench.core.timing import on_host
from vkiln.bench.suites.build.jobs import Finished, empty, vkiln_build
from vkiln.bench.suites.build.project import HEADER, VARIANTS_A_STRIDE, Project
from vkiln.build_tools.errors import ToolchainError
from vkiln.build_tools.languages import languages
from vkiln.runtime import paths
from vkiln.runtime.errors import ArgumentError, UnsupportedError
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
    add = group.add_argument
    add("--tree", type=Path, metavar="DIR", help="build a copy of this folder of manifests and GLSL instead")
    add("--edit", metavar="FILE", help="the header in that folder that the edit jobs change")
    add("--edit-if", metavar="CONDITION", help="the #if of edit-branch, as in 'defined(TYPE_F16)'")


def benchmarks(session: Session) -> Iterator[Benchmark]:
    options, scratch = session.options, session.scratch / "build"
    few = VARIANTS_A_STRIDE * max(1, ceil(options.variants / VARIANTS_A_STRIDE))
    many = 10 * few

    def benchmark(
        job: str, tool: str, variants: int | str, make: Callable[[], Trial], **how: Any
    ) -> Benchmark:
        axes = {"job": job, "tool": tool, "variants": variants}
        return Benchmark("build", axes, partial(_with_compiler, make, job), clock="host", slow=True, **how)

    def subject(tool: str, variants: int | str) -> Subject:
        return Subject(scratch / f"{tool}-{variants}", tool, options.tree or int(variants))

    if options.tree:
        header, condition = options.edit, options.edit_if
        if not options.tree.is_dir() or (header and not (options.tree / header).is_file()):
            raise ArgumentError(f"Cannot find {options.tree / (header or '')}.")
        if header and (".." in Path(header).parts or Path(header).is_absolute()):
            raise ArgumentError(f"Give --edit as a path within {options.tree}, as only its copy is edited.")
    else:
        header, condition = HEADER, "STRIDE == 1"
    size, no_op_size = ("tree", "tree") if options.tree else (few, many)

    for tool in TOOLS:
        yield benchmark("glsl", tool, size, partial(_cold_glsl, subject(tool, size)), cache="cold")
    edits = {"edit-comment": ""} | ({"edit-branch": condition} if condition else {}) if header else {}
    for job, branch in edits.items():
        for tool in "vkiln", "ninja":
            yield benchmark(job, tool, size, partial(_edit, subject(tool, size), header, branch))
    if not options.tree:
        yield benchmark("glsl", "vkiln", many, partial(_cold_glsl, subject("vkiln", many)), cache="cold")
    for tool in "vkiln", "ninja":
        yield benchmark("no-op", tool, no_op_size, partial(_no_op, subject(tool, no_op_size)))
    if not options.tree:
        yield benchmark("open", "vkiln", many, partial(_open, subject("vkiln", many), many))
        yield benchmark("opencl", "vkiln", VARIANTS_A_STRIDE, partial(_cold_opencl, scratch), cache="cold")
        yield benchmark("default", "vkiln", "all", partial(_default_build, scratch), cache="cold")


@dataclass(frozen=True)
class Subject:
    """One tool's copy of a user's folder, or of that many variants of the convolution."""

    folder: Path
    tool: str
    sources: Path | int

    def fresh(self) -> Project:
        if isinstance(self.sources, int):
            return Project.convolution(self.folder, self.sources)
        return Project.copy(self.folder, self.sources)

    def build(self, project: Project) -> Finished:
        return TOOLS[self.tool](project)

    def built(self) -> Project:
        """What the cold build left, or a new build if that was filtered out."""
        if not self.folder.exists():
            self.build(self.fresh())
        return Project(self.folder)


def _with_compiler(make: Callable[[], Trial], job: str) -> Trial:
    try:
        languages()["opencl" if job in ("opencl", "default") else "glsl"].identity()
    except ToolchainError as error:
        raise UnsupportedError(str(error)) from error
    return make()


def _trial(build: Callable[[], Finished], expected: str, check: Callable[[], object] = lambda: None) -> Trial:
    """Time `build`. Its time counts only if its last line matches `expected`."""
    metadata: Metadata = {"cores": cores()}

    def time(_loops: int) -> Sample:
        finished = build()
        if not re.search(expected, finished.summary):
            raise WrongResultError(f"the build said {finished.summary!r}, where {expected!r} was expected")
        measured = {"peak_bytes": finished.peak_bytes, "cpu_seconds": finished.cpu_seconds}
        metadata.update({name: value for name, value in measured.items() if value})
        if counts := re.match(r"(\d+) variants: (\d+) compiled", finished.summary):
            metadata.update(variants=int(counts[1]), compiled=int(counts[2]))
        elif steps := re.match(r"\[(\d+)/", finished.summary):
            metadata["compiled"] = int(steps[1])
        return Sample(finished.seconds, finished.seconds)

    return Trial(check, time, metadata=metadata)


def _cold_glsl(subject: Subject) -> Trial:
    def modules(tool: str) -> list[bytes]:
        TOOLS[tool](project := Project.convolution(subject.folder.with_name("check"), VARIANTS_A_STRIDE))
        return project.modules()

    def check() -> None:
        if modules(subject.tool) != modules("batched-glslc" if subject.tool == "vkiln" else "vkiln"):
            raise WrongResultError("vkiln and glslc made different modules")

    def build() -> Finished:
        finished = subject.build(project := subject.fresh())
        made, variants = project.modules(), len(project.requests())
        if (count := len(set(made) if isinstance(subject.sources, int) else made)) != variants:
            raise WrongResultError(f"{variants} variants gave {count} modules")
        return finished

    return _trial(build, "", check)


def _edit(subject: Subject, header: str, condition: str) -> Trial:
    """Put two lines of comment at the top of a header, or a new constant for where `condition` holds."""
    project = subject.built()

    def build() -> Finished:
        path, name = project.sources / header, f"edit_{uuid.uuid4().hex}"
        if condition:
            constant = (
                f"#if ({condition}) && !defined({name}_H)\n#define {name}_H\nconst int {name} = 1;\n#endif"
            )
            path.write_bytes(path.read_bytes() + f"\n{constant}\n".encode())
        else:
            path.write_bytes(
                f"// {name}\n// moves every line.\n".encode() + path.read_bytes().removeprefix(BOM_UTF8)
            )
        return subject.build(project)

    compiled = (
        r" [1-9]\d* compiled" if condition else " 0 compiled" if isinstance(subject.sources, int) else ""
    )
    return _trial(build, compiled if subject.tool == "vkiln" else r"^(?!ninja: no work)")


def _no_op(subject: Subject) -> Trial:
    if subject.tool == "ninja" and isinstance(subject.sources, int) and not subject.folder.exists():
        subject.fresh().pretend_ninja_built()
    build = partial(subject.build, subject.built())
    build()  # a tool may take notes on the first run after a build
    return _trial(build, " 0 compiled" if subject.tool == "vkiln" else "no work to do")


def _open(subject: Subject, variants: int) -> Trial:
    path, wanted = subject.built().folder / "library", {"STRIDE": variants // VARIANTS_A_STRIDE, "STAGES": 2}

    def check() -> None:
        if not wanted.items() <= Library(path).get("conv", **wanted).variant.items():
            raise WrongResultError("the library returned another variant")

    return Trial(check, on_host(lambda: Library(path).get("conv", **wanted)))


def _cold_opencl(scratch: Path) -> Trial:
    return _trial(
        lambda: Project.convolution(scratch / "opencl", VARIANTS_A_STRIDE, "direct.cl").with_vkiln(),
        " 0 cached",
    )


def _default_build(scratch: Path) -> Trial:
    return _trial(lambda: vkiln_build(empty(scratch / "default"), paths.KERNEL_SOURCES), " 0 failed")


def tables(results: Sequence[Result]) -> Iterator[Table]:
    def row(result: Result) -> Row:
        job, tool, size = (result.axes[axis] for axis in ("job", "tool", "variants"))
        ours = next(iter(select(results, "build", job=job, tool="vkiln", variants=size)), result)
        variants = ours.metadata.get("variants", size)
        cells = {"job": job, "tool": tool, "variants": str(variants), "seconds": figure(result.seconds)}
        if "cpu_seconds" in result.metadata:
            cells["CPU seconds"] = figure(result.metadata["cpu_seconds"])
        if "compiled" in result.metadata:
            cells["compiled"] = str(result.metadata["compiled"])
        if result.cache == "cold" and isinstance(variants, int):
            cells["variants/s"] = figure(variants / result.seconds)
        if ours is not result:
            cells["time against vkiln"] = times(result.seconds / ours.seconds)
        if tool == "vkiln" and "peak_bytes" in result.metadata:
            cells["peak MB"] = figure(result.metadata["peak_bytes"] / 1e6)
        return cells

    yield Table(
        "Shader builds",
        [row(result) for result in select(results, "build")],
        "Whole commands by the host's clock, validation included. From an empty cache: glsl and\n"
        "opencl (the direct convolution with chains of up to 2 stages, or --tree), and default (all our\n"
        "kernels). edit-comment, edit-branch: after a comment in a shared header, or a change in one #if.\n"
        "open: opening the library and fetching one variant. Peak memory is that of the largest process.",
    )
