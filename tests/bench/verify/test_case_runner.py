"""Planted faults, each of which must be caught."""

from dataclasses import replace
from itertools import count

import numpy as np
import pytest

from vkiln.bench.core.case import Case, WrongResultError, check
from vkiln.bench.ops.conv.batch import expand
from vkiln.bench.ops.conv.specs import spec_case
from vkiln.bench.verify.case_runner import verify_case
from vkiln.build_tools.compiler import compile_glsl
from vkiln.runtime.errors import UnsupportedError

BLUR = """#version 460
layout(local_size_x = 64) in;
layout(binding = 0) buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
layout(constant_id = 0) const int FAULT = 0;
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= (FAULT == 2 ? 99 : FAULT == 4 ? 101 : 100)) return;
    precise float v = x[i] + 2 * x[FAULT == 1 && i == 50 ? i : i + 1] - x[i + 2];
    if (FAULT == 3 && i == 7) v = uintBitsToFloat(0x7FC00000);
    if (FAULT == 5 && i == 0) x[0] = 9;
    if (FAULT == 6) v = unpackHalf2x16(packHalf2x16(vec2(v))).x;
    if (FAULT == 7 && isnan(v)) v = 0;
    if (FAULT == 8 && i == 99) v += x[102];
    if (FAULT == 9) v += v * 2e-7;
    y[i] = v;
}
"""


@pytest.fixture(scope="module")
def blur(tmp_path_factory):
    source = tmp_path_factory.mktemp("blur") / "blur.comp"
    source.write_text(BLUR)
    spirv = compile_glsl(source, {})

    def with_fault(fault):
        def bind(dev, library, x, y):
            return dev.kernel(spirv, {"FAULT": fault}).bind(x=x, y=y, grid=101)

        return Case(
            "blur",
            lambda data: {"x": data.array(102)},
            {"y": (100, np.float32)},
            bind,
            lambda x: x[:-2] + 2 * x[1:-1] - x[2:],
        )

    return with_fault


def test_a_right_kernel_passes(dev, blur):
    outcome = verify_case(blur(0), dev)
    assert (outcome.status, outcome.message, outcome.shaders) == ("passed", "", {"the module"})


@pytest.mark.parametrize(
    ("fault", "finding"),
    [
        pytest.param(1, "1 of 100 values are wrong. y[50]", id="a wrong tap"),
        pytest.param(2, "1 still hold the poison", id="an unwritten edge"),
        pytest.param(3, "y[7] is nan", id="a NaN"),
        pytest.param(4, "wrote past the end of y", id="a write out of bounds"),
        pytest.param(5, "changed its input x", id="a write to the input"),
        pytest.param(6, "On random data", id="too little precision"),
        pytest.param(7, "On special data", id="a lost NaN"),
        pytest.param(8, "y[99] is nan", id="a read out of bounds"),
        pytest.param(9, "On exact data", id="one unit in the last place"),
    ],
)
def test_a_planted_fault_is_caught(dev, blur, fault, finding):
    outcome = verify_case(blur(fault), dev)
    assert outcome.status == "failed"
    assert finding in outcome.message


def test_a_wrong_result_is_not_timed(dev):
    def ones(value):
        return Case(
            "ones",
            lambda data: {},
            {"y": (4, "i4")},
            lambda dev, _, y: dev.bind_fill(y, value),
            lambda: [1] * 4,
        )

    assert np.asarray(check(ones(1), dev).arrays["y"]).tolist() == [1] * 4
    with pytest.raises(WrongResultError, match=r"y\[0\] is 2; expected 1"):
        check(ones(2), dev)


@pytest.mark.parametrize(("run", "mode"), [(1, "a second run"), (2, "a stream"), (3, "a graph")])
def test_every_mode_must_give_the_same_bits(dev, run, mode):
    binds = count()

    def bind(dev, library, y):
        return dev.bind_fill(y, 0.5 + 2**-24 * (next(binds) == run))

    case = Case("half", lambda data: {}, {"y": (4, np.float32)}, bind, lambda: [0.5] * 4, stateful=True)
    assert f"in {mode}: 4 of 4 values differ" in verify_case(case, dev).message
    binds = count()
    assert verify_case(replace(case, repeatable=False), dev).status == "passed"


def test_an_unwritten_integer_that_equals_the_poison_is_caught(dev):
    case = Case(
        "idle",
        lambda data: {},
        {"y": (4, np.int8)},
        lambda dev, _, y: dev.bind_fill(y[:3], -1),
        lambda: [-1] * 4,
    )
    assert "never written" in verify_case(case, dev).message


@pytest.mark.parametrize("kind", ["exact", "random"])
@pytest.mark.parametrize("types", ["f32", "bf16", "u8:s8"])
def test_one_wrong_weight_shows_through_a_chain(dev, library, types, kind):
    (spec,) = expand(
        [f"--dt={types}", "--attr-post-ops=mul:f32:per_oc+sum+gelu_erf+round", "ic16ih9oc4kh5ph2"]
    )
    right = replace(spec_case(spec), data=[kind])

    def bind(dev, library, weights, **arrays):
        changed = np.asarray(weights)
        changed[:, 3, 4, 4] = changed[:, 3, 4, 3]
        return right.bind(dev, library, weights=dev.array(changed), **arrays)

    assert verify_case(right, dev, library).status == "passed"
    assert "values are wrong" in verify_case(replace(right, bind=bind), dev, library).message


def test_the_last_bit_of_a_64_bit_integer_counts(dev):
    case = Case(
        "big",
        lambda data: {},
        {"y": (1, "u64")},
        lambda dev, _, y: dev.bind_fill(y, np.uint64(2**63)),
        lambda: np.uint64([2**63 + 1]),
    )
    assert f"is {2**63}; expected {2**63 + 1}" in verify_case(case, dev).message


def test_skips_slips_and_weak_cases_say_why(dev):
    def unsupported(dev, library, y):
        raise UnsupportedError("no f128")

    zeros = Case(
        "zeros", lambda data: {}, {"y": (64, "f4")}, lambda dev, _, y: dev.bind_fill(y, 0), lambda: [0] * 64
    )
    for changes, status, cause in [
        ({}, "passed", "one value"),
        ({"bind": unsupported}, "skipped", "no f128"),
        ({"reference": lambda: 1 // 0}, "error", "ZeroDivisionError"),
        ({"reference": lambda: 0}, "error", "shape ()"),
        ({"bind": lambda dev, _, y: None}, "error", "NoneType"),
    ]:
        outcome = verify_case(replace(zeros, **changes), dev)
        assert (outcome.status, cause in outcome.message) == (status, True), outcome
