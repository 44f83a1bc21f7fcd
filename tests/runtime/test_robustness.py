"""A kernel that runs past the end of an array reaches no other."""

from importlib import import_module

import numpy as np
import pytest

import vkiln
from vkiln.bench.verify.case_runner import verify_case
from vkiln.build_tools.compiler import compile_glsl
from vkiln.runtime.driver import features

HEAD = "#version 460\nlayout(local_size_x = 64) in;\nuint i = gl_GlobalInvocationID.x;\n"
UNCHECKED = "layout(binding = 0) buffer X { float x[]; };\nvoid main() { x[i] = 7; }"
COPY = """layout(binding = 0) readonly buffer X { T x[]; };
layout(binding = 1) buffer Y { T y[]; };
void main() { y[i] = x[i]; }"""


@pytest.fixture
def glsl(tmp_path):
    def compiled(body, **defines):
        (source := tmp_path / "k.comp").write_text(HEAD + body)
        return compile_glsl(source, defines)

    return compiled


def without(monkeypatch, word):
    monkeypatch.setattr(features, "_NEVER_ENABLED", (*features._NEVER_ENABLED, word))


@pytest.mark.parametrize("memory", ["device", "host"])
@pytest.mark.parametrize("second_version", [True, False])
def test_neighbours_are_untouched(glsl, monkeypatch, memory, second_version):
    if not second_version:
        without(monkeypatch, "robustbufferaccess2")
    with vkiln.Device(validate=True) as dev:
        assert ("robustBufferAccess2" in dev.info.features) == second_version
        before, x, *after = (dev.zeros(10, memory=memory) for _ in range(20))
        dev.run(dev.kernel(glsl(UNCHECKED)).bind(x=x, grid=10))
        assert np.asarray(x).tolist() == [7] * 10
        assert not np.any([np.asarray(each) for each in [before, *after]])
        if not second_version:  # the driver may be stricter than it must, so look at what it was given
            buffers = {each.region.descriptor[0] for each in [before, x, *after]}
            assert len(buffers) == 20
            assert x.region.descriptor[1:] == (0, 40)


def test_the_rest_of_an_array_is_untouched_by_a_write_past_a_view(dev, glsl):
    whole = dev.zeros(100)
    dev.run(dev.kernel(glsl(UNCHECKED)).bind(x=whole[:10], grid=10))
    assert np.asarray(whole).tolist() == [7] * 10 + [0] * 90


@pytest.mark.parametrize("element", ["float", "vec4"])
def test_the_last_values_are_read_and_what_follows_is_zero(dev, glsl, element):
    x, _neighbour, y = dev.array(np.arange(1, 11, dtype="f")), dev.array(np.ones(999, "f")), dev.zeros(256)
    dev.run(dev.kernel(glsl(COPY, T=element)).bind(x=x, y=y, grid=64))
    assert np.asarray(y)[:10].tolist() == list(range(1, 11))
    assert not np.asarray(y)[10 if element == "float" else 12 :].any()


def test_the_checks_can_be_turned_off(dev, glsl, monkeypatch):
    spirv = glsl(UNCHECKED)
    assert [dev.kernel(spirv).robust, dev.kernel(spirv, robust=False).robust] == [True, False]
    with vkiln.Device(validate=True, robust=False) as unchecked:
        assert not unchecked.kernel(spirv).robust
    without(monkeypatch, "pipelinerobustness")
    with vkiln.Device(validate=True) as always_checked:
        assert always_checked.kernel(spirv, robust=False).robust


def test_a_last_vector_is_bound_whole_where_that_harms_nothing(dev, glsl):
    def ranges(body, x, y):
        [dispatch] = dev.kernel(glsl(body, T="vec4")).bind(x=x, y=y, grid=3).commands
        return [region.size for region, _ in dispatch.bindings.uses]

    assert ranges(COPY, dev.zeros(10), dev.zeros(10)) == [48, 48]
    assert ranges(COPY, dev.zeros(99)[:10], dev.zeros(99)[:12]) == [48, 48]
    with pytest.raises(vkiln.ArgumentError, match="y is written in elements of 16 bytes"):
        ranges(COPY, dev.zeros(10), dev.zeros(99)[:10])
    assert ranges(COPY.replace("y[i] =", "if (i < y.length()) y[i] ="), dev.zeros(10), dev.zeros(10)) == [
        48,
        40,
    ]


@pytest.mark.parametrize("operator", ["conv", "postops", "convert", "pool", "reduce", "mlp"])
def test_the_built_in_kernels_are_right_where_the_checks_cannot_be_turned_off(library, monkeypatch, operator):
    without(monkeypatch, "pipelinerobustness")
    cases = import_module(f"vkiln.bench.ops.{operator}.cases").cases
    cases = list(cases(library) if callable(cases) else cases)
    with vkiln.Device() as dev:
        outcomes = [verify_case(case, dev, library) for case in cases[:: max(1, len(cases) // 3)]]
    assert {outcome.status for outcome in outcomes} - {"skipped"} == {"passed"}
