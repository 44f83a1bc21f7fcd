"""Depfiles and the CMake package, under Make and Ninja."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vkiln
from vkiln.build_tools.depfile import rules
from vkiln.build_tools.toolchain import installed
from vkiln.cli import main
from vkiln.runtime import paths
from vkiln.runtime.errors import ArgumentError

EXAMPLE = paths.KERNEL_SOURCES.parent / "examples" / "cmake"
CXX_PROJECT = """cmake_minimum_required(VERSION 3.21)
project(app CXX)
find_package(vkiln REQUIRED)
set(made "${CMAKE_BINARY_DIR}/made")
add_custom_command(OUTPUT "${made}/v.h" COMMAND cmake -E copy "${CMAKE_SOURCE_DIR}/v.in" "${made}/v.h")
vkiln_add_shaders(my-shaders shaders STRIP INCLUDE "${made}" DEPENDS "${made}/v.h" OPTIONS -j 1)
add_executable(app main.cpp)
target_link_libraries(app PRIVATE my-shaders)
"""


@pytest.fixture(autouse=True)
def own_programs(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


def run(*words, **options):
    done = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    assert done.returncode == 0, done.stdout
    return done.stdout


def configure(source, generator, *flags):
    package = run("vkiln", "cmake-dir").strip()
    loader = installed.library("vulkan")  # it finds the toolchain's driver and validation layer
    flags += f"-Dvkiln_DIR={package}", f"-DVulkan_LIBRARY={loader}"
    run("cmake", "-B", "build", "-G", generator, *flags, cwd=source)


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_the_example_runs_and_rebuilds_only_what_changed(new_project, tmp_path, generator):
    source = shutil.copytree(EXAMPLE, tmp_path / "my project", ignore=shutil.ignore_patterns("build"))
    shaders, out = source / "shaders", source / "build"
    (shaders / "notes.txt").touch()
    configure(source, generator)

    def build():
        log = run("cmake", "--build", out)
        steps = {
            "vkiln": "Exported",
            "shaders.c": "shaders.c.o",
            "main.c": "main.c.o",
            "link": "Linking C exec",
        }
        return {step for step, sign in steps.items() if sign in log}

    def output():
        return run(out / "axpy", env=os.environ | {"VK_LOADER_LAYERS_ENABLE": "*validation"})

    build()
    assert output() == f"sum(y) = {sum(1 - 2 * i for i in range(1000))}, in workgroups of 64\n"
    (shaders / "notes.txt").write_text("No shader reads this.")
    assert build() == set()

    header = shaders / "update.glsl"
    header.write_text(f"{header.read_text()}// a comment\n")
    assert build() == {"vkiln"}
    assert build() == set()

    header.write_text(header.read_text().replace("y +", "3 * y +"))
    assert build() == {"vkiln", "shaders.c", "link"}
    assert output() == f"sum(y) = {sum(3 - 2 * i for i in range(1000))}, in workgroups of 64\n"

    header.rename(shaders / "renamed.glsl")
    (shaders / "axpy.comp").write_text(
        (shaders / "axpy.comp").read_text().replace("update.glsl", "renamed.glsl")
    )
    assert build() == {"vkiln"}
    assert build() == set()

    (shaders / "more").mkdir()
    (shaders / "more" / "kernel.toml").write_text('[twice]\nsource = "../axpy.comp"\ndefines.SIGN = 2\n')
    assert build() == {"vkiln", "shaders.c", "main.c", "link"}
    assert "shaders_get_twice" in next(out.rglob("shaders.h")).read_text()


def test_the_tuning_example_runs_its_winner_from_cxx(new_project, tmp_path, dev):
    for name in "cmake", "tuning":
        ignore = shutil.ignore_patterns("build", "tuning.json")
        source = shutil.copytree(EXAMPLE.parent / name, tmp_path / "my examples" / name, ignore=ignore)
    (source / "tuning.json").touch()
    # The loader's folder is searched at run time, and the C++ runtime in it serves only the toolchain.
    configure(source, "Ninja", "-DCMAKE_EXE_LINKER_FLAGS=-static-libstdc++")

    def output(rows, columns):
        validated = os.environ | {"VK_LOADER_LAYERS_ENABLE": "*validation"}
        origin, result = run(
            source / "build" / "row_sums", str(rows), str(columns), env=validated
        ).splitlines()
        total, threads = re.findall(r"\d+", result)
        assert int(total) == sum(i % 7 for i in range(rows * columns))
        return origin, int(threads)

    run("ninja", cwd=source / "build")
    assert output(1024, 64) == ("not tuned: the first variant", 64)

    run("vkiln", "build", "shaders", "-o", "build/library", cwd=source)
    run("vkiln", "tune", "cases.py", "-o", "tuning.json", "--budget", "2", cwd=source)
    assert "and 2 winners" in run("ninja", cwd=source / "build")
    assert "no work to do" in run("ninja", cwd=source / "build")
    for shape in (1024, 64), (256, 4096):
        config = vkiln.Tuning(source / "tuning.json").best(dev, "{}x{}".format(*shape))
        assert output(*shape) == (f"tuned on this device: UNROLL={config['UNROLL']}", config["THREADS"])
    assert output(3, 1000) == ("not tuned: the first variant", 64)

    shader = source / "shaders" / "row_sums.comp"
    shader.write_text(shader.read_text().replace("me == 0", "me < 1"))
    for _ in range(2):  # a failure leaves no stamp
        failed = subprocess.run(["ninja"], cwd=source / "build", capture_output=True, text=True)
        assert failed.returncode and "is out of date" in failed.stdout
    lists = source / "CMakeLists.txt"
    lists.write_text(
        lists.read_text().replace("WINNERS_ONLY", 'WINNERS_ONLY SKIP_OUTDATED KEEP "* UNROLL=8"')
    )
    assert "and 0 winners" in run("ninja", cwd=source / "build")


def test_a_cxx_project_with_a_generated_header_follows_its_compiler(project, fake_clspv):
    project.kernel("k.cl", value="V + N", head='#include "v.h"', values="[1]")
    project.write("../v.in", "#define V 1000\n")
    project.write(
        "../main.cpp", '#include "my-shaders.h"\nint main() { return !my_shaders_find("k", "N=1"); }\n'
    )
    project.write("../CMakeLists.txt", CXX_PROJECT)
    root = project.folder.parent
    fake_clspv('real "$@"')
    run("cmake", "-B", "build", "-G", "Ninja", f"-Dvkiln_DIR={run('vkiln', 'cmake-dir').strip()}", cwd=root)
    run("ninja", cwd=root / "build")
    run(root / "build" / "app")
    assert "no work to do" in run("ninja", cwd=root / "build")
    fake_clspv('real "$@" # another version')
    log = run("ninja", cwd=root / "build")
    assert "1 compiled" in log and "Linking" not in log


def test_the_manuals_makefile(project):
    project.kernel("k.comp")
    manual = (EXAMPLE.parents[1] / "docs" / "cmake.md").read_text(encoding="utf-8")
    root = project.folder.parent
    project.write("../Makefile", re.search(r"(?s)```make\n(.*?)```", manual)[1])
    assert "2 compiled" in run("make", "shaders.o", cwd=root)
    assert "is up to date" in run("make", "shaders.o", cwd=root)
    project.write("more/kernel.toml", '[new]\nsource = "../k.comp"\ndefines.N = 7\n')
    assert "1 compiled" in run("make", "shaders.o", cwd=root)


def test_a_depfile_lists_what_could_change_the_library(project, source):
    project.kernel(source, 'include = ["../first", "../second"]', head='#include "deep/v.h"', value="V + N")
    project.write("../second/deep/v.h", "#define V 1\n")
    project.write("../first/deep/unread.h", "")
    project.write("empty/notes.txt", "")
    project.write("build/CMakeCache.txt", "")
    project.write("build/CMakeFiles/log", "")
    root, out = project.folder.parent, project.folder / "out"
    for _ in "compiled", "up to date":
        (root / "out.d").unlink(missing_ok=True)
        assert main(["build", str(project.folder), "-o", str(out), "--depfile", str(root / "out.d")]) == 0
        target, *listed = map(
            Path, re.split(r":? \\\n  ", re.split(r"(?<!\\)\n", (root / "out.d").read_text())[0])
        )
        assert target == out / "index.vkiln.json"
        assert {path.relative_to(root).as_posix() for path in listed if path.is_relative_to(root)} == {
            *("shaders", "shaders/empty", "shaders/kernel.toml", f"shaders/{source}"),
            *("first/deep", "second/deep/v.h"),
            # clang reports only what it found, so every place where it could have looked counts.
            *(("first", "second", "second/deep") if source == "k.cl" else ()),
        }
        assert {installed.library("SPIRV-Tools-opt"), paths.toolchain()} <= {*listed}
        assert any(("shaderc" if source == "k.comp" else "clspv") in str(path) for path in listed)


@settings(max_examples=25)
@given(st.text("a #$:%=é(", min_size=1, max_size=5))
def test_make_and_ninja_read_the_names_back(tmp_path_factory, name):
    folder = tmp_path_factory.mktemp("names")
    (header := folder / f"{name}.h").touch()
    (folder / "deps").write_text(rules(Path("out"), [folder / "build.ninja", header]), encoding="utf-8")
    (folder / "Makefile").write_text("out:\n\ttouch out\ninclude deps\n")
    (folder / "build.ninja").write_text("rule r\n  command = touch out\n  depfile = deps\nbuild out: r\n")
    run("ninja", cwd=folder)
    assert "touch" not in run("ninja", "-n", cwd=folder) + run("make", "-n", cwd=folder)
    os.utime(header, (later := (folder / "out").stat().st_mtime + 1, later))
    assert "touch" in run("ninja", "-n", cwd=folder)
    assert "touch" in run("make", "-n", cwd=folder)


def test_a_name_that_make_would_misread_is_refused():
    with pytest.raises(ArgumentError, match="cannot name 'a;b'"):
        rules(Path("out"), [Path("a;b")])
