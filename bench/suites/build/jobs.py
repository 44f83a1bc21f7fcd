"""The same matrix of the real convolution, built by vkiln and by the usual glslc set-ups."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from vkiln.bench.core.case import WrongResultError
from vkiln.bench.suites.build import launcher
from vkiln.build_tools.manifest.reader import load_kernels
from vkiln.build_tools.recipe import Defines
from vkiln.runtime import paths
from vkiln.runtime.errors import Error, UnsupportedError
from vkiln.runtime.library import Library
from vkiln.runtime.system import cores, shell_line

VARIANTS_A_STRIDE = 30
# Every stride is a constant in the code, so no two variants are alike and nothing can be shared.
MANIFEST = """
[conv]
source = "vkiln:conv/{source}"

[conv.axes]
STRIDE = {{ range = [1, {strides}] }}
DTYPE = ["f32", "f16", "bf16", "s8", "u8"]
NHWC = ["false", "true"]
STAGES = [0, 1, 2]
"""


@dataclass(frozen=True)
class Finished:
    seconds: float
    peak_bytes: int | None
    summary: str


def run(folder: Path, jobs: dict[str, list[list[str]]]) -> Finished:
    """Time the commands for some subfolders of `folder`, with a compile cache of that folder's own."""
    done = subprocess.run(
        [sys.executable, "-m", launcher.__name__],
        input=json.dumps(jobs),
        cwd=folder,
        env=os.environ | {"VKILN_CACHE": str(folder / "cache")},
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode:
        first_command = next(iter(jobs.values()))[0]
        raise WrongResultError(f"{shlex.join(first_command)[:300]} failed:\n{done.stderr or done.stdout}")
    *_, summary, usage = ["", *done.stdout.splitlines()]
    seconds, peak_bytes = json.loads(usage)
    return Finished(seconds, peak_bytes, summary)


def vkiln_build(folder: Path, sources: Path | None = None) -> Finished:
    command = [sys.executable, "-m", "vkiln", "build", str(sources or folder), "-o", "library"]
    return run(folder, {".": [command]})


def empty(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


class Project:
    """A folder with only a manifest in it."""

    def __init__(self, folder: Path, variants: int, source: str = "direct.comp") -> None:
        self.folder = empty(folder)
        strides = variants // VARIANTS_A_STRIDE
        (folder / "kernel.toml").write_text(MANIFEST.format(source=source, strides=strides), "utf-8")
        [self._kernel] = load_kernels([folder])

    def with_vkiln(self) -> Finished:
        return vkiln_build(self.folder)

    def with_ninja(self) -> Finished:
        """One glslc and one spirv-val for each variant."""
        search_path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
        if not (ninja := shutil.which("ninja", path=search_path)):
            raise UnsupportedError("ninja is not installed")
        glslc, validator = [*self._glslc(), str(self._kernel.recipe.source)], _validator()
        lines = ["rule glslc", "  command = $line"]
        for number, defines in enumerate(self._defines()):
            flags, output = [f"-D{name}={value}" for name, value in defines.items()], f"{number}.spv"
            line = shell_line([*glslc, *flags, "-o", output], [*validator, output])
            lines += [f"build {output}: glslc", f"  line = {line.replace('$', '$$')}"]
        (self.folder / "build.ninja").write_text("\n".join([*lines, ""]), "utf-8")
        return run(self.folder, {".": [[ninja, f"-j{cores()}"]]})

    def with_batches(self, batches: int) -> Finished:
        """Side by side for each batch: one glslc over a stub for each variant, then one spirv-val."""
        version, body = self._kernel.recipe.source.read_text("utf-8").split("\n", 1)
        for number, defines in enumerate(self._defines()):
            stub = self.folder / f"batch{number % batches}" / f"{number}.comp"
            stub.parent.mkdir(exist_ok=True)
            lines = [version, *(f"#define {name} {value}" for name, value in defines.items()), body]
            stub.write_text("\n".join(lines), "utf-8")
        jobs = {}
        for batch in self.folder.glob("batch*"):
            stubs = sorted(path.name for path in batch.iterdir())
            jobs[batch.name] = [[*self._glslc(), "-c", *stubs], [*_validator(), "."]]
        return run(self.folder, jobs)

    def modules(self) -> list[bytes]:
        """What was built, by whichever tool, in the order of the matrix."""
        if (self.folder / "library").exists():
            return [shader.spirv for shader in Library(self.folder / "library").shaders("conv")]
        files = sorted(self.folder.rglob("*.spv"), key=lambda path: int(path.name.partition(".")[0]))
        return [path.read_bytes() for path in files]

    def _defines(self) -> list[Defines]:
        return [self._kernel.plan(point).defines for point in self._kernel.points()]

    def _glslc(self) -> list[str]:
        include = [f"-I{folder}" for folder in self._kernel.recipe.folders]
        return [_program("glslc"), "--target-env=vulkan1.2", *include]


def _validator() -> list[str]:
    return [_program("spirv-val"), "--target-env", "vulkan1.2"]


def _program(name: str) -> str:
    for folder in "bin", "Library/bin":  # where conda packages put programs; the second is Windows'
        if found := shutil.which(name, path=paths.toolchain() / folder):
            return found
    raise Error(f"The toolchain has no {name}. Run `vkiln setup`.")
