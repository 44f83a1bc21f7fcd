"""The NumPy reference against known answers."""

import numpy as np

from vkiln.kernels.pool.reference import pool2d

COUNTING = np.arange(1.0, 17).reshape(1, 1, 4, 4)


def test_padding_in_pooling():
    window = (3, 3), (2, 2), (1, 1)
    assert pool2d(-COUNTING, "max", *window).tolist() == [[[[-1, -2], [-5, -6]]]]
    assert (9 * pool2d(COUNTING, "avg", *window)).round(9).tolist() == [[[[14, 30], [57, 99]]]]
    assert pool2d(COUNTING, "avg", *window, count_include_pad=False).tolist() == [[[[3.5, 5], [9.5, 11]]]]
    # The last window holds one pixel and three of padding. The rest of it overhangs, and does not count.
    assert pool2d(COUNTING, "avg", *window, ceil_mode=True)[0, 0, 2, 2] == 16 / 4
