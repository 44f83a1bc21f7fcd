import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from vkiln.bench.ops.common.four_axes import in_four_axes
from vkiln.kernels.postops.broadcast import find_runs
from vkiln.kernels.postops.notation import Operand
from vkiln.kernels.postops.tags import axis_order


@given(st.lists(st.integers(1, 3), min_size=1, max_size=6), st.data())
def test_runs_index_as_numpy_broadcasts(sizes, data):
    mask = data.draw(st.integers(0, 2 ** len(sizes) - 1))
    layout, tag = (data.draw(st.permutations(range(len(sizes)))) for _ in range(2))
    out, shape = tuple(sizes[a] for a in layout), tuple(sizes[a] if mask >> a & 1 else 1 for a in tag)
    operand = np.arange(np.prod(shape)).reshape(shape).transpose([tag.index(axis) for axis in layout])
    layout, tag = ("".join("abcdef"[axis] for axis in order) for order in (layout, tag))
    runs = find_runs(Operand(policy=mask, tag=tag), shape, out, layout, "It")
    at = np.arange(np.prod(out))
    found = sum((at // run.stride % run.length * run.operand_stride for run in runs), 0 * at)
    np.testing.assert_array_equal(found, np.broadcast_to(operand, out).ravel())


def test_tags_give_their_orders():
    for tag, order in [
        ("axb", (0,)),
        ("axb", (0, 2, 3, 4, 5, 1)),
        ("nwc", (0, 2, 1)),
        ("ndhwc", (0, 2, 3, 4, 1)),
    ]:
        assert axis_order(tag, (1,) * len(order), "It") == order


def test_per_oc_is_the_last_axis_of_a_matrix_product():
    assert find_runs(Operand(policy="per_oc"), (1, 1, 5), (2, 3, 5), "abx", "It", matmul=True) == [(1, 5, 1)]
    assert find_runs(Operand(policy="per_oc"), (1, 3, 1), (2, 3, 5), "abx", "It") == [(5, 3, 1)]


def test_chains_of_other_convolutions_are_restated_in_four_axes():
    assert in_four_axes("add:f16:6:nwc+relu+prelu:4", 3) == "add:f16:10:acdb+relu+prelu:8"
    assert in_four_axes("add:s8:30:acdeb+select:f32.8:16", 5) == "add:s8:14:acdb+select:f32.4:8"
    assert in_four_axes("add:f16:31+mul:f32:per_oc", 4) == "add:f16:15+mul:f32:per_oc"
