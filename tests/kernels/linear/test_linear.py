import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vkiln

IMPLS = ["opencl", "glsl", "matrix"]


def integers(shape, dtype, seed=0):
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(dtype)


@pytest.mark.parametrize("impl", IMPLS)
@settings(max_examples=5)
@given(leading=st.lists(st.integers(1, 7), max_size=3), inputs=st.integers(1, 70), outputs=st.integers(1, 40))
def test_any_sizes_are_exact_on_integers(dev, impl, leading, inputs, outputs):
    x, weights = integers((*leading, inputs), "f2"), integers((outputs, inputs), "f2", 1)
    bias = integers(outputs, "f4", 2)
    y = vkiln.Linear(dev, weights, bias, out_dtype="f32", impl=impl)(dev.array(x))
    np.testing.assert_array_equal(np.asarray(y), x.astype("f4") @ weights.astype("f4").T + bias, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16, np.int8])
def test_the_result_has_the_inputs_type_and_transposed_weights_are_read_by_value(dev, dtype):
    x, stored = integers((3, 9), dtype), integers((9, 5), dtype, 1)
    y = np.asarray(vkiln.Linear(dev, stored.T)(dev.array(x)))
    np.testing.assert_array_equal(y, (x.astype("f4") @ stored.astype("f4")).astype(dtype), strict=True)


@pytest.mark.parametrize("impl", IMPLS)
@pytest.mark.parametrize("shape", [(0, 6), (2, 0, 6)])
def test_an_empty_batch_gives_an_empty_result(dev, impl, shape):
    layer = vkiln.Linear(dev, np.ones((4, 6), "f2"), impl=impl)
    assert np.asarray(layer(dev.empty(shape, "f16"))).shape == (*shape[:-1], 4)


@pytest.mark.parametrize("impl", IMPLS)
def test_operands_broadcast_as_in_numpy_and_per_oc_is_the_last_axis(dev, impl):
    x, weights = integers((2, 3, 10), "f2"), integers((8, 10), "f2", 1)
    gain, position, mask, one = (integers(shape, "f4", 2) for shape in [(8,), (3, 8), (2, 3, 1), ()])
    layer = vkiln.Linear(dev, weights, post_ops="mul:f32:per_oc+add+mul+sub", impl=impl)
    y = layer(dev.array(x), [dev.array(each) for each in (gain, position, mask, one)])
    np.testing.assert_array_equal(np.asarray(y), (x @ weights.T * gain + position) * mask - one)


def test_scales_and_zero_points(dev):
    x, weights = integers((5, 33), int) + 130, integers((6, 33), "i1", 1)
    scales, bias = 2.0 ** np.arange(-3, 3), np.arange(6) / 4
    options = {"input_scale": 0.5, "input_zero_point": 130, "output_scale": 0.25, "output_zero_point": 7}
    layer = vkiln.Linear(dev, weights, bias, "relu", weight_scales=scales, **options)
    real = np.maximum(0.5 * scales * ((x - 130) @ weights.T) + bias, 0)
    expected = np.clip(np.rint(real / 0.25 + 7), 0, 255)
    np.testing.assert_array_equal(np.asarray(layer(dev.array(x.astype("u1")))), expected)


@pytest.mark.parametrize(
    ("weights", "x", "operands", "message"),
    [
        ((4, 6, 1, 1), (2, 6), [(4,)], r"weights must have the shape \(out, in\)"),
        ((4, 0), (2, 0), [(4,)], r"weights must have the shape \(out, in\)"),
        ((4, 6), (2, 4), [(4,)], r"take \(\.\.\., 6\)"),
        ((4, 6), (), [(4,)], "1 to 6 axes"),
        ((4, 6), (2, 6), [(2,)], r"needs sizes of 1 or as in \(2, 4\)"),
        ((4, 6), (2, 6), [(1, 2, 4)], "must have 2 axes"),
        ((4, 6), (2, 6), [], "takes 1 operands"),
    ],
)
def test_wrong_shapes_are_named(dev, weights, x, operands, message):
    with pytest.raises(vkiln.ArgumentError, match=message):
        layer = vkiln.Linear(dev, np.ones(weights, "f4"), post_ops="add")
        layer(dev.zeros(x, "f32"), [dev.zeros(shape, "f32") for shape in operands])
