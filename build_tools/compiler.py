"""Compiles one variant to a validated module."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from vkiln.build_tools import float_controls
from vkiln.build_tools.errors import CompileError
from vkiln.build_tools.languages import language_of, languages
from vkiln.build_tools.languages.interface import Compiled, Preprocessed
from vkiln.build_tools.recipe import DEFAULT_TARGET, Defines, Recipe
from vkiln.build_tools.sources import Sources
from vkiln.build_tools.toolchain import spirv_tools
from vkiln.runtime.errors import ArgumentError, Error, suggest
from vkiln.runtime.reflection import reflect


def compile_variant(recipe: Recipe, defines: Defines, sources: Sources) -> Compiled:
    """Compile, optimise if asked, validate and reflect. A failure of any step is a CompileError."""
    defines = _prepare(recipe, defines, sources)
    translated, warnings, inputs = languages()[recipe.language].translate(recipe, defines, sources)
    return Compiled(_finish(translated, recipe), warnings, inputs)


def preprocess_variant(recipe: Recipe, defines: Defines, sources: Sources) -> Preprocessed | None:
    return languages()[recipe.language].preprocess(recipe, _prepare(recipe, defines, sources), sources)


def _prepare(recipe: Recipe, defines: Defines, sources: Sources) -> Defines:
    """Check the source, and return all the defines that the compiler gets."""
    if (text := sources.read(sources.main)) is None:
        raise ArgumentError(f"Cannot read {recipe.source}.")
    if b"\0" in text and languages()[recipe.language].is_text:
        raise CompileError(f"{recipe.source}: error: this is not UTF-8 text. Save it as UTF-8.")
    return defines | {"VKILN_DEBUG": "1"} if recipe.debug else defines


@lru_cache(maxsize=128)  # variants often come out alike, and checking costs as much as compiling
def _finish(spirv: bytes, recipe: Recipe) -> bytes:
    if recipe.preserve_nan:
        with suppress(ValueError, IndexError):  # a malformed module is left for the validator to describe
            spirv = float_controls.preserve_nan(spirv)
    spirv_tools.validate(spirv, recipe.target)
    if passes := languages()[recipe.language].optimizer_flag(recipe):
        spirv = spirv_tools.optimize(spirv, recipe.target, passes)
        spirv_tools.validate(spirv, recipe.target)
    _check_interface(spirv, recipe)
    return spirv


def _check_interface(spirv: bytes, recipe: Recipe) -> None:
    try:
        entries = [entry.name for entry in reflect(spirv).entry_points]
    except Error as error:
        raise CompileError(f"{recipe.source}: error: its module cannot be reflected: {error}") from None
    if recipe.entry is not None and recipe.entry not in entries:
        problem = f"there is no kernel {recipe.entry!r}.{suggest(recipe.entry, entries)}"
        raise CompileError(f"{recipe.source}: error: {problem}")
    if recipe.entry is None and len(entries) != 1:
        problem = f'it holds the kernels {", ".join(entries)}. Pick one with entry = "NAME" in the manifest.'
        raise CompileError(f"{recipe.source}: error: {problem}")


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
    path = Path(source).absolute()
    recipe = Recipe(path, language_of(path).name, folders, target=target, optimize=optimize)
    macros = {name: str(value) for name, value in (defines or {}).items()}
    return compile_variant(recipe, macros, Sources(recipe)).spirv
