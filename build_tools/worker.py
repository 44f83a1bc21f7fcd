"""The process that compiles, so that a crash or a hang costs one variant and not the build."""

import os
import signal
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from multiprocessing.connection import Connection
from types import FrameType

from vkiln.build_tools.cache import Module
from vkiln.build_tools.compiler import compile_variant
from vkiln.build_tools.errors import CompileError
from vkiln.build_tools.recipe import Defines, Recipe
from vkiln.build_tools.sources import Inputs, Sources
from vkiln.runtime.errors import Error


@dataclass(frozen=True)
class Success:
    module: Module
    inputs: Inputs
    warnings: str


def timed_out(seconds: float) -> CompileError:
    return CompileError(
        f"error: the compiler hung: it timed out after {seconds:g} s. If it needs longer, raise `timeout`."
    )


def serve(descriptor: int, timeout: float) -> None:
    """Answer each (recipe, defines) with a Success or an Error, until the build hangs up."""
    sources_of = lru_cache(maxsize=4)(Sources)

    def give_up(_signal: int, _frame: FrameType | None) -> None:
        raise timed_out(timeout)

    def attempt(recipe: Recipe, defines: Defines) -> Success | Error:
        try:
            # No handler can interrupt shaderc, so there the alarm ends this process.
            signal.signal(signal.SIGALRM, signal.SIG_DFL if recipe.language == "glsl" else give_up)
            signal.setitimer(signal.ITIMER_REAL, timeout)
            compiled = compile_variant(recipe, defines, sources_of(recipe))
            return Success(Module.of(compiled.spirv), compiled.inputs, compiled.warnings)
        except Error as error:
            return error
        except OSError as error:
            return CompileError(f"error: {error}")
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)

    try:
        for number in signal.SIGINT, signal.SIGTERM:
            signal.signal(number, signal.default_int_handler)  # unwinding ends a running clspv
        with Connection(descriptor) as build, suppress(EOFError, OSError):
            while True:
                build.send(attempt(*build.recv()))
        os._exit(0)  # the build waits for this, and nothing needs tidying
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)
