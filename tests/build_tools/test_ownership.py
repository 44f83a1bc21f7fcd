"""A build never destroys another library, and never stands in the way of a project's own changes."""

import shutil

import pytest

import vkiln
from vkiln.build_tools.store import ownership
from vkiln.runtime import paths
from vkiln.runtime.library_format import INDEX_NAME


def declare(project, **values):
    """Give the project these kernels, each with a source of its own that stores the value."""
    for name, value in values.items():
        project.source(f"{name}.comp", value)
    project.write("kernel.toml", "".join(f"[{name}]\nsource = '{name}.comp'\n" for name in values))
    return project


def forget(folder):
    ownership._note(folder).unlink()


@pytest.mark.parametrize(
    ("theirs", "known"),
    [
        ({"x": 9}, True),
        ({"x": 9}, False),
        ({"a": 9}, True),
        ({"a": 9}, False),
        ({"a": 7, "b": 8, "c": 9}, True),
    ],
)
def test_another_project_is_refused_unless_it_asks(new_project, theirs, known):
    first, second = declare(new_project("first"), a=1, b=2, c=3), declare(new_project("second"), **theirs)
    first.build()
    before = first.files()
    known or forget(first.out)
    for options in {}, {"kernels": next(iter(theirs))}:
        with pytest.raises(vkiln.ArgumentError, match=r"other kernels \(.*c\).*--replace"):
            second.build(first.out, **options)
    assert first.files() == before
    second.build(first.out, replace=True)
    assert vkiln.Library(first.out).kernels == list(theirs)


def test_the_built_in_library_survives_a_build_with_the_default_output(project):
    built_in = shutil.copytree(paths.builtin_library(), project.folder.parent / "build" / "shaders")
    declare(project, convert=1)
    done = project.command("build", "shaders")
    assert (done.returncode, "--replace" in done.stderr) == (2, True)
    assert vkiln.Library(built_in).kernels == vkiln.Library(paths.builtin_library()).kernels


def test_a_part_of_a_project_does_not_replace_the_whole(project, new_project):
    declare(project, a=1, b=2)
    project.source("more/c.comp", 3)
    project.write("more/kernel.toml", "[c]\nsource = 'c.comp'")
    project.build()
    assert project.command("build", "shaders/kernel.toml", "-o", "out").returncode == 2
    shutil.rmtree(project.folder / "more")
    project.build()
    assert vkiln.Library(project.out).kernels == ["a", "b"]


def test_a_project_may_change_in_every_way(project):
    for kernels in {"a": 1, "b": 2, "c": 3}, {"a": 1}, {"renamed": 1}, {"other": 5}:
        declare(project, **kernels).build()
        assert vkiln.Library(project.out).kernels == list(kernels)


@pytest.mark.parametrize("how", [shutil.move, shutil.copytree])
@pytest.mark.parametrize("then", [{"a": 1, "b": 2}, {"x": 1, "y": 2}, {"a": 5, "b": 6}, {"a": 1}])
def test_a_project_may_move_and_change_at_once(new_project, how, then):
    old, new = declare(new_project("old"), a=1, b=2), new_project("new")
    old.build()
    how(old.folder.parent, new.folder.parent)
    declare(new, **then).build()
    assert vkiln.Library(new.out).kernels == list(then)


def test_the_sources_may_move_while_the_library_stays(new_project):
    old, new = declare(new_project("old"), a=1), new_project("new")
    old.build()
    shutil.move(old.folder, new.folder)
    declare(new, renamed=1).build(old.out)
    assert vkiln.Library(old.out).kernels == ["renamed"]


@pytest.mark.parametrize("damaged", [INDEX_NAME, "*.pack"])
@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_bytes(b"x")])
def test_building_some_kernels_into_a_damaged_library_loses_none(project, damaged, damage):
    declare(project, a=1, b=2).build()
    damage(next(project.out.glob(damaged)))
    with pytest.raises(vkiln.ArgumentError, match="damaged"):
        project.build(kernels="a")
    project.build()
    assert [project.value("a"), project.value("b")] == [1, 2]


@pytest.mark.parametrize(
    ("settings", "words"),
    [("", []), ("preserve_nan = false", ["--no-preserve-nan"]), ("preserve_nan = true", ["--preserve-nan"])],
)
def test_compile_gives_the_bytes_of_a_build(project, source, settings, words):
    project.kernel(source, settings, value="uint(float(data[1]) * 0.0f)", values="[1]")
    if source.endswith(".cl"):
        project.source(source, "((global float *)data)[1] * 0.0f")
    project.build()
    assert project.command("compile", f"shaders/{source}", "-DN=1", "-o", "k.spv", *words).returncode == 0
    assert (project.folder.parent / "k.spv").read_bytes() == project.shader().spirv
