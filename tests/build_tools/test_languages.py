"""A new language is one module, with no edit to any other file."""

import os
import shutil
import subprocess
import sys

import vkiln
from vkiln.build_tools.compiler import compile_glsl
from vkiln.build_tools.toolchain import spirv_tools
from vkiln.runtime import paths, system

ROOT = paths.KERNEL_SOURCES.parent
HEXADECIMAL = """
from vkiln.build_tools.languages.interface import Compiled, Language

class Hexadecimal(Language):
    name, title, suffixes = "hex", "SPIR-V in hexadecimal", (".hex",)

    def compiler(self):
        return "bytes.fromhex", []

    def translate(self, recipe, defines, sources):
        return Compiled(bytes.fromhex(sources.read(sources.main).decode()), "", sources.inputs([]))

LANGUAGE = Hexadecimal()
"""


def test_a_module_dropped_in_is_a_language(project, tmp_path):
    clone = tmp_path / "clone"
    for part in "vkiln", "runtime", "build_tools":
        shutil.copytree(ROOT / part, clone / part)
    (clone / "build_tools" / "languages" / "hex.py").write_text(HEXADECIMAL)
    project.write("k.hex", compile_glsl(project.source("k.comp", "1234")).hex())
    project.write("kernel.toml", "[k]\nsource = 'k.hex'")
    command = [sys.executable, "-m", "vkiln", "build", project.folder, "-o", project.out, "--languages=hex"]
    subprocess.run(command, cwd=clone, env=os.environ | {"PYTHONPATH": str(clone)}, check=True)
    assert project.value() == 1234
    assert vkiln.Library(project.out).compilers["hex"].startswith("bytes.fromhex")


def test_the_optimiser_as_a_program_gives_the_bytes_of_its_library(monkeypatch):
    defines = {"DTYPE": "f16", "NHWC": "true", "STRIDE": 1, "STAGES": 2}
    spirv = compile_glsl(paths.KERNEL_SOURCES / "conv" / "direct.comp", defines)
    by_library = spirv_tools.optimize(spirv, "vulkan1.2", "-O")
    monkeypatch.setattr(system, "HAS_STATIC_COMPILERS", True)
    assert spirv_tools.optimize(spirv, "vulkan1.2", "-O") == by_library != spirv
