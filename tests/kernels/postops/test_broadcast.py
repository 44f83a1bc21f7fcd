import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from vkiln.kernels.postops.broadcast import find_runs
from vkiln.kernels.postops.notation import Stage


@given(
    sizes=st.tuples(*[st.integers(1, 4)] * 4),
    mask=st.integers(0, 15),
    layout=st.sampled_from(["nchw", "nhwc"]),
    tag=st.sampled_from(["nchw", "nhwc"]),
)
def test_runs_index_as_numpy_broadcasts(sizes, mask, layout, tag):
    size = dict(zip("nchw", sizes, strict=True))
    axes = "".join(axis for bit, axis in enumerate("nchw") if mask >> bit & 1)
    out, shape = tuple(size[a] for a in layout), tuple(size[a] if a in axes else 1 for a in tag)
    operand = np.arange(np.prod(shape)).reshape(shape).transpose([tag.index(axis) for axis in layout])
    runs = find_runs(Stage("add", "add", axes=axes, layout=tag), shape, out, layout)
    at = np.arange(np.prod(out))
    assert len(runs) <= 3
    found = sum((at // run.stride % run.length * run.operand_stride for run in runs), 0 * at)
    np.testing.assert_array_equal(found, np.broadcast_to(operand, out).ravel())
