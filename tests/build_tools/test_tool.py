"""The SCons tool, in users' own SConstruct files and in the project's."""

import shutil
import subprocess
import sys

import pytest

import vkiln
from vkiln.runtime import paths

ROOT = paths.KERNEL_SOURCES.parent
PREAMBLE = "import vkiln\nDefaultEnvironment(tools=[])\nenv = Environment(tools=[vkiln.scons_tool])\n"


def scons(project, *words):
    return project.command("-Q", *words, module="SCons")


def test_generated_sources_and_headers_are_made_first(project, source):
    project.kernel(
        source, "include = ['../made']\ndefines.H = '\"outer.h\"'", value="V + N", head="#include H"
    )
    (project.folder / source).rename(project.folder.with_name("source.in"))
    project.write("../outer.in", '#include "deep/inner.h"\n')
    inner = project.write("../inner.in", "#define V 1000\n")
    rules = f"""
library = env.ShaderLibrary("out", "shaders")
made = {{"shaders/{source}": "source", "made/outer.h": "outer", "made/deep/inner.h": "inner"}}
for target, source in made.items():
    env.Command(target, source + ".in", "sleep 0.1; cp $SOURCE $TARGET")
Default(env.Command("shaders/copy.json", library, Copy("$TARGET", "$SOURCE")))
"""
    project.write("../SConstruct", PREAMBLE + rules)
    assert "2 variants: 2 compiled" in scons(project, "-j4").stdout
    inner.write_text("#define V 2000\n")
    assert "Copy(" in scons(project, "-j4").stdout
    assert project.value(N=2) == 2002
    assert scons(project).stdout.splitlines() == [
        "2 variants: 0 compiled, 2 cached, 0 failed",
        "scons: `shaders/copy.json' is up to date.",
    ]


def test_a_variant_folder_with_a_generated_header(project):
    project.kernel(
        "k.comp", value="V", head='#include "v.h"\n#define TEXT "/ .. # $x ../shaders"', values="[1]"
    )
    project.write(
        "../SConstruct", PREAMBLE + "SConscript('SConscript', 'env', variant_dir='build', duplicate=0)"
    )
    rules = "env.Command('v.h', [], 'echo \"#define V 1234\" >$TARGET')\n"
    project.write(
        "../SConscript", f"Import('env')\n{rules}env.ShaderLibrary('#out', 'shaders', include=['.'])"
    )
    done = scons(project, "out")
    assert done.returncode == 0, done.stderr
    assert project.value() == 1234


def test_failures_have_their_exit_status_and_cleaning_takes_only_our_files(project):
    project.kernel("k.comp")
    project.write("../SConstruct", PREAMBLE + "env.ShaderLibrary('out', 'shaders', **ARGUMENTS)")
    assert scons(project).returncode == 0
    project.kernel("k.comp", value="broken")
    failed, misspelt = scons(project), scons(project, "matirx=full")
    assert (failed.returncode, misspelt.returncode) == (1, 2)
    assert "Did you mean 'matrix'?" in misspelt.stderr
    assert "Traceback" not in failed.stderr + misspelt.stderr
    assert project.value() == 1001
    (project.out / "notes.txt").touch()
    scons(project, "-c")
    assert list(project.files()) == ["notes.txt"]


def test_scons_can_be_asked_whether_there_is_work(project):
    project.kernel("k.comp", value="V + N", head='#include "v.h"')
    header = project.write("v.h", "#define V 1\n")
    project.write("../SConstruct", PREAMBLE + "env.ShaderLibrary('out', 'shaders')")
    assert [scons(project, *words).returncode for words in (["-q"], [], ["-q"])] == [1, 0, 0]
    header.write_text("#define V 2\n")
    assert scons(project, "-q").returncode == 1


def test_the_projects_own_sconstruct(project):
    project.folder.mkdir(parents=True)
    done = scons(project, "-C", ROOT, "languages=glsl", "kernels=probe_co*,*_opencl", f"out={project.out}")
    assert done.returncode == 0, done.stderr
    assert vkiln.Library(project.out).kernels == ["probe_copy", "probe_count"]


@pytest.mark.parametrize("build", [["SCons"], ["vkiln", "build", "shaders"]])
def test_the_example_project(new_project, tmp_path, build):
    folder = tmp_path / "example"
    shutil.copytree(ROOT / "examples" / "own_project", folder, ignore=shutil.ignore_patterns("build"))
    subprocess.run([sys.executable, "-m", *build], cwd=folder, check=True)
    assert subprocess.check_output([sys.executable, "main.py"], cwd=folder, text=True).splitlines() == [
        "scale FACTOR=3 dtype=f32: [0.0, 3.0, 6.0, 9.0, 12.0]",
        "power EXPONENT=2: [0.0, 1.0, 4.0, 9.0, 16.0]",
    ]
