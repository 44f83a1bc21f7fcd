"""Slang, compiled by its own compiler in this process."""

from pathlib import Path

from vkiln.build_tools.languages.interface import Compiled, Language
from vkiln.build_tools.languages.slang import bindings, flags, library, messages
from vkiln.build_tools.languages.slang.files import Files
from vkiln.build_tools.languages.slang.job import Job
from vkiln.build_tools.recipe import SPIRV_OF_TARGET, Defines, Recipe
from vkiln.build_tools.sources import Sources
from vkiln.runtime.spirv.binary import HEADER_WORDS, SOURCE_LANGUAGES, Binary, Op

READ_WITHOUT_FORMAT = 55  # a capability
IMAGE_READS = (98, 320)  # OpImageRead and OpImageSparseRead


class Slang(Language):
    name, title = "slang", "Slang"
    suffixes: tuple[str, ...] = (".slang",)
    packs_as_dxc = False  # unless a flag chooses a layout
    macros: tuple[str, ...] = ()

    def compiler(self) -> tuple[str, list[Path]]:
        path = library.find()
        own = sorted([*Path(__file__).parent.glob("*.py"), *bindings.FILES])
        return "slang", [path, *own]

    def translate(self, recipe: Recipe, defines: Defines, sources: Sources) -> Compiled:
        job = Job(recipe, Files(sources), self._arguments(recipe, defines))
        output = job.run("-entry", recipe.entry or job.only_kernel(), "-stage", "compute")
        output = job.separate_bindings(output)
        if self.packs_as_dxc and not flags.sets_buffer_layout(recipe.flags):
            output = job.pack_as_dxc(output)
        messages.check_pragmas(output.log, job.files, flags.matrix_layout(recipe.flags))
        spirv = bindings.with_parameters(_corrected(output.spirv, self.name), output.reflection)
        return Compiled(spirv, messages.describe(output.log, job.files), sources.inputs(job.files.looked_at))

    def check_flag(self, flag: str) -> None:
        flags.words(flag)

    def _arguments(self, recipe: Recipe, defines: Defines) -> list[str]:
        return [
            *("-target", "spirv", "-profile", "spirv_" + SPIRV_OF_TARGET[recipe.target].replace(".", "_")),
            "-O0",  # `optimize` runs the toolchain's spirv-opt, which keeps every binding and constant
            "-fvk-use-entrypoint-name",
            f"-matrix-layout-{flags.matrix_layout(recipe.flags)}-major",
            *(f"-D{name}=1" for name in self.macros if name not in defines),
            *(f"-D{name}={value}" for name, value in defines.items()),
            *(word for flag in recipe.flags for word in flags.words(flag)),
            *messages.ARGUMENTS,
            *("-lang", self.name),
        ]


LANGUAGE = Slang()


def _corrected(spirv: bytes, language: str) -> bytes:
    """Slang calls every source Slang, and gives a workgroup size to helpers that have [numthreads] too.

    It also asks for reads of images without a format where it only writes them. Many devices lack those.
    """
    binary = Binary(spirv)
    reads_images = any(opcode in IMAGE_READS for opcode, _ in binary.code())
    entries = {operands[1] for operands in binary.declarations(Op.ENTRY_POINT)}
    kept = binary.words[:HEADER_WORDS]
    for opcode, operands in binary.code(HEADER_WORDS):
        if opcode == Op.CAPABILITY and operands[0] == READ_WITHOUT_FORMAT and not reads_images:
            continue
        if opcode == Op.SOURCE:
            operands = [SOURCE_LANGUAGES[language], *operands[1:]]
        if opcode not in (Op.EXECUTION_MODE, Op.EXECUTION_MODE_ID) or operands[0] in entries:
            kept.extend([(1 + len(operands)) << 16 | opcode, *operands])
    return kept.tobytes()
