"""The settings of a kernel reach its module."""

import subprocess

import numpy as np
import pytest

from vkiln.build_tools.compiler import compile_glsl
from vkiln.build_tools.errors import CompileError
from vkiln.runtime import paths
from vkiln.runtime.reflection import reflect

WASTEFUL = """#version 460
layout(constant_id = 3) const uint UNUSED_CONSTANT = 1;
layout(binding = 0) buffer Data { uint data[]; };
layout(binding = 1) buffer Unused { uint unused[]; };
layout(push_constant) uniform Arguments { uint n; };
uint twice(uint x) { uint y = x; y += x; return y; }
void main() { data[0] = twice(twice(data[1])); }
"""


def test_glsl_modules_are_those_of_glslc(tmp_path):
    source = paths.KERNEL_SOURCES / "conv" / "direct.comp"
    defines = {"DTYPE": "f16", "NHWC": "true", "STRIDE": 1, "STAGES": 2}
    flags = [
        f"-I{paths.KERNEL_SOURCES / 'common'}",
        *(f"-D{name}={value}" for name, value in defines.items()),
    ]
    glslc = [paths.toolchain() / "bin" / "glslc", "--target-env=vulkan1.2", *flags, source, "-o", "-"]
    assert compile_glsl(source, defines) == subprocess.check_output(glslc)


def test_compile_glsl_raises_with_the_file_and_line(project):
    with pytest.raises(CompileError, match=r"k\.comp:4: error: 'N'"):
        compile_glsl(project.source("k.comp", "N"))


@pytest.mark.parametrize("setting", ["optimize = true", "flags = ['-O']"])
def test_optimisation_keeps_the_interface(project, setting):
    project.write("k.comp", WASTEFUL)
    project.write("kernel.toml", f"[plain]\nsource = 'k.comp'\n[k]\nsource = 'k.comp'\n{setting}")
    project.build()
    plain, optimized = project.shader("plain").spirv, project.shader().spirv
    assert len(optimized) < len(plain)
    assert reflect(optimized) == reflect(plain)


def test_each_kernel_has_its_own_target(project, source):
    targets = {"vulkan1.0": (1, 0), "vulkan1.1": (1, 3), "vulkan1.3": (1, 6), "vulkan1.4": (1, 6)}
    others = "".join(f"['{name}']\nsource = '{source}'\ntarget = '{name}'\n" for name in targets)
    project.kernel(source, others, value="1", values="[1]")
    assert project.build() == (5, 0, 0)
    assert {name: reflect(project.shader(name).spirv).version for name in targets} == targets
    assert reflect(project.shader().spirv).version == (1, 5)


def test_a_flag_replaces_clspvs_default_of_the_same_name(project):
    project.kernel("k.cl", "flags = ['-cl-std=CL1.2']", value="__OPENCL_C_VERSION__", values="[1]")
    project.build()
    assert project.value() == 120


def test_debug_defines_a_macro(project, source):
    project.kernel(
        source, head="#ifndef VKILN_DEBUG\n#define VKILN_DEBUG 0\n#endif", value="1000 + VKILN_DEBUG"
    )
    for debug in 1, 0:
        project.build(debug=debug)
        assert project.value() == 1000 + debug


def test_the_entry_of_the_manifest_is_the_one_that_runs(project, dev):
    project.write(
        "k.cl", "kernel void a(global int *x) { *x = 1; }\nkernel void b(global int *x) { *x = 2; }"
    )
    project.write("kernel.toml", "[k]\nsource = 'k.cl'\nentry = 'b'")
    project.build()
    x = dev.array(np.zeros(1, np.int32))
    dev.run(dev.kernel(project.shader()).bind(x=x, grid=1))
    assert np.asarray(x)[0] == 2


@pytest.mark.parametrize(
    ("name", "text", "settings"),
    [
        ("k.cl", "kernel void k(global float *x) { x[get_global_id(0)] *= 0.0f; }", "target = 'vulkan1.1'"),
        ("k.cl", "kernel void k(global float *x) { x[get_global_id(0)] *= 0.0f; }", ""),
        (
            "k.comp",
            "#version 460\nlayout(binding = 0) buffer X { float x[]; };\n"
            "void main() { x[gl_GlobalInvocationID.x] *= 0.0; }",
            "preserve_nan = true",
        ),
    ],
)
def test_nan_and_infinity_times_zero_are_nan(project, dev, name, text, settings):
    project.write(name, text)
    project.write("kernel.toml", f"[k]\nsource = '{name}'\n{settings}")
    project.build()
    x = dev.array(np.array([np.nan, np.inf] * 32, np.float32))
    dev.run(dev.kernel(project.shader()).bind(x=x, grid=64))
    assert np.isnan(np.asarray(x)).all()
