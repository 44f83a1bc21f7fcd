"""Compiles variants or cases in workers, and gathers the driver's statistics. Nothing is submitted."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from vkiln.bench.core.case import CaseError
from vkiln.bench.core.data import Data
from vkiln.bench.stats.figures import common_figures
from vkiln.bench.stats.results import PipelineStats, Stats, StatsError, Subject
from vkiln.bench.verify.sweep import Selection
from vkiln.build_tools.options import matching
from vkiln.runtime import precompile
from vkiln.runtime.device import Device
from vkiln.runtime.driver.api import vk
from vkiln.runtime.driver.commands import Command, Dispatch, flatten
from vkiln.runtime.driver.context import Context
from vkiln.runtime.driver.pipeline import Compiler, Pipeline, PipelineSource
from vkiln.runtime.errors import UnsupportedError
from vkiln.runtime.library import Library
from vkiln.runtime.precompile import Fault, NamedVariant
from vkiln.runtime.workers import Pool, Service

# A pipeline that comes from a driver's cache may have no statistics, or those of other compiler options.
NO_DRIVER_CACHES = {"MESA_SHADER_CACHE_DISABLE": "true", "__GL_SHADER_DISK_CACHE": "0"}


class _CapturingCompiler(Compiler):
    """Compiles every pipeline with statistics and with no cache, so that none has to be compiled twice."""

    def __init__(self, context: Context) -> None:
        super().__init__(context, None)
        self._alive = WeakValueDictionary[int, Pipeline]()  # by the id of the source, which each keeps alive
        self.newest: Pipeline | None = None

    def compile(self, source: PipelineSource, flags: int = 0) -> Pipeline:
        flags |= vk.VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR
        pipeline = self._alive.get(id(source)) or super().compile(source, flags)
        self.newest = self._alive[id(pipeline.source)] = pipeline
        return pipeline

    def subject(self, pipelines: Iterable[Pipeline]) -> Subject:
        """Describe the distinct pipelines. Those of one variant are numbered in order of first use."""
        found, uses = {}, Counter[str]()
        for pipeline in dict.fromkeys(pipelines):
            label = pipeline.source.label
            uses[label] += 1
            found[label if uses[label] == 1 else f"{label} #{uses[label]}"] = self._describe(pipeline.source)
        return Subject(pipelines=found)

    def _describe(self, source: PipelineSource) -> PipelineStats:
        # Hashes change with every edit, and would bury the figures in a diff.
        raw = {name: value for name, value in self.statistics(source).items() if "hash" not in name.lower()}
        if not (figures := common_figures(raw)):
            raise StatsError(
                f"The driver gave no statistic that vkiln knows. It gave: {', '.join(raw) or 'none'}."
            )
        constants = (f"{i}={int.from_bytes(bits, 'little')}" for i, bits in sorted(source.constants.items()))
        return PipelineStats(figures, raw, " ".join(constants))


@contextmanager
def _opened(robust: bool) -> Iterator[tuple[Device, _CapturingCompiler]]:
    os.environ.update(NO_DRIVER_CACHES)
    with Device(robust=robust, pipeline_cache=False) as dev:
        dev.engine.compiler = compiler = _CapturingCompiler(dev.engine.context)
        yield dev, compiler


@contextmanager
def _compiling_variants(
    library: Library, robust: bool
) -> Iterator[Callable[[NamedVariant], Subject | Fault]]:
    def compile_now(request: NamedVariant) -> Subject:
        shader, compiler.newest = library.get(request[0], **request[1]), None
        dev.kernel(shader, precompile.typical_launch(shader))
        precompile.require_sized_arrays(shader)
        if compiler.newest is None:
            raise UnsupportedError("It has no pipeline until it is bound. Give --cases a case for it.")
        return compiler.subject([compiler.newest])

    with _opened(robust) as (dev, compiler):
        yield partial(precompile.attempt, compile_now)


@contextmanager
def _binding_cases(selection: Selection, robust: bool) -> Iterator[Callable[[int], Subject | Fault]]:
    def compile_now(index: int) -> Subject:
        case = entries[index].case
        set_up.clear()
        contents = case.poisoned() | case.contents(Data("random"))
        arrays = case.uploaded(dev, {name: contents.pop(name) for name in case.images})
        # Host memory needs no upload, so a `bind` that reads its inputs finds their real values.
        arrays |= {name: dev.array(array, memory="host") for name, array in contents.items()}
        work = case.work(dev, library, arrays)
        commands = flatten([*set_up, *work.commands])
        if not (pipelines := [each.pipeline for each in commands if isinstance(each, Dispatch)]):
            raise CaseError("It binds no kernel.")
        return compiler.subject(pipelines)

    entries = selection.entries(library := selection.opened())
    set_up: list[Command] = []  # what `bind` itself runs, such as uploads or a kernel that packs weights
    with _opened(robust) as (dev, compiler):
        dev.engine.queue.divert(set_up.extend)
        yield partial(precompile.attempt, compile_now)


Plan = tuple[Service[Any, Subject | Fault], Mapping[str, Any]]  # what workers do, and their requests by name


def plan_variants(library: Library, only: Sequence[str] | None, robust: bool) -> Plan:
    variants = precompile.variants_of(library, matching(library.kernels, only))
    return partial(_compiling_variants, library, robust), variants


def plan_cases(selection: Selection, only: Sequence[str] | None, robust: bool) -> Plan:
    indices: dict[str, int] = {}
    entries = selection.entries(selection.opened())
    for pattern in only or ["*"]:
        if not (found := [i for i, entry in enumerate(entries) if fnmatchcase(entry.case.name, pattern)]):
            raise CaseError(f"No case matches {pattern!r}. `vkiln bench verify --all --list` names them.")
        for index in found:
            name = f"{Path(entries[index].source).stem}/{entries[index].case.name}"
            if indices.setdefault(name, index) != index:
                raise CaseError(f"Two cases are named {name}. Rename one of them, or its file.")
    return partial(_binding_cases, selection, robust), indices


def describe_device(robust: bool) -> Stats:
    """Return statistics with no subjects yet. Raises StatsError if the driver has none to give."""
    with Device(robust=robust, pipeline_cache=False) as dev:
        info = dev.info
    if "pipelineExecutableInfo" not in info.features:
        raise StatsError(
            f"{info.name} reports no statistics: it lacks VK_KHR_pipeline_executable_properties. Choose "
            "another device with VKILN_DEVICE, or see docs/stats.md for AMD's compiler without a GPU."
        )
    return Stats(info.name, info.driver, robust, {})


def collect(plan: Plan, jobs: int, timeout: float) -> dict[str, Subject]:
    with Pool(plan[0], jobs, timeout) as pool:
        found = sorted(precompile.outcomes(pool, plan[1]).items())
    return {
        name: Subject(each.status, each.reason) if isinstance(each, Fault) else each for name, each in found
    }
