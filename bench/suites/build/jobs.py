"""The same matrix of the real convolution, built by vkiln and by the usual glslc set-ups."""

import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from vkiln.bench.core.case import WrongResultError
from vkiln.build_tools.manifest.reader import load_kernels
from vkiln.build_tools.recipe import Defines
from vkiln.runtime import paths
from vkiln.runtime.errors import UnsupportedError
from vkiln.runtime.library import Library
from vkiln.runtime.system import cores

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
# A child's peak memory starts from its parent's, so a small process stands between.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:])
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
sys.exit(status)
"""


@dataclass(frozen=True)
class Finished:
    seconds: float
    peak_bytes: int
    summary: str


def run(command: list[str], folder: Path) -> Finished:
    """Time a whole command in `folder`, with a compile cache of that folder's own."""
    environment = os.environ | {"VKILN_CACHE": str(folder / "cache")}
    launch = [sys.executable, "-S", "-c", LAUNCHER, *command]
    done = subprocess.run(launch, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise WrongResultError(f"{shlex.join(command)} failed:\n{done.stderr or done.stdout}")
    *_, summary, usage = ["", *done.stdout.splitlines()]
    return Finished(float(usage.split()[0]), int(usage.split()[1]), summary)


def vkiln_build(folder: Path, sources: Path | None = None) -> Finished:
    return run([sys.executable, "-m", "vkiln", "build", str(sources or folder), "-o", "library"], folder)


def empty(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


class Project:
    """A folder with only a manifest in it."""

    def __init__(self, folder: Path, variants: int, source: str = "direct.comp") -> None:
        self.folder = empty(folder)
        strides = variants // VARIANTS_A_STRIDE
        (folder / "kernel.toml").write_text(MANIFEST.format(source=source, strides=strides))
        [self._kernel] = load_kernels([folder])

    def with_vkiln(self) -> Finished:
        return vkiln_build(self.folder)

    def with_ninja(self) -> Finished:
        """One glslc and one spirv-val for each variant."""
        if not (ninja := shutil.which("ninja", path=f"{Path(sys.executable).parent}:{os.getenv('PATH')}")):
            raise UnsupportedError("ninja is not installed")
        source = shlex.quote(str(self._kernel.recipe.source))
        command = f"{self._glslc()} {source}".replace("$", "$$") + " $defines -o $out"
        lines = ["rule glslc", f"  command = {command} && {self._validator().replace('$', '$$')} $out"]
        for number, defines in enumerate(self._defines()):
            flags = " ".join(f"-D{name}={value}" for name, value in defines.items())
            lines += [f"build {number}.spv: glslc", f"  defines = {flags}"]
        (self.folder / "build.ninja").write_text("\n".join([*lines, ""]))
        return run([ninja, f"-j{cores()}"], self.folder)

    def with_batches(self, batches: int) -> Finished:
        """Side by side for each batch: one glslc over a stub for each variant, then one spirv-val."""
        version, body = self._kernel.recipe.source.read_text().split("\n", 1)
        for number, defines in enumerate(self._defines()):
            stub = self.folder / f"batch{number % batches}" / f"{number}.comp"
            stub.parent.mkdir(exist_ok=True)
            stub.write_text("\n".join([version, *(f"#define {n} {v}" for n, v in defines.items()), body]))
        batch = f'cd "$0" && {self._glslc()} -c *.comp && {self._validator()} .'
        script = f"printf '%s\\n' batch* | xargs -n 1 -P {batches} sh -c {shlex.quote(batch)}"
        return run(["sh", "-c", script], self.folder)

    def modules(self) -> list[bytes]:
        """What was built, by whichever tool, in the order of the matrix."""
        if (self.folder / "library").exists():
            return [shader.spirv for shader in Library(self.folder / "library").shaders("conv")]
        files = sorted(self.folder.rglob("*.spv"), key=lambda path: int(path.name.partition(".")[0]))
        return [path.read_bytes() for path in files]

    def _defines(self) -> list[Defines]:
        return [self._kernel.defines_at(point) for point in self._kernel.points()]

    def _glslc(self) -> str:
        include = [f"-I{folder}" for folder in self._kernel.recipe.folders]
        return shlex.join([str(paths.toolchain() / "bin" / "glslc"), "--target-env=vulkan1.2", *include])

    def _validator(self) -> str:
        return shlex.join([str(paths.toolchain() / "bin" / "spirv-val"), "--target-env", "vulkan1.2"])
