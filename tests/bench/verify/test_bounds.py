"""The bounds must hold all that honest f32 arithmetic gives, and little else."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ml_dtypes import bfloat16

from vkiln.bench.core.data import Data
from vkiln.bench.core.interval import Interval
from vkiln.bench.ops.common.chain_bounds import through_chain
from vkiln.bench.ops.common.chains import INVERTIBLE_STAGES, LOSSY_STAGES
from vkiln.bench.verify.bounds import summed
from vkiln.kernels.postops.reference import BINARY, ELTWISE, parse, post_ops

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
STAGES = LOSSY_STAGES + INVERTIBLE_STAGES


def test_the_built_in_chains_use_every_stage():
    assert {stage.name for stage in parse("+".join(STAGES))} == {"sum", *ELTWISE, *BINARY}


@given(
    st.lists(st.sampled_from(STAGES), min_size=1, max_size=8), st.sampled_from(["exact", "random", "special"])
)
def test_rounding_after_every_stage_stays_in_bounds_from_anywhere_in_the_input(stages, kind):
    data = Data(kind)
    x, old = data.array(500, scale=3), data.array(500)
    operands = {at: data.array(500) for at, stage in enumerate(stages) if stage in BINARY}
    start = Interval.around(x, 0.25)
    allowed = through_chain("+".join(stages), start, list(operands.values()), old)
    v = (x + data.rng.uniform(-0.25, 0.25, 500)).astype(np.float32)
    for at, stage in enumerate(stages):
        v = post_ops(stage, v, [operands.get(at)], old).astype(np.float32)
    assert allowed.holds(v).all()


@pytest.mark.parametrize("stage", STAGES)
def test_an_error_of_a_thousandth_is_out_of_bounds(stage):
    x, other = np.linspace(0.1, 3, 50, dtype=np.float32), np.full(50, 1.3, np.float32)
    right = post_ops(stage, x, [other], other)
    allowed = through_chain(stage, Interval.around(x), [other], other)
    assert not allowed.holds(right + 1e-3 * (abs(right) + 1)).any()


@pytest.mark.parametrize(
    "stage", ["gelu_erf", "gelu_tanh", "mish", "swish:2", "swish:-1", "hardswish:0.25:0.5"]
)
def test_a_turning_point_inside_the_range_is_found(stage):
    values = post_ops(stage, np.linspace(-4, 4, 100_001))
    allowed = through_chain(stage, Interval.around([0.0], 4))
    np.testing.assert_allclose([allowed.low[0], allowed.high[0]], [values.min(), values.max()], atol=3e-5)


def test_a_step_is_open_only_where_the_input_straddles_it():
    allowed = through_chain("round+ge", Interval.around([0.4, 0.5, 0.6], 1e-6), [np.ones(3)])
    assert (allowed.low.tolist(), allowed.high.tolist()) == ([0, 0, 1], [0, 1, 1])


def test_whole_numbers_are_allowed_no_error():
    total = np.array([-7.0, 1000.0])
    sums = summed(total, abs(total) + 50, terms=1600, whole=True)
    allowed = through_chain("mul+linear:0.5:1+relu", sums, [np.array([-3, 2])])
    assert allowed.low.tolist() == allowed.high.tolist() == [11.5, 1001]


def test_nan_passes_only_where_it_is_due():
    allowed = Interval.around([1.0, np.nan, np.inf], 1e30)
    assert allowed.holds(np.array([np.nan] * 3)).tolist() == [False, True, False]
    assert allowed.holds(np.array([0.0] * 3)).tolist() == [True, False, False]


def test_storing_rounds_to_even_and_saturates():
    stored = Interval.around([127.6, 300, -128.6, -1e10, 0.5, 1.5, 2.5, np.nan]).stored(np.int8)
    assert stored.low.tolist() == stored.high.tolist() == [127, 127, -128, -128, 0, 2, 2, 0]
    assert Interval.around([1 + 2**-8, 1 + 3 * 2**-8]).stored(bfloat16).low.tolist() == [1, 1 + 2**-6]


@pytest.mark.parametrize(
    ("chain", "low", "high", "operands", "possible"),
    [
        ("prelu", -1, 1, [-np.inf], 0.5),
        ("gelu_tanh", -np.inf, -1, [], -1e-30),
        ("hardswish:0.25:0.5+ge", -np.inf, -1, [0], 1),
        ("pow:1:-3", 0, 1, [], np.inf),
    ],
)
def test_values_beside_a_nan_or_a_pole_are_allowed(chain, low, high, operands, possible):
    start = Interval(np.array([low], float), np.array([high], float), np.array([False]))
    with np.errstate(all="ignore"):
        allowed = through_chain(chain, start, [np.array([each]) for each in operands])
    assert allowed.holds(np.array([possible])).all()
