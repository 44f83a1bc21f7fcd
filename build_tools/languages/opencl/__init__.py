"""OpenCL C, compiled by clspv."""

from pathlib import Path

from vkiln.build_tools.languages.interface import Compiled, Language
from vkiln.build_tools.languages.opencl import builtins, clspv, parameters
from vkiln.build_tools.recipe import Defines, Recipe
from vkiln.build_tools.sources import Sources


class OpenCL(Language):
    name, title, suffixes = "opencl", "OpenCL C", (".cl",)
    preserves_nan = True  # the language promises NaN, infinity and signed zero
    is_slow = True

    def compiler(self) -> tuple[str, list[Path]]:
        kind, path = clspv.find()
        return kind, [path, *builtins.FILES, *parameters.FILES]

    def translate(self, recipe: Recipe, defines: Defines, sources: Sources) -> Compiled:
        return clspv.translate(recipe, defines)


LANGUAGE = OpenCL()
