"""A .spv file as a source."""

import pytest

from vkiln.build_tools.compiler import compile_glsl
from vkiln.build_tools.errors import ManifestError

CRLF = int.from_bytes(b"\r\n\r\n", "little")


def declare(project, spirv, settings=""):
    project.write("kernel.toml", f'[k]\nsource = "k.spv"\n{settings}\n')
    (project.folder / "k.spv").write_bytes(spirv)


def test_a_module_is_stored_byte_for_byte_and_followed(project):
    for value in CRLF, 7:
        declare(project, spirv := compile_glsl(project.source("k.comp", value)))
        assert project.build(debug=True) == (1, 0, 0)
        assert (project.shader().spirv, project.value()) == (spirv, value)
        assert project.build(debug=True) == (0, 1, 0)


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (lambda spirv: b"", "", "not SPIR-V"),
        (lambda spirv: b"version 1\0\r\n", "", "not SPIR-V"),
        (lambda spirv: spirv[:-8], "", "truncated"),
        (lambda spirv: spirv[:12] + bytes([2, 0, 0, 0]) + spirv[16:], "", "this is not valid SPIR-V"),
        (
            bytes,
            'target = "vulkan1.1"',
            'SPIR-V 1.5, which vulkan1.1 does not take. Set target = "vulkan1.2"',
        ),
        (bytes, "defines.N = 1", "defining N would change nothing"),
        (bytes, 'entry = "mian"', "no kernel 'mian'"),
    ],
)
def test_a_bad_module_is_refused_by_name(project, capsys, change, settings, message):
    declare(project, change(compile_glsl(project.source("k.comp", 1))), settings)
    assert project.build() == (0, 0, 1)
    [line] = [line for line in capsys.readouterr().err.splitlines() if message in line]
    assert line.startswith(f"{project.folder / 'k.spv'}: error: ")


def test_flags_are_refused(project):
    declare(project, b"", 'flags = ["-O"]')
    with pytest.raises(ManifestError, match="takes no flags"):
        project.build()
