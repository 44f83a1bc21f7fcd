"""SPEC_CONSTANT and UNROLL_IN_DRIVER."""

import re

import numpy as np
import pytest

import vkiln
from vkiln.build_tools.builder import Build
from vkiln.build_tools.options import Options
from vkiln.build_tools.toolchain import spirv_tools

SOURCE = """
#include <vkiln/prelude.h>
#define COUNT SPEC_CONSTANT(COUNT)

kernel void run(global uint *y, uint rows) {
    for (uint row = 0; row < rows; row++) {
#pragma nounroll
        for (uint i = 0; i < COUNT; i++) {
            %s;
            for (uint k = 0; k < rows; k++) y[row] = y[row] * 3 + SPEC_CONSTANT(STEP) * i + COUNT;
        }
    }
}
"""
HINTS = {"header": "UNROLL_IN_DRIVER", "branch": "if (i != rows) UNROLL_IN_DRIVER", "none": ""}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("constants")
    for name, hint in HINTS.items():
        (folder / f"{name}.cl").write_text(SOURCE % hint)
    (folder / "kernel.toml").write_text("".join(f'[{name}]\nsource = "{name}.cl"\n' for name in HINTS))
    assert Build([folder], folder / "out", Options()).run().failed == 0
    return vkiln.Library(folder / "out")


@pytest.mark.parametrize("constants", [{}, {"COUNT": 3}, {"COUNT": 2, "STEP": 1000}])
def test_constants_are_set_by_name_and_default_to_zero(dev, built, constants):
    y, count, expected = dev.array(np.ones(2, np.uint32)), constants.get("COUNT", 0), 1
    dev.run(dev.kernel(built.get("header"), constants).bind(y=y, rows=2, grid=1))
    for i in np.repeat(range(count), 2):
        expected = expected * 3 + constants.get("STEP", 0) * i + count
    assert np.asarray(y).tolist() == [expected] * 2


@pytest.mark.parametrize("name", HINTS)
def test_only_the_marked_loop_is_hinted(built, name):
    controls = re.findall(r"OpLoopMerge \S+ \S+ (\w+)", spirv_tools.disassemble(built.get(name).spirv))
    assert controls == ["None", "Unroll" if HINTS[name] else "None", "None"]
