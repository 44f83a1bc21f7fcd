"""What a source language must provide."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import NamedTuple

from vkiln.build_tools.recipe import Defines, Recipe, fingerprint
from vkiln.build_tools.sources import Inputs, Sources
from vkiln.build_tools.toolchain import installed, spirv_tools

# Raise this when vkiln makes different bytes from the same inputs: it retires every cache entry.
REVISION = 3


class Compiled(NamedTuple):
    spirv: bytes
    warnings: str
    inputs: Inputs  # every file that the compiler read or looked for


class Preprocessed(NamedTuple):
    text: bytes
    inputs: Inputs


class Language(ABC):
    name: str  # as in `--languages` and in a library's index
    title: str  # as in messages
    suffixes: tuple[str, ...]  # of its source files, in lower case
    preserves_nan = False  # the default of the manifest's `preserve_nan`
    is_text = True
    is_slow = False  # slow compiles start first, so that quick ones fill the cores at the end
    preprocesses = False  # whether `preprocess` is worth asking

    @abstractmethod
    def compiler(self) -> tuple[str, list[Path]]:
        """The compiler's name, and every file that decides its output. Raise ToolchainError if absent."""

    @abstractmethod
    def translate(self, recipe: Recipe, defines: Defines, sources: Sources) -> Compiled:
        """Compile one variant, or raise CompileError. This runs in a worker, so it may crash or hang."""

    def preprocess(self, recipe: Recipe, defines: Defines, sources: Sources) -> Preprocessed | None:
        """A text that decides the module, given the recipe: variants with equal texts share one compile.

        Return None if in any doubt, or if there is a message to show. This runs in a worker too.
        """
        return None

    def check_flag(self, flag: str) -> None:  # noqa: B027 - a language may leave every flag to its compiler
        """Raise ArgumentError if a manifest may not give this flag."""

    def optimizer_flag(self, recipe: Recipe) -> str | None:
        """The flag for spirv-opt, if it is to run."""
        return "-O" if recipe.optimize else None

    def embeds_file_name(self, recipe: Recipe) -> bool:
        """Whether the source's name can reach the module, so that renaming it must compile again."""
        return True

    def identity(self) -> str:
        """Name the compiler by the content of its files, the validator and the optimiser included."""
        name, files = self.compiler()
        hashes = map(installed.file_hash, [*spirv_tools.files(), *files])
        return f"{name} ({fingerprint(*hashes)[:32]})"

    def recipe_key(self, recipe: Recipe, identity: str) -> str:
        """Hash a recipe without its paths. `Sources` tracks the files that the paths lead to."""
        name = recipe.source.name if self.embeds_file_name(recipe) else ""
        settings = (recipe.entry, recipe.target, recipe.flags, recipe.optimize, recipe.preserve_nan)
        return fingerprint(REVISION, identity, name, len(recipe.include), (*settings, recipe.debug))
