"""The built-in kernels on a device that reports little more than Vulkan promises."""

from collections import OrderedDict
from dataclasses import replace
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vkiln
from vkiln.bench.ops.probes import cases as probes
from vkiln.bench.verify.case_runner import verify_case
from vkiln.kernels.conv.reference import conv2d
from vkiln.kernels.pool.reference import pool2d
from vkiln.kernels.postops.reference import post_ops

MINIMUM = {
    "max_compute_work_group_invocations": 128,
    "max_compute_work_group_size": (128, 128, 64),
    "max_compute_shared_memory_size": 16 << 10,
    "max_push_constants_size": 128,
}
F16_ARITHMETIC = {"shaderFloat16", "shaderSignedZeroInfNanPreserveFloat16", "shaderRoundingModeRTEFloat16"}
NARROW = {*F16_ARITHMETIC, "shaderInt8", "shaderInt16", "storageBuffer8BitAccess", "storageBuffer16BitAccess"}
NARROW_TYPES = [np.float16, ml_dtypes.bfloat16, np.int8, np.uint8]
IMPLS = ["glsl", "opencl"]


@pytest.fixture
def lower(dev, monkeypatch):
    def lower(without=frozenset(), bindings=30):
        limits = vars(dev.info.limits) | MINIMUM | {"max_per_stage_descriptor_storage_buffers": bindings}
        info = replace(
            dev.info, limits=SimpleNamespace(**limits), features=dev.info.features - without, matrix_shapes=()
        )
        monkeypatch.setattr(dev, "info", info)
        # Kernels that other tests made were checked against the real limits.
        monkeypatch.setattr(dev, "_kernels", OrderedDict())

    return lower


def whole_numbers(shape, dtype=np.float32, seed=0):
    low = 0 if dtype == np.uint8 else -3
    return np.random.default_rng(seed).integers(low, 4, shape).astype(dtype)


def skip_without(dev, *features):
    if lacking := set(features) - dev.info.features:
        pytest.skip(f"{dev.info.name} lacks {', '.join(sorted(lacking))}")


@pytest.mark.parametrize(
    ("impl", "without"), [(None, NARROW), (None, F16_ARITHMETIC), ("opencl", F16_ARITHMETIC)]
)
def test_f16_that_is_only_stored_needs_no_f16_arithmetic(dev, lower, impl, without):
    if impl == "opencl":
        skip_without(dev, "storageBuffer16BitAccess", "shaderInt16")
    lower(without)
    conv = vkiln.Conv2d(dev, np.ones((8, 3, 5, 5), np.float16), padding=2, post_ops="relu", impl=impl)
    assert np.asarray(conv(dev.array(np.ones((1, 3, 32, 32), np.float16))))[0, 0, 16, 16] == 75


def test_variants_ask_for_no_more_than_their_types_need(dev, lower, library):
    lower(NARROW)
    for name in library.kernels:
        for variant in library.variants(name) if "matrix" not in name else []:
            if variant.get("STAGES", 4) != 4 or variant.get("layout") == "nhwc":
                continue
            missing = set(dev.missing(library.get(name, **variant)))
            assert not missing & F16_ARITHMETIC, (name, variant)
            if name.endswith("_words") or variant.get("dtype") == "f32":
                assert not missing, (name, variant)


def test_opencl_on_a_narrow_type_is_refused_by_name(dev, lower):
    lower(NARROW)
    with pytest.raises(vkiln.UnsupportedError, match="storageBuffer16BitAccess"):
        vkiln.Conv2d(dev, np.ones((4, 4, 1, 1), np.float16), impl="opencl")


@pytest.mark.parametrize("dtype", NARROW_TYPES)
def test_stores_by_words_leave_their_neighbours_alone(dev, lower, dtype):
    lower(NARROW)
    pool = vkiln.Pool2d(dev, "max", 1)

    @settings(max_examples=6)
    @given(st.integers(1, 40))
    def check(size):
        x = whole_numbers((1, 1, 1, size), dtype, size)
        for operation in (pool, vkiln.PostOps(dev, "")):
            memory = dev.array(np.full(size + 4, 9, dtype))
            operation(dev.array(x), out=memory[:size].reshape(x.shape))
            assert np.asarray(memory).tolist() == [*x.ravel().tolist(), 9, 9, 9, 9]

    check()


@pytest.mark.parametrize("impl", IMPLS)
@pytest.mark.parametrize("count", [5, 8, 32])
def test_stages_without_an_operand_take_no_binding(dev, lower, impl, count):
    if impl == "opencl":
        skip_without(dev, "storageBuffer8BitAccess", "shaderInt8")
    lower()
    chain = "+".join(["relu", "linear:1:-1"][i % 2] for i in range(count - 2)) + "+add+mul"
    x, operands = (
        30 * whole_numbers((1, 2, 3, 5), np.int8),
        [whole_numbers((1, 2, 1, 1), seed=i) for i in (2, 3)],
    )
    ops = vkiln.PostOps(dev, chain, impl=impl, out_dtype=np.float32)
    found = ops(dev.array(x), [dev.array(each) for each in operands])
    np.testing.assert_array_equal(found, post_ops(chain, x, operands))


def test_four_bindings_hold_a_convolution_or_a_chain_with_two_operands(dev, lower):
    lower(bindings=4)
    x, weights = whole_numbers((1, 4, 5, 5)), whole_numbers((4, 4, 3, 3))
    on_device = dev.array(x)
    np.testing.assert_array_equal(vkiln.Conv2d(dev, weights)(on_device), conv2d(x, weights))
    chain = "relu+add+abs+mul+relu"
    np.testing.assert_array_equal(
        vkiln.PostOps(dev, chain)(on_device, [on_device] * 2), post_ops(chain, x, [x] * 2)
    )


@pytest.mark.parametrize("impl", IMPLS)
def test_more_operands_than_bindings_are_refused_by_name(dev, lower, impl):
    lower()
    x = dev.zeros((1, 1, 1, 4), np.float32)
    with pytest.raises(vkiln.UnsupportedError, match="maxPerStageDescriptorStorageBuffers is 30"):
        vkiln.PostOps(dev, "+".join(["add"] * 29), impl=impl)(x, [x] * 29)


@pytest.mark.parametrize("impl", IMPLS)
def test_small_workgroups_convolve(dev, lower, impl):
    lower()
    x, weights = whole_numbers((2, 16, 20, 21)), whole_numbers((40, 16, 7, 7))
    found = vkiln.Conv2d(dev, weights, stride=2, impl=impl)(dev.array(x))
    np.testing.assert_array_equal(found, conv2d(x, weights, stride=(2, 2)))


@pytest.mark.parametrize("shape", [(2, 67, 9, 35), (1, 2, 50, 60), (1, 3000, 1, 2)])
def test_small_workgroups_convert_pool_and_reduce(dev, lower, shape):
    lower()
    x = whole_numbers(shape)
    on_device = dev.array(x)
    np.testing.assert_array_equal(vkiln.Convert(dev, out_layout="nhwc")(on_device), x.transpose(0, 2, 3, 1))
    np.testing.assert_array_equal(
        vkiln.Pool2d(dev, "max", (1, 2))(on_device), pool2d(x, "max", (1, 2), (1, 2))
    )
    for axis in (None, 1, 3):
        np.testing.assert_array_equal(vkiln.Reduce(dev, "sum", axis)(on_device), x.sum(axis))


def test_small_workgroups_probe(dev, lower, library):
    lower()
    outcomes = {case.name: verify_case(case, dev, library).status for case in probes.cases(library)}
    assert outcomes == dict.fromkeys(["count", "add", "spin", "copy", "fma"], "passed") | dict.fromkeys(
        ["matrix-f16", "matrix-s8"], "skipped"
    )
