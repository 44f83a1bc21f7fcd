"""The `vkiln` command."""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

from vkiln.cli import main

LOOKUP_PROGRAM = r"""
#include <stdio.h>
#include "shaders.h"
#include "shaders.h"

int main(int argc, char **argv) {
    const my_shader *shader = my_find(argv[1], argc > 2 ? argv[2] : NULL);
    if (!shader) return 1;
    printf("%s:", shader->entry);
    fwrite(shader->code, 1, shader->size, stdout);
    return 0;
}
"""
ODD = '../a "b" \\??/ */ é'


@pytest.fixture
def built(project):
    named = f"axes.way = {{ plain = {{}}, '{ODD}' = {{}}, {'long' * 80} = {{}} }}"
    project.kernel(
        "k.comp", f"{named}\nexclude = [{{ N = 10, way = '{ODD}' }}]\n[cl]\nsource = 'k.cl'", values="[1, 10]"
    )
    project.source("k.cl", "1")
    project.build()
    return project


@pytest.fixture
def vkiln(capsys):
    def run(*words, status=0):
        assert main([*map(str, words)]) == status
        output = capsys.readouterr()
        return output.err if status else output.out

    return run


def test_build_is_quiet_when_piped_and_loads_no_vulkan(project):
    project.kernel("k.comp")
    script = "import sys, vkiln.cli; vkiln.cli.main(); assert not {'vulkan', 'numpy'} & set(sys.modules)"
    command = [sys.executable, "-c", script, "build", "shaders"]
    done = subprocess.run(command, cwd=project.folder.parent, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("2 variants: 2 compiled, 0 cached, 0 failed\n", "")
    assert (project.folder.parent / "build" / "shaders").is_dir()


def test_build_draws_a_bar_on_a_terminal(project, monkeypatch):
    project.kernel("k.comp")
    monkeypatch.setenv("TERM", "xterm")
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "vkiln", "build", project.folder, "-o", project.out]
    screen = b""
    with subprocess.Popen(command, stdout=theirs, stderr=theirs), suppress(OSError):
        os.close(theirs)
        while chunk := os.read(ours, 4096):
            screen += chunk
    os.close(ours)
    assert b"Compiling" in screen
    assert screen.endswith(b"2 variants: 2 compiled, 0 cached, 0 failed\r\n")


def test_verbose_commands_make_the_modules_of_the_build(project, source):
    project.kernel(source, "optimize = true\ntarget = 'vulkan1.3'")
    *commands, summary = project.command("build", "shaders", "-o", "out", "-v").stdout.splitlines()
    assert (len(commands), summary) == (2, "2 variants: 2 compiled, 0 cached, 0 failed")
    subprocess.run(f"{commands[1]} -o k.spv", shell=True, cwd=project.folder, check=True)
    assert (project.folder / "k.spv").read_bytes() == project.shader(N=2).spirv


def test_a_failed_build_ends_with_its_summary(project):
    project.kernel("k.comp", value="broken")
    done = project.command("build", "shaders")
    assert (done.returncode, done.stdout) == (1, "2 variants: 0 compiled, 0 cached, 2 failed\n")
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("build absent", "does not exist"),
        ("build shaders -j0", "jobs cannot be '0'"),
        ("build shaders --shard 3/2", "such as 2/8"),
        ("build shaders --languages gsls", "Did you mean 'glsl'?"),
        ("build shaders --only x*", "No kernel matches 'x*'"),
        ("build shaders -o shaders/k.comp", "is a file"),
        ("compile shaders/k.comp -o shaders/k.comp", "must end in .spv"),
        ("compile absent.comp", "Cannot read"),
        ("list absent", "Build it first"),
        ("cache prune --max-size lots", "such as 500M"),
    ],
)
def test_unusable_input(project, vkiln, monkeypatch, words, cause):
    project.kernel("k.comp")
    monkeypatch.chdir(project.folder.parent)
    assert cause in vkiln(*words.split(), status=2)


def test_list_and_inspect(built, vkiln, monkeypatch):
    assert "k: glsl, 5 variants, 2 distinct\n  N: 1, 10\n" in vkiln("list", built.out)
    assert vkiln("list", built.out, "--variants").splitlines()[:2] == ["cl", "k N=1 way=plain"]
    text = vkiln("inspect", built.out, "k", "N=10")
    assert "storage buffer data of u32: set 0, binding 0, written" in text
    assert "OpConstant %uint 1010" in text
    assert "The values of N are: 1, 10." in vkiln("inspect", built.out, "k", "N=3", status=2)
    monkeypatch.setenv("VKILN_LIBRARY", str(built.out))
    assert vkiln("inspect", "k N=10 way=plain") == text
    assert json.loads(vkiln("inspect", "cl", "--json"))["reflection"]["entry_points"][0]["name"] == "store"


def test_devices(vkiln, dev):
    assert dev.info.name in vkiln("devices")


def test_export_files(built, vkiln, tmp_path):
    folder = tmp_path / "exported"
    vkiln("export", built.out, "-o", folder)
    modules = list(folder.glob("*.spv"))
    assert len(modules) == 6
    for module in modules:
        facts = json.loads(module.with_suffix(".json").read_text())
        assert module.read_bytes() == built.shader(facts["kernel"], **facts["variant"]).spirv
        assert facts["reflection"]["entry_points"][0]["buffers"][0]["names"] == ["data"]
    assert "entry point store" in vkiln("inspect", folder / "cl.spv")

    (folder / "mine.spv").write_text("mine")
    vkiln("export", built.out, "-o", folder, "--only", "cl")
    assert sorted(path.name for path in folder.glob("*.spv")) == ["cl.spv", "mine.spv"]


def test_export_overwrites_only_its_own_files(built, vkiln, tmp_path):
    for name, output in ("cl.json", tmp_path), ("mine.h", tmp_path / "mine.h"):
        (tmp_path / name).write_text("mine")
        assert "did not write it" in vkiln("export", built.out, "-o", output, status=2)
        assert (tmp_path / name).read_text() == "mine"


def test_a_c_program_finds_variants_in_an_exported_header(built, vkiln, tmp_path):
    for _ in range(2):
        vkiln("export", built.out, "-o", tmp_path / "shaders.h", "--prefix", "my")
    (tmp_path / "main.c").write_text(LOOKUP_PROGRAM)
    strict = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
    subprocess.run(["cc", "-std=c99", *strict, "main.c", "-o", "find"], cwd=tmp_path, check=True)

    def find(*words):
        return subprocess.run([tmp_path / "find", *words], capture_output=True).stdout

    assert find("cl") == b"store:" + built.shader("cl").spirv
    assert find("k") == find("k", f"way={ODD}") == b"main:" + built.shader(N=1).spirv
    assert find("k", "N=10") == find("k", "way=plain  N=10") == b"main:" + built.shader(N=10).spirv
    for missing in ["x"], ["k", "N=100"], ["k", "M=1"], ["k", "N=1 N=10"], ["k", f"N=10 way={ODD}"]:
        assert find(*missing) == b""
