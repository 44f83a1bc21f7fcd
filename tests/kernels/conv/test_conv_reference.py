"""The NumPy reference against a known answer and against plain loops."""

from itertools import product

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from vkiln.kernels.conv.reference import conv2d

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
