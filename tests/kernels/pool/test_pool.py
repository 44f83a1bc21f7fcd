import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vkiln
from vkiln.bench.ops.pool.cases import case
from vkiln.bench.verify.case_runner import verify_case
from vkiln.kernels.pool.reference import pool2d
from vkiln.runtime.dtypes import DTYPES

pairs = st.tuples(st.integers(1, 4), st.integers(1, 4))


@st.composite
def windows(draw):
    size = draw(pairs)
    padding = tuple(draw(st.integers(0, side // 2)) for side in size)
    return size, draw(pairs), padding, draw(st.booleans()), draw(st.booleans())


@settings(max_examples=15)
@given(
    st.sampled_from(["max", "avg"]),
    st.sampled_from(["f32", "f16", "u8"]),
    st.tuples(st.integers(1, 2), st.sampled_from([3, 16]), st.integers(4, 9), st.integers(4, 9)),
    st.sampled_from(["nhwc", "nchw"]),
    windows(),
)
def test_any_window(dev, library, op, dtype, shape, layout, window):
    outcome = verify_case(case(op, dtype, shape, layout, window), dev, library)
    assert outcome.status == "passed", outcome.message


@given(st.integers(4, 12), windows())
def test_output_shape_equals_the_references(dev, library, side, window):
    x = np.zeros((1, 1, side, side))
    assert (
        vkiln.Pool2d(dev, "max", *window, library=library).output_shape(x.shape)
        == pool2d(x, "max", *window).shape
    )


def test_padding_never_wins_a_maximum(dev, library):
    x = dev.array(-np.arange(1, 17, dtype=np.float32).reshape(1, 1, 4, 4))
    assert np.asarray(vkiln.Pool2d(dev, "max", 3, 2, 1, library=library)(x)).tolist() == [
        [[[-1, -2], [-5, -6]]]
    ]


def test_more_groups_than_one_axis_holds(dev, library):
    x = np.random.default_rng(0).integers(0, 256, (1, 1, 2900, 2901), np.uint8)
    pool = vkiln.Pool2d(dev, "max", (1, 2), stride=1, library=library)
    work = pool.bind(dev.array(x), y := dev.zeros((1, 1, 2900, 2900), "u8"))
    dev.run(work)
    assert np.prod(work.groups) > 65_535
    assert np.array_equal(y, np.maximum(x[..., 1:], x[..., :-1]))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("mean", 2), "Unknown op"),
        (("max", 3, 1, 2), "half"),
        (("max", 5), "does not fit"),
        (("avg", 0), "from 1"),
    ],
)
def test_wrong_arguments_are_named(dev, library, arguments, cause):
    with pytest.raises(vkiln.Error, match=cause):
        vkiln.Pool2d(dev, *arguments, library=library)(dev.zeros((1, 1, 4, 4)))


@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16"])
@pytest.mark.parametrize("channels", [3, 8])
def test_nan_reaches_only_its_own_channels_maximum(dev, library, dtype, channels):
    x = np.random.default_rng(0).normal(size=(1, channels, 8, 8))
    x[0, 0, 1, 1], x[0, 1, 6, 6], x[0, 2, 3, 3], x[0, 1, :2, :2] = np.nan, -np.nan, np.inf, -np.inf
    x = x.astype(DTYPES[dtype])
    found = vkiln.Pool2d(dev, "max", 3, 2, 1, layout="nhwc", library=library)(
        dev.array(x.transpose(0, 2, 3, 1))
    )
    expected = pool2d(x, "max", (3, 3), (2, 2), (1, 1))
    np.testing.assert_array_equal(np.asarray(found).astype("f8").transpose(0, 3, 1, 2), expected)
