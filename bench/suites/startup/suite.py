"""Time to a first result: compiling at run time against prebuilt, with a cold and a warm pipeline cache."""

import operator
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache, partial
from importlib import import_module
from itertools import product
from pathlib import Path
from time import perf_counter
from typing import Any

import vkiln
from vkiln.bench.core.benchmark import Benchmark, Sample, Session, T, Trial
from vkiln.bench.core.checks import case_trial, require_close
from vkiln.bench.core.results import Result, select
from vkiln.bench.core.tables import Table, figure, speed_up, spread
from vkiln.bench.ops.conv import problem_sets
from vkiln.bench.ops.conv.batch import Spec
from vkiln.bench.ops.conv.descriptors import parse
from vkiln.bench.ops.conv.specs import spec_case
from vkiln.bench.ops.conv.workload import TOLERANCES, ConvWorkload
from vkiln.build_tools.compiler import compile_variant
from vkiln.build_tools.languages import languages
from vkiln.build_tools.manifest.kernel import Kernel
from vkiln.build_tools.manifest.reader import load_kernels
from vkiln.build_tools.sources import Sources
from vkiln.runtime import paths
from vkiln.runtime.errors import Error, UnsupportedError
from vkiln.runtime.library import Library, Shader
from vkiln.runtime.workers import Worker

# Mesa's and NVIDIA's drivers keep disk caches, which would make every start after the first a warm one.
WITHOUT_DRIVER_CACHES = {"MESA_SHADER_CACHE_DISABLE": "true", "__GL_SHADER_DISK_CACHE": "0"}


class _Compiling(Library):
    """Gives what a program without a build step has: each shader compiled when it is asked for."""

    def get(self, name: str, /, **axes: object) -> Shader:
        return _compiled(super().get(name, **axes))


@cache
def _compiled(shader: Shader) -> Shader:
    kernel = _kernels()[shader.name]
    point = tuple(axis.values.index(shader.variant[axis.name]) for axis in kernel.axes)
    job = partial(compile_variant, kernel.recipe, kernel.plan(point).defines, Sources(kernel.recipe))
    compiled = job() if kernel.recipe.language == "glsl" else _in_new_process(job)  # clspv needs its own
    return replace(shader, spirv=compiled.spirv)


@cache
def _kernels() -> dict[str, Kernel]:
    return {kernel.name: kernel for kernel in load_kernels([paths.KERNEL_SOURCES])}


def benchmarks(session: Session) -> Iterator[Benchmark]:
    for language in "glsl", "opencl":
        spec = Spec(parse(problem_sets.SMALL[0]), post_ops="relu", impl=language)
        for shader, state in product(["compiled", "prebuilt"], ["cold", "warm"]):
            axes = {"impl": language, "shader": shader, "pipeline_cache": state}
            prepare = partial(_trial, session, spec, compiles=shader == "compiled", warm=state == "warm")
            yield Benchmark("startup", axes, prepare, clock="host", cache="cold", slow=True)


def _trial(session: Session, spec: Spec, compiles: bool, warm: bool) -> Trial:
    if compiles:
        try:
            languages()[str(spec.impl)].identity()
        except Error as error:
            raise UnsupportedError(str(error)) from error
    pipelines = session.scratch / f"pipelines-{spec.impl}" if warm else None
    trial = case_trial(session, spec_case(spec), session.library)

    def time(_: int) -> Sample:
        seconds = _in_new_process(partial(_start, spec, session.library.path, compiles, pipelines))
        return Sample(seconds, seconds)

    if pipelines and not pipelines.exists():
        time(1)
    return replace(trial, time=time)


def _in_new_process(job: Callable[[], T]) -> T:
    worker: Worker[Callable[[], T], T] = Worker(_caller)
    with worker:
        return worker.ask(job)


def _caller() -> AbstractContextManager[Any]:
    """A worker's service that calls whatever it is sent."""
    return nullcontext(operator.call)


def _start(spec: Spec, folder: Path, compiles: bool, pipelines: Path | None) -> float:
    """In a new process: the seconds from opening the library until the convolution has run once."""
    os.environ.update(WITHOUT_DRIVER_CACHES)
    case, workload = spec_case(spec), ConvWorkload.of(spec)
    import_module("vkiln.kernels.conv.host")  # keep imports and manifest parsing out of the time
    _kernels()
    with vkiln.Device(pipeline_cache=pipelines or False) as dev:
        arrays = {name: dev.array(array) for name, array in {**case.poisoned(), **workload.inputs()}.items()}
        start = perf_counter()
        dev.run(case.work(dev, (_Compiling if compiles else Library)(folder), arrays))
        seconds = perf_counter() - start
        require_close(arrays["y"], workload.expected(), TOLERANCES[spec.dtype])
    return seconds


def tables(results: Sequence[Result]) -> Iterator[Table]:
    slowest = select(results, "startup", shader="compiled", pipeline_cache="cold")
    rows = [
        {
            **each.axes,
            "ms": figure(each.seconds * 1e3),
            "±": spread(each),
            "speed-up": speed_up(each, select(slowest, "startup", impl=each.axes["impl"])),
        }
        for each in select(results, "startup")
    ]
    note = "Host clock, in a new process whose device is open. The driver's own disk cache is off."
    yield Table("Start-up: from no shader to a first convolution", rows, note)
