"""Compiling in worker processes, so that a crash or a hang costs one variant and not the build."""

import hashlib
import tempfile
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, TypeVar

from vkiln.build_tools.compiler import compile_variant, preprocess_variant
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
    is_shared: bool = False  # the module is that of another compile, of the same text


@dataclass(frozen=True)
class Text:
    """What a variant's preprocessed text was, and the files that it came from."""

    sha256: str
    inputs: Inputs


Step = Callable[[Recipe, Defines, Sources], Any]


@dataclass(frozen=True)
class Compilers:
    """Each method yields every job with its outcome, in the order in which they finish."""

    pool: Pool[tuple[Step, Request], Any]
    timeout: float

    def compile(
        self, jobs: Iterable[Job], request: Callable[[Job], Request]
    ) -> Iterator[tuple[Job, Success | CompileError]]:
        for job, outcome in self.pool.run(jobs, lambda job: (_compile, request(job))):
            yield job, _explain(outcome, self.timeout) if isinstance(outcome, WorkerLostError) else outcome

    def preprocess(
        self, jobs: Iterable[Job], request: Callable[[Job], Request]
    ) -> Iterator[tuple[Job, Text | None]]:
        """A failure gives None, and is left for the compile to describe."""
        for job, outcome in self.pool.run(jobs, lambda job: (_preprocess, request(job))):
            yield job, outcome if isinstance(outcome, Text) else None


@contextmanager
def compilers(processes: int, timeout: float) -> Iterator[Compilers]:
    with (
        tempfile.TemporaryDirectory(prefix="vkiln-", ignore_cleanup_errors=True) as scratch,
        Pool(partial(_serving, scratch), processes, timeout) as pool,
    ):
        yield Compilers(pool, timeout)


def compile_all(
    jobs: Iterable[Job], request: Callable[[Job], Request], processes: int, timeout: float
) -> Generator[tuple[Job, Success | CompileError], None, None]:
    with compilers(processes, timeout) as workers:
        yield from workers.compile(jobs, request)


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
def _serving(scratch: str) -> Iterator[Callable[[tuple[Step, Request]], Any]]:
    tempfile.tempdir = scratch  # the build removes it, with whatever a killed worker left there
    sources_of = lru_cache(maxsize=4)(Sources)

    def attempt(message: tuple[Step, Request]) -> Any:
        step, (recipe, defines) = message
        try:
            return step(recipe, defines, sources_of(recipe))
        except CompileError as error:
            return error
        except OSError as error:
            return CompileError(f"error: {error}")

    yield attempt


def _compile(recipe: Recipe, defines: Defines, sources: Sources) -> Success:
    spirv, warnings, inputs = compile_variant(recipe, defines, sources)
    return Success(Module.of(spirv), inputs, warnings)


def _preprocess(recipe: Recipe, defines: Defines, sources: Sources) -> Text | None:
    found = preprocess_variant(recipe, defines, sources)
    return Text(hashlib.sha256(found.text).hexdigest(), found.inputs) if found else None
