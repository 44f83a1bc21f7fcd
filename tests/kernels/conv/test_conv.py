import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vkiln
from vkiln.kernels.conv.reference import conv2d
from vkiln.kernels.postops.reference import post_ops, store

IMPLS = ["opencl", "glsl", "matrix"]
LAYOUTS = ["nchw", "nhwc"]


def to_layout(array, layout):
    return array.transpose(0, 2, 3, 1) if layout == "nhwc" else array


def convolve(dev, x, weights, layout="nchw", operands=(), old=None, **options):
    """Takes and returns NCHW, whatever the layout on the device."""
    conv = vkiln.Conv2d(dev, weights, layout=layout, **options)
    x, *operands = (dev.array(to_layout(array, layout)) for array in (x, *operands))
    out = conv.empty_output(x)
    out.write(np.full(out.shape, 77, out.dtype) if old is None else to_layout(old, layout))
    result = np.asarray(conv(x, operands, out))
    return result.transpose(0, 3, 1, 2) if layout == "nhwc" else result


def integers(shape, dtype, seed=0, most=3):
    return np.random.default_rng(seed).integers(-most, most + 1, shape).astype(dtype)


@pytest.mark.parametrize("impl", IMPLS)
@settings(max_examples=12)
@given(data=st.data())
def test_any_geometry_is_exact_on_integers(dev, impl, data):
    rng = np.random.default_rng(data.draw(st.integers(0, 2**32)))
    layout, groups = rng.choice(LAYOUTS), int(rng.choice([1, 1, 2, 3]))
    channels, filters = rng.choice([1, 1, 3, 8, 12, 17]), rng.choice([1, 4, 7, 20])
    taps, stride, dilation = (tuple(rng.integers(1, most, 2).tolist()) for most in (6, 4, 3))
    padding = tuple(rng.integers(-1, 4, 4).tolist())
    size = (np.array(taps) - 1) * dilation + rng.integers(3, 12, 2)
    x = integers((rng.integers(1, 4), groups * channels, *size), np.float16)
    weights, bias = (
        integers((groups * filters, channels, *taps), np.float16, 1),
        integers(groups * filters, "f4", 2),
    )
    options = {"bias": bias, "stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    found = convolve(dev, x, weights, layout, impl=impl, out_dtype=np.float32, **options)
    np.testing.assert_array_equal(found, conv2d(x, weights, **options))


@pytest.mark.parametrize("impl", IMPLS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_padding_with_stride(dev, impl, layout):
    x = np.arange(1, 17, dtype=np.float16).reshape(1, 1, 4, 4)
    found = convolve(dev, x, np.ones((1, 1, 3, 3), np.float16), layout, stride=2, padding=1, impl=impl)
    assert found[0, 0].tolist() == [[14, 30], [57, 99]]


@pytest.mark.parametrize("impl", IMPLS)
def test_f16_is_summed_in_f32(dev, impl):
    weights = np.array([256, 256, -256, -255], np.float16).reshape(1, 4, 1, 1)
    assert convolve(dev, np.full((1, 4, 1, 1), 256, np.float16), weights, impl=impl).item() == 256


@pytest.mark.parametrize("impl", IMPLS)
@pytest.mark.parametrize(("chain", "expected"), [("sum+relu", 0), ("relu+sum", 2)])
def test_stages_apply_in_order(dev, impl, chain, expected):
    one = np.ones((1, 1, 1, 1), np.float16)
    assert convolve(dev, -3 * one, one, old=2 * one, post_ops=chain, impl=impl).item() == expected


@pytest.mark.parametrize("impl", IMPLS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_chain_is_fused(dev, impl, layout):
    x, weights = integers((2, 8, 9, 7), np.float16), integers((12, 8, 5, 5), np.float16, 1)
    bias, old = integers(12, np.float16, 2), integers((2, 12, 9, 7), np.float16, 3)
    operands = [integers((1, 12, 1, 1), np.float32, 4), integers(old.shape, np.int8, 5)]
    chain = "mul+add+sum:2:1+relu"
    found = convolve(dev, x, weights, layout, operands, old, bias=bias, padding=2, post_ops=chain, impl=impl)
    expected = post_ops(chain, conv2d(x, weights, bias, padding=(2, 2, 2, 2)), operands, old)
    np.testing.assert_array_equal(found, store(expected, np.float16))


@pytest.mark.parametrize("impl", IMPLS)
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_integer_sums_keep_all_their_bits(dev, impl, dtype):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 256, (1, 32, 5, 6)).astype(dtype)
    weights, bias = rng.integers(-128, 128, (5, 32, 3, 3), np.int8), np.full(5, 2**30 + 1, np.int32)
    found = convolve(dev, x, weights, "nhwc", bias=bias, padding=1, out_dtype=np.int32, impl=impl)
    np.testing.assert_array_equal(found, conv2d(x, weights, bias, padding=(1, 1, 1, 1)))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("channels", "stride", "dilation"), [(8, 1, 1), (6, 2, 1), (5, 1, 2)])
def test_depthwise(dev, layout, channels, stride, dilation):
    x = integers((2, channels, 9, 11), ml_dtypes.bfloat16)
    weights = integers((channels, 1, 3, 3), ml_dtypes.bfloat16, 1)
    options = {"stride": (stride,) * 2, "padding": (1,) * 4, "dilation": (dilation,) * 2, "groups": channels}
    np.testing.assert_array_equal(convolve(dev, x, weights, layout, **options), conv2d(x, weights, **options))


@pytest.mark.parametrize(
    ("impl", "tile"),
    [("opencl", "8x1w16x16d4"), ("glsl", "8x2w16x8d2"), ("matrix", "4x4w4x1d1"), ("matrix", "2x3w2x1d2s2")],
)
def test_the_tiles_of_a_gpu_are_right_too(dev, impl, tile):
    x, weights = integers((2, 32, 19, 17), np.float16), integers((40, 32, 3, 3), np.float16, 1)
    found = convolve(dev, x, weights, "nhwc", padding=1, impl=impl, tile=tile)
    np.testing.assert_array_equal(found, conv2d(x, weights, padding=(1, 1, 1, 1)))


@pytest.mark.parametrize("impl", IMPLS)
@pytest.mark.parametrize(("taps", "dilation"), [((1, 67), 1), ((2, 3), 2000)])
def test_filters_too_wide_for_one_strip(dev, impl, taps, dilation):
    x = integers((1, 8, 2, (taps[1] - 1) * dilation + 9), np.float16)
    weights = integers((4, 8, *taps), np.float16, 1)
    found = convolve(dev, x, weights, dilation=(1, dilation), impl=impl)
    np.testing.assert_array_equal(found, conv2d(x, weights, dilation=(1, dilation)))


@pytest.mark.parametrize("impl", IMPLS)
def test_a_very_long_sum(dev, impl):
    x, weights = integers((1, 300_000, 1, 1), np.float16), integers((1, 300_000, 1, 1), np.float16, 1)
    assert convolve(dev, x, weights, impl=impl, out_dtype="f32").item() == conv2d(x, weights).item()


def test_more_workgroups_than_one_axis_holds(dev):
    x, weights = integers((1, 2 * 66_000, 1, 1), np.float32), integers((66_000, 2, 1, 1), np.float32, 1)
    found = convolve(dev, x, weights, groups=66_000, impl="glsl", tile="2x1w32x2d1")
    np.testing.assert_array_equal(found, conv2d(x, weights, groups=66_000))


@pytest.mark.parametrize("impl", IMPLS)
def test_nan_reaches_only_the_outputs_that_see_it(dev, impl):
    x, weights = integers((2, 3, 6, 6), np.float16), np.ones((2, 3, 3, 3), np.float16)
    x[0, 1, 5, 5] = x[1, 0, 2, 0] = np.nan
    found = convolve(dev, x, weights, padding="same", impl=impl)
    np.testing.assert_array_equal(found, conv2d(x, weights, padding=(1, 1, 1, 1)))


def test_an_empty_batch_gives_an_empty_output(dev):
    assert convolve(dev, np.zeros((0, 2, 4, 4), "f4"), np.ones((3, 2, 3, 3), "f4")).shape == (0, 3, 2, 2)


WEIGHTS = np.ones((4, 2, 3, 3), np.float32)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": WEIGHTS[0]}, r"\(out, in / groups, kh, kw\)"),
        ({"weights": WEIGHTS.astype("f8")}, "weights has the type float64"),
        ({"bias": np.ones(3, "f4")}, r"bias must have the shape \(4,\)"),
        ({"bias": np.ones(4, complex)}, "bias must hold real numbers"),
        ({"weights": WEIGHTS.astype("i1"), "bias": [2**31, 0, 0, 0]}, "s32|int32"),
        ({"stride": 0}, "stride must be from 1"),
        ({"stride": 1.5}, "stride must be a whole number"),
        ({"padding": -1}, "padding must be from 0"),
        ({"padding": (1, 2, 3)}, "top, bottom, left, right"),
        ({"padding": "same", "stride": 2}, "needs a stride of 1"),
        ({"groups": 3}, "groups must divide"),
        ({"layout": "nchv"}, "Did you mean 'nchw'"),
        ({"impl": "cuda"}, "Unknown impl"),
        ({"impl": "matrix"}, "no cooperative matrices of f32"),
        ({"out_dtype": "f8"}, "out_dtype has the type float64"),
        ({"tile": "big"}, "tile must look like"),
        ({"tile": "99x99w1x1d1"}, "does not suit"),
    ],
)
def test_bad_options_are_named(dev, options, message):
    with pytest.raises(vkiln.Error, match=message):
        vkiln.Conv2d(dev, **{"weights": WEIGHTS} | options)


def test_bad_tensors_are_named(dev):
    conv, x = vkiln.Conv2d(dev, WEIGHTS[:2], padding=1), dev.zeros((1, 2, 4, 4), np.float32)
    for call, message in [
        (lambda: conv(np.zeros((1, 2, 4, 4), "f4")), "must be a device array"),
        (lambda: conv(x.reshape(2, 4, 4)), "4 axes NCHW"),
        (lambda: conv(x.reshape(1, 4, 2, 4)), "x has 4 channels"),
        (lambda: conv(dev.zeros(x.shape, np.float16)), "With f32 weights, x has the type float16"),
        (lambda: conv(x, out=dev.zeros((1, 2, 4, 5), np.float32)), r"out is float32 of shape \(1, 2, 4, 5\)"),
        (lambda: conv(x, out=dev.zeros(x.shape, np.float16)), "out is float16"),
        (lambda: conv(x, out=x), "out overlaps x"),
        (lambda: conv.bind(x), "needs out="),
        (lambda: vkiln.Conv2d(dev, WEIGHTS)(x.reshape(1, 2, 2, 8)), "covers 3×3"),
        (lambda: vkiln.Conv2d(dev, WEIGHTS, post_ops="sum")(x), "needs out="),
    ]:
        with pytest.raises(vkiln.Error, match=message):
            call()
