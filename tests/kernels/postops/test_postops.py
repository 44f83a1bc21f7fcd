import ml_dtypes
import numpy as np
import pytest

import vkiln
from vkiln.kernels.postops.reference import post_ops

pytestmark = pytest.mark.parametrize("impl", ["glsl", "opencl"])

ELTWISE = [
    *(
        "relu",
        "relu:0.25",
        "elu:1.5",
        "linear:2:-1",
        "clip:-1:2",
        "gelu_erf",
        "gelu_tanh",
        "swish:1.5",
        "mish",
    ),
    *("soft_relu:2", "soft_relu:-1", "hardsigmoid:0.2:0.5", "hardswish:0.2:0.5", "abs", "exp", "log", "sqrt"),
    *("square", "tanh", "logistic", "round:0:0:3", "pow:2:2", "pow:1:-3", "pow:1:0.5", "pow:1:0", "pow:1:11"),
    *("gelu", "sigmoid", "silu", "relu6", "leaky_relu", "leaky_relu:0.2", "softplus", "hardtanh"),
    *("logsigmoid", "selu", "identity"),
]


def apply(dev, impl, chain, x, operands=(), **options):
    x = np.asarray(x, getattr(x, "dtype", np.float32))
    run = vkiln.PostOps(dev, chain, impl=impl, **options)
    return np.asarray(run(dev.array(x), [dev.array(operand) for operand in operands]))


@pytest.mark.parametrize("chain", ELTWISE)
def test_eltwise_is_accurate_near_zero_and_at_the_ends(dev, impl, chain):
    sizes = np.concatenate([np.geomspace(1e-3, 30, 200), [0, 0.5, 1.5, 2.5, 1000, np.inf, np.nan, 1]])
    x = np.concatenate([sizes, -sizes]).astype(np.float32)
    with np.errstate(over="ignore"):
        expected = post_ops(chain, x).astype(np.float32)
    np.testing.assert_allclose(apply(dev, impl, chain, x), expected, rtol=2e-5, atol=3e-7)


def test_functions_do_not_overflow_inside(dev, impl):
    np.testing.assert_allclose(
        apply(dev, impl, "gelu_tanh", [-100, -14, 14, 100]), [0, 0, 14, 100], atol=1e-30
    )
    assert apply(dev, impl, "soft_relu:1", [100]).tolist() == [100]


@pytest.mark.parametrize(
    "chain", ["add", "sub", "mul", "div", "min", "max", "ge", "gt", "le", "lt", "eq", "ne", "prelu"]
)
def test_binary_stages_follow_ieee(dev, impl, chain):
    values = np.array([-np.inf, -2, 0, 0.5, 4, np.inf, np.nan, -0.0], np.float32)
    x, operand = np.repeat(values, 8), np.tile(values, 8)
    np.testing.assert_array_equal(apply(dev, impl, chain, x, [operand]), post_ops(chain, x, [operand]))


@pytest.mark.parametrize("shape", [(2, 4, 3, 8), (3, 5, 2, 7)])
@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_every_broadcast_mask_with_every_type(dev, impl, layout, shape):
    rng = np.random.default_rng(0)
    dtypes = [np.float32, np.float16, ml_dtypes.bfloat16, np.int8, np.uint8, np.int32]
    operands = [
        rng.integers(
            -100,
            100,
            [size if mask >> "nchw".index(axis) & 1 else 1 for axis, size in zip(layout, shape, strict=True)],
        ).astype(dtypes[mask % 6])
        for mask in range(16)
    ]
    chain = "+".join(
        f"add:{['f32', 'f16', 'bf16', 's8', 'u8', 's32'][mask % 6]}:{mask}" for mask in range(16)
    )
    x = rng.integers(-9, 9, shape).astype(np.float32)
    np.testing.assert_array_equal(
        apply(dev, impl, chain, x, operands, layout=layout), post_ops(chain, x, operands)
    )


@pytest.mark.parametrize("shape", [(7,), (3, 8), (2, 3, 5), (2, 3, 2, 3, 4), (2, 3, 2, 2, 3, 4)])
def test_every_mask_in_other_ranks(dev, impl, shape):
    rng, masks = np.random.default_rng(0), range(2 ** len(shape))
    for some in (masks[first : first + 16] for first in masks[::16]):
        operands = [
            rng.integers(-99, 99, [size if mask >> at & 1 else 1 for at, size in enumerate(shape)], np.int8)
            for mask in some
        ]
        found = apply(dev, impl, "+".join(f"add:s8:{mask}" for mask in some), np.zeros(shape, "f4"), operands)
        np.testing.assert_array_equal(found, sum(operands, np.zeros(shape)))


def test_an_operand_with_all_six_axes_reversed(dev, impl):
    operand = np.arange(288, dtype=np.float32).reshape(4, 3, 2, 2, 3, 2)
    found = apply(dev, impl, "add:f32:per_tensor:fedcba", np.zeros(operand.T.shape, "f4"), [operand])
    np.testing.assert_array_equal(found, operand.T)


def test_select_keeps_the_value_where_the_condition_is_not_zero(dev, impl):
    x = np.array([[1, np.nan, np.inf, 4, np.nan]] * 2, np.float32)
    other, condition = np.array([[-np.inf], [7]], np.float16), np.array([[1, 0, 0, -128, 2]], np.int8)
    found = apply(dev, impl, "linear:2+select:f16.1:2+linear:1:1", x, [other, condition])
    np.testing.assert_array_equal(found, [[3, -np.inf, -np.inf, 9, np.nan], [3, 8, 8, 9, np.nan]])
    found = apply(dev, impl, "select+select", x, [other, condition, -other, (condition < 1).view("u1")])
    np.testing.assert_array_equal(found, [[np.inf, -np.inf, -np.inf, 4, np.inf], [-7, 7, 7, 4, -7]])


def test_sum_reinterprets_the_old_output(dev, impl):
    x, out = dev.zeros(3, np.float32), dev.array(np.array([255, 128, 5], np.uint8))
    vkiln.PostOps(dev, "sum:-1:10:s8", out_dtype="u8", impl=impl)(x, out=out)
    assert np.asarray(out).tolist() == [11, 138, 5]
    with pytest.raises(vkiln.Error, match="sizes differ"):
        vkiln.PostOps(dev, "sum:1:0:f16", out_dtype="u8", impl=impl)(x, out=out)


def test_broadcast_along_the_width_in_nhwc(dev, impl):
    operand = np.array([10, 20], np.float32).reshape(1, 1, 2, 1)
    found = apply(dev, impl, "add:f32:per_dim_3", np.zeros((1, 2, 2, 2), "f4"), [operand], layout="nhwc")
    assert found.ravel().tolist() == [10, 10, 20, 20, 10, 10, 20, 20]


def test_a_tag_gives_the_operand_its_own_layout(dev, impl):
    operand = np.arange(2 * 3 * 4 * 5, dtype=np.float32).reshape(2, 3, 4, 5)
    found = apply(dev, impl, "add:f32:per_tensor:abx", np.zeros((2, 4, 5, 3), "f4"), [operand], layout="nhwc")
    np.testing.assert_array_equal(found, operand.transpose(0, 2, 3, 1))


def test_32_stages_with_an_operand_each(dev, impl):
    if (limit := dev.info.limits.max_per_stage_descriptor_storage_buffers) < 37:
        pytest.skip(f"{dev.info.name} has only {limit} storage buffers")
    operands = [np.full(8, i, np.float32) for i in range(32)]
    chain = "+".join(["add", "max", "sub", "add"] * 8)
    x = np.arange(8, dtype=np.float32)
    np.testing.assert_array_equal(apply(dev, impl, chain, x, operands), post_ops(chain, x, operands))


def test_stages_share_an_index_only_if_their_operands_are_broadcast_alike(dev, impl):
    rng, shapes = np.random.default_rng(0), [(1, 4, 1), (1, 1, 4), (1, 4, 1), (4, 1, 4)]
    x, *operands = (rng.integers(-9, 9, shape).astype(np.float32) for shape in [(4, 4, 4), *shapes * 4])
    chain = "+".join(["add", "sub", "add", "linear:-1", "sub"] * 4)
    np.testing.assert_array_equal(apply(dev, impl, chain, x, operands), post_ops(chain, x, operands))


def test_integers_saturate_and_round_to_even(dev, impl):
    x = [127.6, 300, -128.6, -1e10, 0.5, 1.5, 2.5, np.nan, np.inf]
    assert apply(dev, impl, "", x, out_dtype=np.int8).tolist() == [127, 127, -128, -128, 0, 2, 2, 0, 127]
    assert apply(dev, impl, "", x, out_dtype=np.uint8).tolist() == [128, 255, 0, 0, 0, 2, 2, 0, 255]
    assert apply(dev, impl, "", [3e9, -3e9, np.nan], out_dtype=np.int32).tolist() == [2**31 - 1, -(2**31), 0]


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_bytes_round_as_numpy_does_at_every_tie(dev, impl, dtype):
    halves = np.arange(-300, 300, 0.5, np.float32)
    ends = np.float32([2**23, -(2**24), 3e38, -3e38, np.inf, -np.inf, np.nan, -np.nan])
    x = np.concatenate([halves, np.nextafter(halves, np.inf), np.nextafter(halves, -np.inf), ends])
    expected = np.nan_to_num(np.rint(x)).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    np.testing.assert_array_equal(apply(dev, impl, "", x, out_dtype=dtype), expected)


def test_bf16_rounds_to_even_and_keeps_nan(dev, impl):
    x = np.array([0x3F808000, 0x3F818000, 0x7F7FFFFF, 0x7F800001, 0x7FFFFFFF], np.uint32).view(np.float32)
    found = apply(dev, impl, "", x, out_dtype=ml_dtypes.bfloat16)
    assert found.view(np.uint16)[:3].tolist() == [0x3F80, 0x3F82, 0x7F80]
    assert np.isnan(found[3:].astype(np.float32)).all()


def test_f16_rounds_as_numpy_does_at_every_value_and_tie(dev, impl):
    every = np.arange(2**16).astype(np.uint16).view(np.float16)
    np.testing.assert_array_equal(apply(dev, impl, "", every, out_dtype=np.float32), every.astype(np.float32))
    finite = np.append(every[:0x7C00].astype(np.float32), np.float32(65536))
    ties = (finite[:-1] + finite[1:]) / 2
    x = np.concatenate(
        [finite, ties, np.nextafter(ties, 0), -np.nextafter(ties, np.inf), np.float32([1e30, np.inf, np.nan])]
    )
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(apply(dev, impl, "", x, out_dtype=np.float16), x.astype(np.float16))


def test_in_place_on_more_groups_than_one_axis_holds(dev, impl, monkeypatch):
    monkeypatch.setattr("vkiln.kernels.launch.GROUPS_PER_AXIS", 1000)
    x = dev.zeros((1, 1, 1, 4_194_241), np.float32)
    assert (np.asarray(vkiln.PostOps(dev, "linear:1:1", impl=impl)(x, out=x)) == 1).all()


def test_wrong_operands_are_named(dev, impl):
    whole = dev.zeros((2, 4, 2, 2), np.float32)
    x, gain = whole[:1], dev.zeros((1, 4, 1, 1), np.float32)
    for chain, operands, out, message in [
        ("add+relu", [], None, r"takes 1 operands \(for add\), not 0"),
        ("add", gain, None, "must be a list"),
        ("add", [np.zeros((1, 4, 1, 1), "f4")], None, "must be a device array"),
        ("add", [gain.reshape(4)], None, "4 axes"),
        ("add", [gain.reshape(1, 1, 4, 1)], None, r"sizes of 1 or as in \(1, 4, 2, 2\)"),
        ("add:f32:16", [gain], None, "no such axis"),
        ("select", [gain, gain], None, "must have one of: s8, u8"),
        ("add:f16", [gain], None, "has the type f32, not f16"),
        ("add:f32:common", [gain], None, r"needs the shape \(1, 1, 1, 1\)"),
        ("add", [x.reshape(16)[:4].reshape(1, 4, 1, 1)], x, "overlaps out"),
        ("relu", [], whole.reshape(32)[4:20].reshape(x.shape), "out overlaps x"),
    ]:
        with pytest.raises(vkiln.Error, match=message):
            vkiln.PostOps(dev, chain, impl=impl)(x, operands, out)
