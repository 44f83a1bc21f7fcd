"""Compiling in worker processes, so that a crash or a hang costs one variant and not the build."""

import tempfile
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import TypeVar

from vkiln.build_tools.compiler import compile_variant
from vkiln.build_tools.errors import CompileError
from vkiln.build_tools.recipe import Defines, Recipe
from vkiln.build_tools.sources import Inputs, Sources
from vkiln.build_tools.store.cache import Module
from vkiln.runtime.workers import Pool, WorkerLostError

Job = TypeVar("Job")
Request = tuple[Recipe, Defines]


@dataclass(frozen=True)
class Success:
    module: Module
    inputs: Inputs
    warnings: str


def compile_all(
    jobs: Iterable[Job], request: Callable[[Job], Request], processes: int, timeout: float
) -> Generator[tuple[Job, Success | CompileError], None, None]:
    """Yield each job with its outcome, in the order in which they finish."""
    with (
        tempfile.TemporaryDirectory(prefix="vkiln-", ignore_cleanup_errors=True) as scratch,
        Pool(partial(_compiling, scratch), processes, timeout) as pool,
    ):
        for job, outcome in pool.run(jobs, request):
            yield job, _explain(outcome, timeout) if isinstance(outcome, WorkerLostError) else outcome


def compile_in_worker(recipe: Recipe, defines: Defines, timeout: float) -> tuple[bytes, str]:
    """Return one module and its warnings."""
    [(_, outcome)] = compile_all([(recipe, defines)], lambda request: request, 1, timeout)
    if isinstance(outcome, CompileError):
        raise outcome
    return zlib.decompress(outcome.module.compressed), outcome.warnings


def _explain(lost: WorkerLostError, timeout: float) -> CompileError:
    if lost.timed_out:
        advice = "If it needs longer, raise `timeout`."
        return CompileError(f"error: the compiler hung: it timed out after {timeout:g} s. {advice}")
    return CompileError(f"error: the compiler crashed ({lost}).")


@contextmanager
def _compiling(scratch: str) -> Iterator[Callable[[Request], Success | CompileError]]:
    tempfile.tempdir = scratch  # the build removes it, with whatever a killed worker left there
    sources_of = lru_cache(maxsize=4)(Sources)

    def attempt(request: Request) -> Success | CompileError:
        recipe, defines = request
        try:
            spirv, warnings, inputs = compile_variant(recipe, defines, sources_of(recipe))
        except CompileError as error:
            return error
        except OSError as error:
            return CompileError(f"error: {error}")
        return Success(Module.of(spirv), inputs, warnings)

    yield attempt
