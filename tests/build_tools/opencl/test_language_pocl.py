"""Each construct of language_cases.cl gives what PoCL gives, with and without instcombine."""

import re
from pathlib import Path

import numpy as np
import pytest

from tests.differential.oracle import Oracle
from tests.differential.sample import GROUP, ITEMS, Kernel, N
from vkiln.build_tools.compiler import compile_variant
from vkiln.build_tools.languages.opencl import pipeline
from vkiln.build_tools.recipe import Recipe
from vkiln.build_tools.sources import Sources

_, *_parts = re.split(r"(?m)^//: (.*)\n", Path(__file__).with_name("language_cases.cl").read_text("utf-8"))
CASES = dict(zip(_parts[::2], _parts[1::2], strict=True))
KERNEL = """{head}
kernel void k(global const int *as, global const int *bs, global const float *fs,
              global int *out, global int *out2, int n) {{
    int id = get_global_id(0), me = get_local_id(0);
    global const int *a = as + 16 * id, *b = bs + 16 * id;
    global const float *f = fs + 16 * id;
    global int *o = out + 16 * id, *o2 = out2 + 16 * id;
    {body}
}}
"""


@pytest.fixture(scope="module")
def oracle():
    with Oracle() as running:
        yield running


@pytest.mark.parametrize("attempt", [0, 1])
@pytest.mark.parametrize("name", CASES)
def test_a_construct_gives_what_pocl_gives(dev, oracle, tmp_path, monkeypatch, name, attempt):
    monkeypatch.setattr(pipeline, "ATTEMPTS", pipeline.ATTEMPTS[attempt:])
    rng, size = np.random.default_rng(0), 16 * ITEMS
    inputs = {name: rng.integers(-50, 51, size, np.int32) for name in ("as", "bs")}
    inputs["fs"] = rng.choice(np.array([-np.inf, -2, -0.0, 0, 1e-30, 3, np.inf, np.nan], np.float32), size)
    inputs |= {name: np.zeros(size, np.int32) for name in ("out", "out2")}
    head, _, body = CASES[name].rpartition("//-\n")
    kernel = Kernel(KERNEL.format(head=head, body=body), inputs)
    (tmp_path / "k.cl").write_text(kernel.source, encoding="utf-8")
    recipe = Recipe(tmp_path / "k.cl", "opencl", (), preserve_nan=True)

    compiled = dev.kernel(compile_variant(recipe, {}, Sources(recipe)).spirv)
    arrays = {name: dev.array(array) for name, array in inputs.items()}
    given = {name: value for name, value in (arrays | {"n": N}).items() if name in compiled.arguments}
    dev.run(compiled.bind(given, grid=ITEMS, local_size=GROUP))

    right = oracle.answer(kernel)
    for output in kernel.outputs:
        np.testing.assert_array_equal(np.asarray(arrays[output]), right[output])
