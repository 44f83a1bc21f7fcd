from contextlib import contextmanager
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vkiln
from vkiln.bench.ops.common.by_words import NARROW_STORAGE
from vkiln.kernels.conv.reference import conv2d

IMPLS = ["opencl", "glsl", "matrix"]


def convolve(dev, x, weights, layout="nchw", **options):
    """Takes and returns NCHW, whatever the layout on the device."""
    there, back = ((0, 2, 3, 1), (0, 3, 1, 2)) if layout == "nhwc" else ((0, 1, 2, 3),) * 2
    conv = vkiln.Conv2d(dev, weights, layout=layout, **options)
    return np.asarray(conv(dev.array(x.transpose(there)))).transpose(back)


def anything(rng, dtype, shape=None):
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def rounded(values, dtype):
    return np.clip(np.rint(values), np.iinfo(dtype).min, np.iinfo(dtype).max)


@contextmanager
def narrow_storage(dev, present):
    info = dev.info
    dev.info = info if present else replace(info, features=info.features - NARROW_STORAGE)
    try:
        yield
    finally:
        dev.info = info


@pytest.mark.parametrize("kernel", [*IMPLS, "depthwise", "glsl_words", "depthwise_words"])
@settings(max_examples=5)
@given(seed=st.integers(0, 2**32))
def test_any_layer_follows_the_formula(dev, kernel, seed):
    """The scales are powers of two, so f32 holds every step exactly and no rounding is in doubt."""
    rng = np.random.default_rng([seed, *kernel.encode()])
    groups, channels, filters = rng.choice([1, 1, 3]), rng.choice([1, 3, 16, 20]), rng.choice([2, 8, 19])
    if "depthwise" in kernel:
        groups, channels, filters = rng.choice([3, 8]), 1, 1
    taps, stride, dilation = (tuple(rng.integers(1, most, 2).tolist()) for most in (4, 3, 3))
    geometry = {"stride": stride, "dilation": dilation, "groups": int(groups)}
    geometry["padding"] = tuple(rng.integers(-1, 4, 4).tolist())
    in_type, out_type = rng.choice(["u1", "i1"], 2)
    x = anything(rng, in_type, (2, groups * channels, *rng.integers(7, 12, 2)))
    weights = anything(rng, "i1", (groups * filters, channels, *taps))
    input_zero, output_zero = anything(rng, in_type), anything(rng, out_type)
    scales, bias = 2.0 ** rng.integers(-7, -4, len(weights)), rng.integers(-99, 99, len(weights))
    chain = rng.choice(["", "relu"])

    v = conv2d(x.astype(int) - input_zero, weights, **geometry) * (0.5 * scales[:, None, None])
    v += bias[:, None, None]
    output_scale = 2 ** np.ceil(np.log2(v.std() / 64))
    expected = rounded((np.maximum(v, 0) if chain else v) / output_scale + output_zero, out_type)
    with narrow_storage(dev, "words" not in kernel):
        found = convolve(
            dev,
            x,
            weights,
            rng.choice(["nchw", "nhwc"]),
            bias=bias,
            post_ops=chain,
            out_dtype=out_type,
            impl=kernel if kernel in IMPLS else "glsl",
            input_scale=0.5,
            input_zero_point=input_zero,
            weight_scales=scales,
            output_scale=output_scale,
            output_zero_point=output_zero,
            **geometry,
        )
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("impl", IMPLS)
@pytest.mark.parametrize(("dtype", "zero", "layout"), [("u1", 255, "nhwc"), ("i1", -128, "nchw")])
def test_an_input_zero_point_keeps_sums_exact(dev, impl, dtype, zero, layout):
    rng = np.random.default_rng(0)
    x, weights = anything(rng, dtype, (1, 32, 5, 6)), anything(rng, "i1", (5, 32, 3, 3))
    bias = np.full(5, 2**30 + 1, np.int32)
    options = {"bias": bias, "padding": (1, 1, 1, 1)}
    found = convolve(dev, x, weights, layout, input_zero_point=zero, out_dtype="s32", impl=impl, **options)
    np.testing.assert_array_equal(found, conv2d(x.astype(int) - zero, weights, **options))


@pytest.mark.parametrize("impl", IMPLS)
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"input_scale": 3}, 3 * 10 + 1),
        ({"weight_scales": [-2]}, -2 * 10 + 1),
        ({"output_scale": 2}, 6),  # 5.5 rounds to even
        ({"output_zero_point": -4}, 7),
    ],
)
def test_each_option_works_alone_on_an_s32_output(dev, impl, options, expected):
    one = np.ones((1, 1, 1, 1), np.int8)
    assert convolve(dev, 5 * one, 2 * one, bias=[1], out_dtype="s32", impl=impl, **options).item() == expected


@pytest.mark.parametrize("impl", IMPLS)
@pytest.mark.parametrize("bias_type", [np.float16, ml_dtypes.bfloat16])
def test_floats_take_scales_and_a_16_bit_bias(dev, impl, bias_type):
    x, weights = np.full((1, 1, 1, 1), 3, np.float16), np.ones((2, 1, 1, 1), np.float16)
    options = {"weight_scales": [2, -4], "output_scale": 0.25, "output_zero_point": 100, "out_dtype": "u8"}
    found = convolve(dev, x, weights, bias=np.array([0.5, -1.25], bias_type), impl=impl, **options)
    assert found.ravel().tolist() == [126, 47]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input_scale": 0}, "input_scale must be finite, non-zero"),
        ({"output_scale": np.inf}, "output_scale must be finite"),
        ({"output_scale": 1e-40}, "within f32's range, not 1e-40"),
        ({"weight_scales": [1, 1, np.nan, 1]}, r"not nan \(output channel 2\)"),
        ({"weight_scales": [1, 2]}, r"weight_scales must be one number or have the shape \(4,\)"),
        ({"input_scale": 1e30, "weight_scales": 1e30}, "too large for f32"),
        ({"input_scale": "0.5"}, "input_scale must hold real numbers"),
        ({"input_zero_point": [1, 2]}, "input_zero_point must be one number"),
        ({"input_zero_point": 0.5}, "input_zero_point must be a whole number"),
        ({"output_zero_point": np.nan}, "output_zero_point must be a whole number"),
        ({"input_zero_point": -1}, "from 0 to 255 for an input of u8, not -1"),
        ({"output_zero_point": 128, "out_dtype": "s8"}, "from -128 to 127 for an output of s8"),
        ({"input_zero_point": 1, "weights": np.ones((4, 2, 1, 1), "f4")}, "needs s8 weights, not f32"),
    ],
)
def test_bad_values_are_named(dev, options, message):
    with pytest.raises(vkiln.ArgumentError, match=message):
        convolve(dev, np.ones((1, 2, 1, 1), "u1"), **{"weights": np.ones((4, 2, 1, 1), "i1")} | options)
