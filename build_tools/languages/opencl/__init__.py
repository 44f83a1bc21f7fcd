"""OpenCL C, compiled by clspv."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

from vkiln.build_tools.languages.interface import Compiled, Language
from vkiln.build_tools.languages.opencl import builtins, clang_log, clspv, flags, parameters
from vkiln.build_tools.languages.opencl.pipeline import Pipeline
from vkiln.build_tools.recipe import Defines, Recipe
from vkiln.build_tools.sources import Sources

CLOCK_TICK_NS = 10_000_000  # file times lag the clock by up to this


class OpenCL(Language):
    name, title, suffixes = "opencl", "OpenCL C", (".cl",)
    preserves_nan = True  # the language promises NaN, infinity and signed zero
    is_slow = True

    def compiler(self) -> tuple[str, list[Path]]:
        kind, path = clspv.find()
        own = sorted({builtins.LIBRARY, *parameters.FILES, *Path(__file__).parent.rglob("*.py")})
        return kind, [path, *own]

    def translate(self, recipe: Recipe, defines: Defines, sources: Sources) -> Compiled:
        while True:
            started = time.time_ns() - CLOCK_TICK_NS
            sources = Sources(recipe)  # clspv reads the files itself, so what was read earlier says nothing
            with TemporaryDirectory(prefix="vkiln-") as folder:
                spirv, log = Pipeline(recipe, defines, sources, Path(folder)).compile()
            inputs = clang_log.inputs(log, defines, sources)
            # If a file was saved meanwhile, there is no telling which version was compiled.
            changes = [_changed_at(sources.locate(name or sources.main)) for name, _ in inputs]
            if not any(started <= change <= time.time_ns() for change in changes):
                return Compiled(spirv, clang_log.messages(log, sources), inputs)

    def check_flag(self, flag: str) -> None:
        flags.check(flag)


LANGUAGE = OpenCL()


def _changed_at(path: Path) -> int:
    try:
        return path.stat().st_ctime_ns if path.is_file() else 0
    except OSError:
        return 0
