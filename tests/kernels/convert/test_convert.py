import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ml_dtypes import bfloat16

import vkiln
from vkiln.bench.ops.convert.cases import case
from vkiln.bench.verify.case_runner import verify_case
from vkiln.kernels.convert.reference import convert

types = st.sampled_from(["f32", "f16", "bf16", "s8", "u8", "s32"])
layouts = st.sampled_from([("nchw", "nhwc"), ("nhwc", "nchw")])


@settings(max_examples=12)
@given(st.tuples(st.integers(1, 3), st.integers(1, 80), *[st.integers(1, 14)] * 2), types, types, layouts)
def test_any_shape_and_types(dev, library, shape, dtype, out_dtype, layouts):
    outcome = verify_case(case(shape, dtype, out_dtype, *layouts), dev, library)
    assert outcome.status == "passed", outcome.message


def test_bf16_rounds_to_even_and_keeps_nan(dev, library):
    x = np.uint32([0x3F808000, 0x3F818000, 0x7F7FFFFF, 0x7F800001, 0x7FFFFFFF]).view(np.float32)
    y = np.asarray(vkiln.Convert(dev, bfloat16, library=library)(dev.array(x)))
    assert y[:3].view(np.uint16).tolist() == [0x3F80, 0x3F82, 0x7F80]
    assert np.isnan(y[3:].astype(np.float32)).all()


def test_saturation(dev, library):
    x = dev.array(np.float32([127.6, 300, -128.6, -1e10, 0.5, 1.5, 2.5, np.nan]))
    assert np.asarray(vkiln.Convert(dev, "s8", library=library)(x)).tolist() == [
        127,
        127,
        -128,
        -128,
        0,
        2,
        2,
        0,
    ]


def test_every_f16_and_every_tie_between_two(dev, library):
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16)
    wide = np.asarray(vkiln.Convert(dev, "f32", library=library)(dev.array(halves)))
    assert np.array_equal(wide, halves)
    x = np.concatenate([wide, -wide, (wide[1:] + wide[:-1]) / 2, np.float32([65520])])
    assert np.array_equal(vkiln.Convert(dev, "f16", library=library)(dev.array(x)), convert(x, np.float16))


def test_more_groups_than_one_axis_holds(dev, library):
    x = np.random.default_rng(0).integers(-128, 128, (65_537, 2, 1, 2), np.int8)
    work = vkiln.Convert(dev, out_layout="nhwc", library=library).bind(
        dev.array(x), y := dev.zeros((65_537, 1, 2, 2), "s8")
    )
    dev.run(work)
    assert np.prod(work.groups) > 65_535
    assert np.array_equal(y, x.transpose(0, 2, 3, 1))


def test_an_empty_tensor(dev, library):
    assert vkiln.Convert(dev, "f16", out_layout="nhwc", library=library)(dev.empty((0, 3, 4, 5))).shape == (
        0,
        4,
        5,
        3,
    )


def test_wrong_arguments_are_named(dev, library):
    turn, x = vkiln.Convert(dev, out_layout="nhwc", library=library), dev.zeros((2, 2, 2, 2))
    for arguments, cause in [
        ((np.zeros((1, 1, 1, 1)),), "device array"),
        ((dev.zeros(4),), "4 axes"),
        ((dev.zeros((1, 1, 1, 1), "f64"),), "float64"),
        ((x, dev.zeros(x.shape, "f16")), "out is float16"),
        ((x, x), "overlaps"),
    ]:
        with pytest.raises(vkiln.Error, match=cause):
            turn(*arguments)
