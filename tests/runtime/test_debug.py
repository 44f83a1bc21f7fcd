import subprocess

import numpy as np
import pytest

import vkiln
from vkiln import AssumptionError
from vkiln.build_tools.builder import Build
from vkiln.build_tools.options import Options
from vkiln.runtime import paths
from vkiln.runtime.reflection import reflect

FILES = {
    "kernel.toml": """
        [glsl]
        source = "k.comp"
        [opencl]
        source = "k.cl"
    """,
    "k.comp": """#version 460
        #include <vkiln/debug.glsl>
        layout(local_size_x = 4) in;
        layout(binding = 0) buffer X { int x[]; };
        layout(push_constant) uniform Arguments { uint loud; };
        void main() {
            uint i = gl_GlobalInvocationID.x;
            if (i < loud)
                PRINT(("%d%% %04x %.2f [%v2d] %s", x[i], i + 255, x[i] / 8.0, ivec2(x[i], 3), "ok"));
            ASSUME(x[i] % 2 == 0 || i > loud + 99);
            x[i] /= 2;
        }
    """,
    "k.cl": """
        #include <vkiln/debug.h>
        __attribute__((reqd_work_group_size(4, 1, 1))) kernel void k(global int *x, uint loud) {
            uint i = get_global_id(0);
            if (i < loud)
                PRINT(("%d%% %04x %.2f [%v2hld] %s\\n", x[i], i + 255, x[i] / 8.0f, (int2)(x[i], 3), "ok"));
            ASSUME(x[i] % 2 == 0 || i > loud + 99);
            x[i] /= 2;
        }
    """,
}
languages = pytest.mark.parametrize("language", ["glsl", "opencl"])


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("debug")
    for name, text in FILES.items():
        (folder / name).write_text(text)
    for name in ("release", "debug"):
        Build([folder], folder / name, Options(debug=name == "debug")).run()
    return {name: vkiln.Library(folder / name) for name in ("release", "debug")}


@pytest.fixture(scope="module")
def plain():
    """A device without the validation layer."""
    with vkiln.Device() as device:
        yield device


def halving(dev, shader, values, loud=0):
    x = dev.array(np.int32(values))
    return x, dev.kernel(shader).bind(x=x, loud=loud, grid=x.size)


def in_a_stream(dev, call, x):
    with dev.stream() as stream:
        stream.run(call)


def by_reading(dev, call, x):
    dev.stream().run(call)
    np.asarray(x)


@languages
@pytest.mark.parametrize(
    "run",
    [
        lambda dev, call, x: dev.run(call),
        lambda dev, call, x: dev.run(dev.graph([call])),
        in_a_stream,
        by_reading,
    ],
    ids=["sync", "graph", "stream", "reading"],
)
def test_a_failed_assumption_names_its_condition_and_invocation(plain, built, language, run):
    x, call = halving(plain, built["debug"].get(language), [2, 4, 6, 8, 10, 11, 12, 13])
    with pytest.raises(
        AssumptionError,
        match=r"ASSUME\(x\[i\] % 2 == 0 \|\| i > loud \+ 99\) failed in .* \(5, 0, 0\).* of 2 failures",
    ):
        run(plain, call, x)
    x.fill(6)
    run(plain, call, x)
    assert np.asarray(x).tolist() == [3] * 8


@languages
def test_a_failure_is_not_lost_among_calls_in_flight(dev, built, language):
    shader = built["debug"].get(language)
    calls = [halving(dev, shader, [1 if at == 7 else 0] * 4)[1] for at in range(20)]
    with pytest.raises(AssumptionError, match="of 4 failures"), dev.stream(batch=1) as stream:
        for call in calls:
            stream.run(call)


@languages
def test_each_line_is_printed_once(dev, built, language, capsys):
    _, call = halving(dev, built["debug"].get(language), [-12] * 4, loud=1)
    dev.run(call)
    dev.run(call)
    assert capsys.readouterr().out == "-12% 00ff -1.50 [-12, 3] ok\n-6% 00ff -0.75 [-6, 3] ok\n"


@languages
def test_a_full_log_says_so(dev, built, language, capsys):
    dev.run(halving(dev, built["debug"].get(language), [0] * 40_000, loud=40_000)[1])
    *lines, last = capsys.readouterr().out.splitlines()
    assert 30_000 < len(lines) < 40_000
    assert all(line.endswith("0.00 [0, 3] ok") for line in lines)
    assert "The rest is lost" in last


@languages
def test_a_release_build_is_silent_and_needs_nothing(dev, built, language, capsys):
    shader = built["release"].get(language)
    x, call = halving(dev, shader, [2, 4, 6, 8], loud=4)
    dev.run(call)
    assert (np.asarray(x).tolist(), capsys.readouterr().out) == ([1, 2, 3, 4], "")
    assert reflect(shader.spirv).capabilities == (1,)  # Shader


@pytest.mark.parametrize("target", ["vulkan1.0", "vulkan1.2"])
def test_any_module_can_print_any_type(dev, tmp_path, capsys, target):
    (tmp_path / "k.comp").write_text("""#version 460
        #extension GL_EXT_debug_printf : require
        #extension GL_EXT_shader_explicit_arithmetic_types : require
        void main() {
            debugPrintfEXT("%.12f %g %ld %d %u %d %q %d",
                           1 + 1e-12lf, 0.5hf, -1l << 40, int8_t(-3), 9us, true);
        }""")
    command = [paths.toolchain() / "bin/glslc", f"--target-env={target}", "k.comp", "-o", "k.spv"]
    subprocess.run(command, cwd=tmp_path, check=True)
    dev.run(dev.kernel(tmp_path / "k.spv").bind(groups=1))
    assert capsys.readouterr().out == f"1.000000000001 0.5 {-(2**40)} -3 9 1 %q %d\n"
