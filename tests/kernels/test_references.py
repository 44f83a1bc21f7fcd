"""The references against known answers and against plain loops."""

from itertools import product

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from vkiln.kernels.conv.reference import conv2d
from vkiln.kernels.pool.reference import pool2d
from vkiln.kernels.postops.reference import Stage, parse, post_ops

small = st.integers(1, 3)
pairs = st.tuples(small, small)
COUNTING = np.arange(1.0, 17).reshape(1, 1, 4, 4)


def test_padding_with_stride():
    y = conv2d(COUNTING, np.ones((1, 1, 3, 3)), stride=(2, 2), padding=(1, 1, 1, 1))
    assert y.tolist() == [[[[14, 30], [57, 99]]]]


@settings(max_examples=25)
@given(pairs, pairs, pairs, st.tuples(*[st.integers(-1, 2)] * 4), st.integers(1, 2))
def test_convolution_equals_its_definition(size, stride, dilation, padding, groups):
    rng = np.random.default_rng(0)
    x, weights = rng.integers(-9, 9, (2, 2 * groups, 9, 10)), rng.integers(-9, 9, (2 * groups, 2, *size))
    bias = rng.integers(-9, 9, 2 * groups)
    y = conv2d(x, weights, bias, stride, padding, dilation, groups)
    expected = np.zeros_like(y) + bias[:, None, None]
    for o, h, w, r, s in product(*map(range, (*y.shape[1:], *size))):
        row, column = (
            h * stride[0] + r * dilation[0] - padding[0],
            w * stride[1] + s * dilation[1] - padding[2],
        )
        if 0 <= row < 9 and 0 <= column < 10:
            expected[:, o, h, w] += x[:, o // 2 * 2 :][:, :2, row, column] @ weights[o, :, r, s]
    assert np.array_equal(y, expected)


def test_stages_apply_in_order():
    v, old = np.array([-3.0]), np.array([2.0])
    assert (post_ops("sum+relu", v, old=old), post_ops("relu+sum", v, old=old)) == (0, 2)


def test_functions_do_not_overflow_inside():
    assert post_ops("gelu_tanh", np.array([-100, -14, 14, 100])).tolist() == [0, 0, 14, 100]
    assert post_ops("soft_relu:1", np.array([1000])) == 1000


def test_every_spelling_of_a_stage():
    assert parse("Eltwise_Clip_v2_dst:-1e+1:2:3+BINARY_add:s8:per_oc:axb+prelu:12+sum:2:5+mul") == [
        Stage("clip", -10, 2, 3),
        Stage("add", dtype="s8", mask=2, layout="nhwc"),
        Stage("prelu", mask=12),
        Stage("sum", b=5, scale=2),
        Stage("mul"),
    ]


def test_padding_in_pooling():
    window = (3, 3), (2, 2), (1, 1)
    assert pool2d(-COUNTING, "max", *window).tolist() == [[[[-1, -2], [-5, -6]]]]
    assert (9 * pool2d(COUNTING, "avg", *window)).round(9).tolist() == [[[[14, 30], [57, 99]]]]
    assert pool2d(COUNTING, "avg", *window, count_include_pad=False).tolist() == [[[[3.5, 5], [9.5, 11]]]]
    # The last window holds one pixel and three of padding. The rest of it overhangs, and does not count.
    assert pool2d(COUNTING, "avg", *window, ceil_mode=True)[0, 0, 2, 2] == 16 / 4
