import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, valid_tuple_axes

import vkiln


@settings(max_examples=40)
@given(
    st.data(), st.sampled_from(["sum", "min", "max"]), st.sampled_from([np.float32, np.int32]), st.booleans()
)
def test_any_axes_equal_numpys(dev, library, data, op, dtype, keepdims):
    shape = data.draw(array_shapes(min_dims=0, max_dims=3, max_side=40) | st.just((300, 2, 290)))
    axis = data.draw(st.none() | valid_tuple_axes(len(shape)))
    x = np.random.default_rng(0).integers(-99, 99, shape).astype(dtype)
    y = np.asarray(vkiln.Reduce(dev, op, axis, keepdims, library=library)(dev.array(x)))
    np.testing.assert_array_equal(y, getattr(x, op)(axis, keepdims=keepdims), strict=True)


@pytest.mark.parametrize(
    ("values", "total"),
    [
        (np.int32([2**31 - 1] * 9000), 9000 * (2**31 - 1)),
        (np.float64([1, 2**-40, 2**-41]), 1 + 3 * 2**-41),
        (np.float16([60000] * 4), 240000),
        (np.float32([]), 0),
    ],
)
def test_sums_are_wide_enough(dev, library, values, total):
    assert np.asarray(vkiln.Reduce(dev, "sum", library=library)(dev.array(values))) == total


@pytest.mark.parametrize("op", ["min", "max"])
def test_nan_is_passed_on_from_anywhere(dev, library, op):
    x = dev.array(np.where(np.eye(100), np.nan, 1.0))
    assert np.isnan(vkiln.Reduce(dev, op, 1, library=library)(x)).all()


def test_more_groups_than_one_axis_holds(dev, library):
    x = np.arange(65_536 * 256 + 1, dtype=np.int32)
    work = vkiln.Reduce(dev, "max", axis=(), library=library).bind(
        dev.array(x), y := dev.zeros(x.shape, x.dtype)
    )
    dev.run(work)
    assert np.prod(work.steps[0].groups) > 65_535
    assert np.array_equal(y, x)


@pytest.mark.parametrize(
    ("op", "axis", "dtype", "cause"),
    [
        ("sum", 2, "f32", "axis 2"),
        ("min", 1, "f32", "no elements"),
        ("sum", 0, "u8", "uint8"),
        ("mean", 0, "f32", "op"),
    ],
)
def test_wrong_arguments_are_named(dev, library, op, axis, dtype, cause):
    with pytest.raises(vkiln.Error, match=cause):
        vkiln.Reduce(dev, op, axis, library=library)(dev.empty((3, 0), dtype))
