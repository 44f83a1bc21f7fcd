import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import vkiln
from vkiln.build_tools.builder import Build
from vkiln.build_tools.languages.opencl import clspv
from vkiln.build_tools.options import Options
from vkiln.build_tools.toolchain.spirv_tools import disassemble

GLSL = """#version 460
{head}
layout(binding = 0) buffer Data {{ uint data[]; }};
void main() {{ data[0] = {value}; }}
"""
OPENCL = """// A kernel that stores one value.
{head}
kernel void store(global uint *data) {{
    data[0] = {value};
}}
"""


class Project:
    """A user's folder of kernels that each store one constant, which `value` reads back from the SPIR-V."""

    def __init__(self, folder):
        self.folder, self.out = folder / "shaders", folder / "out"

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def source(self, name, value, head=""):
        """`head` begins at line 2, and a one-line head leaves `value` at line 4."""
        text = OPENCL if name.endswith((".cl", ".cl.j2")) else GLSL
        return self.write(name, text.format(head=head, value=value))

    def kernel(self, source, settings="", value="1000 + N", head="", values="[1, 2]"):
        self.source(source, value, head)
        self.write("kernel.toml", f'[k]\nsource = "{source}"\naxes.N = {values}\n{settings}\n')

    def build(self, out=None, **options):
        """Return how many variants were compiled, cached and failed."""
        summary = Build([self.folder], out or self.out, Options.parse({"jobs": 1} | options)).run()
        return summary.compiled, summary.cached, summary.failed

    def shader(self, name="k", **axes):
        return vkiln.Library(self.out).get(name, **axes)

    def value(self, name="k", **axes):
        listing = disassemble(self.shader(name, **axes).spirv)
        [stored] = re.findall(r"OpStore %\w+ %uint_(\d+)", listing)
        return int(stored)

    def files(self, out=None):
        return {path.name: path.read_bytes() for path in (out or self.out).iterdir()}

    def command(self, *words, module="vkiln"):
        command = [sys.executable, "-m", module, *map(str, words)]
        return subprocess.run(command, cwd=self.folder.parent, capture_output=True, text=True, timeout=300)


@pytest.fixture
def new_project(tmp_path, monkeypatch):
    """Makes projects that share a cache of this test's own."""
    monkeypatch.setenv("VKILN_CACHE", str(tmp_path / "cache"))
    return lambda name: Project(tmp_path / name)


@pytest.fixture
def project(new_project):
    return new_project("project")


@pytest.fixture(params=["k.comp", "k.cl"])
def source(request):
    return request.param


@pytest.fixture
def fake_clspv(tmp_path, monkeypatch):
    """Puts a shell script on PATH as clspv. Its output path is $out, and the true compiler is `real`."""
    kind, path = clspv.find()
    call = (
        "import ctypes, sys; argv = [word.encode() for word in sys.argv]; "
        f"main = ctypes.CDLL({str(path)!r})[{clspv.MAIN_SYMBOL!r}]; "
        "sys.exit(main(len(argv), (ctypes.c_char_p * len(argv))(*argv)))"
    )
    real = shlex.join([str(path)] if kind == "clspv" else [sys.executable, "-S", "-c", call])
    script = Path(tmp_path, "bin", "clspv")
    script.parent.mkdir()
    monkeypatch.setenv("PATH", f"{script.parent}{os.pathsep}{os.environ['PATH']}")

    def install(body):
        script.write_text(f'#!/bin/sh\nreal() {{ {real} "$@"; }}\nfor out; do :; done\n{body}\n')
        script.chmod(0o755)

    return install
