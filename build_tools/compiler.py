"""One variant, from source to a module that is known to be good."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from vkiln.build_tools import clspv, float_controls, shaderc, spirv_tools
from vkiln.build_tools.errors import CompileError
from vkiln.build_tools.recipe import DEFAULT_TARGET, Defines, Recipe
from vkiln.build_tools.sources import Inputs, Sources

TRANSLATORS = {"glsl": shaderc.translate, "opencl": clspv.translate}


@dataclass(frozen=True)
class Compiled:
    spirv: bytes
    warnings: str
    inputs: Inputs


def compile_variant(recipe: Recipe, defines: Defines, sources: Sources) -> Compiled:
    """Compile, optimise if asked, validate and reflect. A failure of any step is a CompileError."""
    if b"\0" in (sources.read(sources.main) or b""):
        raise CompileError(f"{recipe.source}: error: this is not UTF-8 text. Save it as UTF-8.")
    if recipe.debug:
        defines = defines | {"VKILN_DEBUG": "1"}
    translated, warnings, inputs = TRANSLATORS[recipe.language](recipe, defines, sources)
    spirv_tools.validate(translated, recipe.target)
    spirv = float_controls.preserve_nan(translated) if recipe.preserve_nan else translated
    if recipe.optimize:
        spirv = spirv_tools.optimize(spirv, recipe.target)
    if spirv != translated:
        spirv_tools.validate(spirv, recipe.target)
    return Compiled(spirv, warnings, inputs)


def compile_glsl(
    source: str | os.PathLike[str],
    defines: Mapping[str, object] | None = None,
    *,
    include: Iterable[str | os.PathLike[str]] = (),
    target: str = DEFAULT_TARGET,
    optimize: bool = False,
) -> bytes:
    """Compile and validate one GLSL file now, in this process and without the cache."""
    folders = tuple(Path(folder).absolute() for folder in include)
    recipe = Recipe(Path(source).absolute(), folders, target=target, optimize=optimize)
    macros = {name: str(value) for name, value in (defines or {}).items()}
    return compile_variant(recipe, macros, Sources(recipe)).spirv
