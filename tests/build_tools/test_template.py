import re
import shlex
import subprocess
import tempfile

import pytest

from vkiln.build_tools.errors import ManifestError
from vkiln.build_tools.manifest import sandbox

LOOP = "{% for i in range(N * 3) %}\n// {{ i }}\n{% endfor %}"


def test_a_template_has_the_axis_values_and_its_folders_headers(project, source):
    head = '{% import "m.j2" as m %}\n#include "h.h"'
    project.kernel(
        f"{source}.j2", "axes.t.names = ['abc']", "H + {{ m.tens(N) }} + {{ t | length }}", head, "[2]"
    )
    project.write("m.j2", "{% macro tens(n) %}{{ n * 10 }}{% endmacro %}")
    project.write("h.h", "#define H 100")
    assert project.build() == (1, 0, 0)
    assert project.value() == 123


def test_a_relative_include_starts_from_the_template(project, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (tmp_path / "h.h").write_text("#define H 1")
    project.write("kernel.toml", '[k]\nsource = "a/b/k.comp.j2"')
    project.source("a/b/k.comp.j2", "H", '#include "../../h.h"')
    project.write("h.h", "#define H 2")
    project.build()
    assert project.value() == 2


def test_an_edit_compiles_the_variants_whose_text_it_changes(project):
    project.kernel("k.comp.j2", value='H + {% include "v.j2" %}', head='#include "h.h"')
    project.write("v.j2", "{{ N }}")
    project.write("h.h", "#define H 100")
    assert project.build() == (2, 0, 0)
    project.write("v.j2", "{{ N * N }}")
    assert project.build() == (1, 1, 0)
    project.write("h.h", "#define H 200")
    assert project.build() == (2, 0, 0)
    assert [project.value(N=n) for n in (1, 2)] == [201, 204]
    project.source("k.comp.j2", "{{ N }}")
    assert project.build() == (2, 0, 0)


def test_a_library_does_not_depend_on_where_it_was_rendered(new_project, monkeypatch, tmp_path):
    projects = [new_project(name) for name in "ab"]
    for project in projects:
        monkeypatch.setenv("VKILN_CACHE", str(project.out.parent / "cache"))
        project.kernel("k.comp.j2", "flags = ['-g']", "{{ N }}")
        assert project.build() == (2, 0, 0)
    assert projects[0].files() == projects[1].files()


def test_a_compile_error_points_into_the_template_and_can_be_reproduced(project, source, capsys):
    project.kernel(f"{source}.j2", "axes.t.names = ['1']", "{{ 'oops' if t == '1' else 0 }}", LOOP, "[2]")
    assert project.build() == (0, 0, 1)
    printed, place = capsys.readouterr().err, f"{project.folder / source}.j2:6:"
    assert place in printed
    again = subprocess.run(
        shlex.split(re.search("To reproduce: (.*)", printed)[1]), capture_output=True, text=True
    )
    assert (again.returncode, place in again.stderr, "oops" in again.stderr) == (1, True, True)


def test_an_error_in_an_included_template_points_there(project, capsys):
    project.kernel("k.comp.j2", head=LOOP + '\n{% include "part.j2" %}')
    part = project.write("part.j2", "{# a\ncomment #}\nint x = oops;\n")
    assert project.build() == (0, 0, 2)
    assert f"and 1 more alike:\n{part}:3: error" in capsys.readouterr().err


def test_the_printed_command_gives_the_same_module(project, capsys):
    project.kernel("k.in.j2", "language = 'glsl'\naxes.F = [true]", "{{ N + 1 }} + {{ F }}", values="[4]")
    project.build(verbose=True)
    output = project.folder / "k.spv"
    subprocess.run([*shlex.split(capsys.readouterr().out), "-o", output], check=True)
    assert (output.read_bytes(), project.value()) == (project.shader().spirv, 6)


@pytest.mark.parametrize(
    ("head", "cause"),
    [
        ("{{ n }}", "'n' is undefined. Did you mean 'N'?"),
        ("{% fro %}", "unknown tag 'fro'"),
        ('{% include "gone.j2" %}', "cannot find gone.j2"),
        ("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "too deeply"),
        ("{% for i in range(10 ** 9) %}{% endfor %}", "Range too big"),
        (
            "{% set s = 'x' * 9999 %}{% for a in s %}{% for b in s %}{% for c in s %}" + "{% endfor %}" * 3,
            "1 s",
        ),
        (
            "{% set n = namespace(s='x') %}{% for i in range(99) %}{% set n.s = n.s ~ n.s %}{% endfor %}",
            "limit",
        ),
    ],
)
def test_a_mistake_or_a_runaway_names_the_line_and_the_variant(project, monkeypatch, head, cause):
    monkeypatch.setattr(sandbox, "MAX_SECONDS", 1)
    project.kernel("k.comp.j2", head=head)
    with pytest.raises(ManifestError) as raised:
        project.build()
    assert str(raised.value).startswith(f"{project.folder / 'k.comp.j2'}:2: error: ")
    assert cause in str(raised.value)
    assert str(raised.value).endswith("in the variant k N=1")


def test_output_has_a_limit(project):
    project.kernel("k.comp.j2", head="{% for i in range(99999) %}{{ 'x' * 99999 }}{% endfor %}")
    with pytest.raises(ManifestError, match=r"k\.comp\.j2.*over the limit of 4,194,304"):
        project.build()
