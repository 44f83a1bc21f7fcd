"""A folder of kernels, built by vkiln or by one of the usual glslc set-ups."""

import os
import re
import shutil
import sysconfig
from collections import defaultdict
from functools import cache
from pathlib import Path

from vkiln.bench.suites.build.jobs import Finished, Lane, empty, run, vkiln_build
from vkiln.build_tools.manifest.reader import load_kernels
from vkiln.build_tools.recipe import Defines, Recipe
from vkiln.runtime import paths
from vkiln.runtime.errors import Error, UnsupportedError
from vkiln.runtime.library import Library
from vkiln.runtime.system import cores, shell_line

VARIANTS_A_STRIDE = 30
# Every stride is a constant in the code, so no two variants are alike and nothing can be shared.
MANIFEST = """
[conv]
source = "vkiln:conv/{source}"
include = ["."]

[conv.axes]
STRIDE = {{ range = [1, {strides}] }}
DTYPE = ["f32", "f16", "bf16", "s8", "u8"]
NHWC = ["false", "true"]
STAGES = [0, 1, 2]
"""
HEADER = "vkiln/prelude.glsl"


class Project:
    """The sources are in `folder`/sources, and whatever is built goes beside them."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.sources = folder, folder / "sources"

    @classmethod
    def convolution(cls, folder: Path, variants: int, source: str = "direct.comp") -> "Project":
        """A matrix of the real convolution, with a copy of HEADER that can be edited."""
        project = cls(empty(folder))
        shutil.copy(paths.KERNEL_SOURCES / "common" / HEADER, empty((project.sources / HEADER).parent))
        manifest = MANIFEST.format(source=source, strides=variants // VARIANTS_A_STRIDE)
        (project.sources / "kernel.toml").write_text(manifest, "utf-8")
        return project

    @classmethod
    def copy(cls, folder: Path, tree: Path) -> "Project":
        project = cls(empty(folder))
        shutil.copytree(tree, project.sources)
        return project

    def requests(self) -> list[tuple[Recipe, Defines]]:
        """Every variant, in the order of a library."""
        kernels = sorted(load_kernels([self.sources]), key=lambda kernel: kernel.name)
        return [kernel.plan(point)[:2] for kernel in kernels for point in kernel.included()]

    def with_vkiln(self) -> Finished:
        return vkiln_build(self.folder, self.sources)

    def with_ninja(self) -> Finished:
        """One glslc and one spirv-val for each variant, with glslc's depfiles."""
        if not (self.folder / "build.ninja").exists():
            self._write_ninja_file("command = $line")
        return run(self.folder, [(".", [_ninja(), f"-j{cores()}"])])

    def pretend_ninja_built(self) -> None:
        """Give ninja the outputs and logs of a finished build, without the many minutes that one takes."""
        recipe, defines = (requests := self.requests())[0]
        run(self.folder, [(".", _glslc_for(recipe, defines, "0.spv"))])
        headers = (self.folder / "0.spv.d").read_text("utf-8").partition(": ")[2]
        for number in range(len(requests)):
            (self.folder / f"{number}.spv").touch()
            (self.folder / f"{number}.spv.d").write_text(f"{number}.spv: {headers}", "utf-8")
        self._write_ninja_file(f"command = {shell_line([_ninja(), '--version'])}")
        self.with_ninja()
        # ninja does not run a generator rule again just because its command has changed.
        self._write_ninja_file("command = $line\n  generator = 1")

    def with_batches(self, batches: int) -> Finished:
        """Side by side for each batch: for each set of flags, one glslc over stubs and one spirv-val."""
        stubs: dict[tuple[int, tuple[str, ...], str], dict[str, bytes]] = defaultdict(dict)
        for number, (recipe, defines) in enumerate(self.requests()):
            lines = "".join(f"#define {name} {value}\n" for name, value in defines.items())
            text = recipe.source.read_bytes()
            at = version.end() if (version := re.search(rb"(?m)^[ \t]*#[ \t]*version.*\n", text)) else 0
            stub = text[:at] + lines.encode() + text[at:]
            stubs[number % batches, tuple(_glslc(recipe)), recipe.target][f"{number}.comp"] = stub
        lanes: list[Lane] = [[] for _ in range(batches)]
        for group, ((batch, glslc, target), files) in enumerate(stubs.items()):
            folder = empty(self.folder / f"batch{group}")
            for name, stub in files.items():
                (folder / name).write_bytes(stub)
            lanes[batch] += [(folder.name, [*glslc, "-c", *files]), (folder.name, [*_validator(target), "."])]
        return run(self.folder, *lanes)

    def modules(self) -> list[bytes]:
        """What was built, by whichever tool, in the order of a library."""
        if (self.folder / "library").exists():
            library = Library(self.folder / "library")
            return [shader.spirv for name in library.kernels for shader in library.shaders(name)]
        files = [path for path in self.folder.rglob("*.spv") if not path.is_relative_to(self.sources)]
        return [path.read_bytes() for path in sorted(files, key=lambda path: int(path.name.split(".")[0]))]

    def _write_ninja_file(self, rule: str) -> None:
        lines = ["rule glslc", f"  {rule}", "  depfile = $out.d", "  deps = gcc"]
        for number, (recipe, defines) in enumerate(self.requests()):
            output = f"{number}.spv"
            line = shell_line(_glslc_for(recipe, defines, output), [*_validator(recipe.target), output])
            lines += [f"build {output}: glslc", f"  line = {line.replace('$', '$$')}"]
        (self.folder / "build.ninja").write_text("\n".join([*lines, ""]), "utf-8")


def _glslc(recipe: Recipe) -> list[str]:
    if recipe.language != "glsl" or recipe.is_template:
        raise UnsupportedError(f"glslc cannot compile {recipe.source.name}")
    flags = [*(["-O"] if recipe.optimize else []), *recipe.flags, *(f"-I{each}" for each in recipe.folders)]
    return [_program("glslc"), "-fshader-stage=compute", f"--target-env={recipe.target}", *flags]


def _glslc_for(recipe: Recipe, defines: Defines, output: str) -> list[str]:
    macros = [f"-D{name}={value}" for name, value in defines.items()]
    return [*_glslc(recipe), *macros, str(recipe.source), "-MD", "-o", output]


def _validator(target: str) -> list[str]:
    layouts = ["--scalar-block-layout", "--workgroup-scalar-block-layout"]  # as vkiln validates
    return [_program("spirv-val"), "--target-env", target, *layouts]


def _ninja() -> str:
    search_path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    if not (ninja := shutil.which("ninja", path=search_path)):
        raise UnsupportedError("ninja is not installed")
    return ninja


@cache
def _program(name: str) -> str:
    for folder in "bin", "Library/bin":  # where conda packages put programs; the second is Windows'
        if found := shutil.which(name, path=paths.toolchain() / folder):
            return found
    raise Error(f"The toolchain has no {name}. Run `vkiln setup`.")
