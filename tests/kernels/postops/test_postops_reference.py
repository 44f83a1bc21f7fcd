"""The NumPy reference against known answers."""

import numpy as np

from vkiln.kernels.postops.reference import Stage, parse, post_ops


def test_stages_apply_in_order():
    v, old = np.array([-3.0]), np.array([2.0])
    assert (post_ops("sum+relu", v, old=old), post_ops("relu+sum", v, old=old)) == (0, 2)


def test_functions_do_not_overflow_inside():
    assert post_ops("gelu_tanh", np.array([-100, -14, 14, 100])).tolist() == [0, 0, 14, 100]
    assert post_ops("soft_relu:1", np.array([1000])) == 1000


def test_every_spelling_of_a_stage():
    assert parse("Eltwise_Clip_v2_dst:-1e+1:2:3+BINARY_add:s8:per_oc:axb+prelu:12+sum:2:5+mul") == [
        Stage("clip", -10, 2, 3),
        Stage("add", dtype="s8", mask=2, layout="axb"),
        Stage("prelu", mask=12),
        Stage("sum", b=5, scale=2),
        Stage("mul"),
    ]
