import ml_dtypes
import numpy as np
import pytest

import vkiln
from vkiln.build_tools.builder import Build
from vkiln.build_tools.options import Options
from vkiln.runtime.dtypes import DTYPES
from vkiln.runtime.reflection import reflect

TYPES = ["f32", "f16", "bf16", "s8", "u8", "s32", "f64"]

# Each body serves both languages.
KERNELS = {
    "constants": (
        "ENABLE_F64",
        {"y": "STORAGE(DTYPE)"},
        "y[0] = STORE(DTYPE, ZERO(DTYPE)); y[1] = STORE(DTYPE, ONE(DTYPE));"
        "y[2] = STORE(DTYPE, LOWEST(DTYPE)); y[3] = STORE(DTYPE, HIGHEST(DTYPE));",
    ),
    "negate": (
        "ENABLE_F64",
        {"y": "STORAGE(DTYPE)"},
        "y[ID] = STORE(DTYPE, ZERO(DTYPE) - LOAD(DTYPE, y[ID]));",
    ),
    "square": ("ENABLE_F16", {"y": "STORAGE(f16)"}, "STORAGE(f16) v = y[ID]; y[ID] = v * v;"),
    "count": (
        "ENABLE_ATOMICS",
        {"y": "int"},
        "int i = CAST(int, ID); ATOMIC_ADD(y[0], i); ATOMIC_MIN(y[1], -i); ATOMIC_MAX(y[2], i);",
    ),
    "total": ("ENABLE_FLOAT_ATOMICS", {"y": "FLOAT_TARGET"}, "ATOMIC_ADD_FLOAT(y[0], 0.5f);"),
}
SOURCES = {
    "comp": """#version 460
#define {switch}
#define ID gl_GlobalInvocationID.x
#define FLOAT_TARGET float
#include <vkiln/prelude.glsl>
layout(binding = 0) buffer Y {{ {y} y[]; }};
void main() {{ {body} }}
""",
    "cl": """#define {switch}
#define ID get_global_id(0)
#define FLOAT_TARGET uint
#include <vkiln/prelude.h>
kernel void run(global {y} *y) {{ {body} }}
""",
}
pytestmark = pytest.mark.parametrize("language", SOURCES)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder, manifest = tmp_path_factory.mktemp("prelude"), ""
    for name, (switch, buffers, body) in KERNELS.items():
        for language, source in SOURCES.items():
            (folder / f"{name}.{language}").write_text(source.format(switch=switch, body=body, **buffers))
            manifest += f'[{name}_{language}]\nsource = "{name}.{language}"\n'
            manifest += f"axes.DTYPE = {TYPES}\n" * ("DTYPE" in body)
    (folder / "kernel.toml").write_text(manifest)
    assert Build([folder], folder / "out", Options()).run().failed == 0
    return vkiln.Library(folder / "out")


def run(dev, shader, values, grid):
    y = dev.array(values)
    dev.run(dev.kernel(shader).bind(y=y, grid=grid))
    return np.asarray(y)


@pytest.mark.parametrize("name", TYPES)
def test_each_type_has_its_constants(dev, built, language, name):
    dtype = DTYPES[name]
    info = np.iinfo(dtype) if dtype.kind in "iu" else ml_dtypes.finfo(dtype)
    found = run(dev, built.get(f"constants_{language}", DTYPE=name), np.full(4, 9, dtype), 1)
    assert found.tolist() == [0, 1, info.min, info.max]


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("f32", [0.1, -np.inf], [-0.1, np.inf]),
        ("f16", [2**-24, -65504], [-(2**-24), 65504]),
        ("bf16", [1e38, -3], [-1e38, 3]),
        ("s8", [-128, 5], [127, -5]),
        ("u8", [200, 0], [0, 0]),
        ("s32", [2**30 + 1, -7], [-(2**30) - 1, 7]),
        ("f64", [0.1, 1e300], [-0.1, -1e300]),
    ],
)
def test_loads_are_exact_and_stores_saturate(dev, built, language, name, values, expected):
    found = run(dev, built.get(f"negate_{language}", DTYPE=name), np.array(values, DTYPES[name]), 2)
    np.testing.assert_array_equal(found, np.array(expected, DTYPES[name]))


def test_f16_arithmetic(dev, built, language):
    assert run(dev, built.get(f"square_{language}"), np.float16([1.5, -12]), 2).tolist() == [2.25, 144]


def test_atomics(dev, built, language):
    assert run(dev, built.get(f"count_{language}"), np.zeros(3, np.int32), 100).tolist() == [4950, -99, 99]


def test_float_atomics(dev, built, language):
    zero = np.zeros(1, np.uint32 if language == "cl" else np.float32)
    assert run(dev, built.get(f"total_{language}"), zero, 100).view(np.float32).tolist() == [50]


def test_a_switch_asks_for_nothing_that_the_kernel_does_not_use(built, language):
    single, double = (reflect(built.get(f"negate_{language}", DTYPE=name).spirv) for name in ("f32", "f64"))
    assert set(single.capabilities) < set(double.capabilities)
