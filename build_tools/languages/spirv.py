"""A ready SPIR-V module, from any compiler. It is validated, reflected and stored like the others."""

from pathlib import Path

from vkiln.build_tools.errors import CompileError
from vkiln.build_tools.languages.interface import Compiled, Language
from vkiln.build_tools.recipe import SPIRV_OF_TARGET, Defines, Recipe
from vkiln.build_tools.sources import Sources
from vkiln.build_tools.toolchain import spirv_tools
from vkiln.runtime.errors import ArgumentError, Error
from vkiln.runtime.reflection import reflect


class Spirv(Language):
    name, title, suffixes = "spirv", "SPIR-V", (".spv",)
    is_text = False

    def compiler(self) -> tuple[str, list[Path]]:
        return "none", []

    def translate(self, recipe: Recipe, defines: Defines, sources: Sources) -> Compiled:
        spirv = sources.read(sources.main) or b""
        try:
            _check(spirv, recipe.target, sorted(defines.keys() - {"VKILN_DEBUG"}))
        except Error as error:
            problem = str(error).removeprefix("error: ").replace("the compiler's output", "this")
            raise CompileError(f"{recipe.source}: error: {problem}") from None
        return Compiled(spirv, "", sources.inputs([]))

    def check_flag(self, flag: str) -> None:
        raise ArgumentError("A .spv file is compiled already, so it takes no flags.")

    def embeds_file_name(self, recipe: Recipe) -> bool:
        return False


LANGUAGE = Spirv()


def _check(spirv: bytes, target: str, macros: list[str]) -> None:
    if macros:
        raise CompileError(
            f"it is compiled already, so defining {', '.join(macros)} would change nothing. "
            "Remove the define, or give the axis named values that define nothing."
        )
    module = reflect(spirv, check_code=True)
    if not module.entry_points:
        raise CompileError("it holds no compute entry point.")
    version = "{}.{}".format(*module.version)
    if version > SPIRV_OF_TARGET[target]:
        fitting = [f' Set target = "{name}".' for name, most in SPIRV_OF_TARGET.items() if version <= most]
        raise CompileError(f"it is SPIR-V {version}, which {target} does not take.{''.join(fitting[:1])}")
    spirv_tools.validate(spirv, target)
