"""Modules from clspv, as vkiln builds them and as other people do."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from vkiln.runtime.errors import ArgumentError, UnsupportedError

MODULES = ["opencl", "opencl_bare", "opencl_buffered", "opencl_offset"]


@pytest.fixture
def kernel(dev, shaders):
    return lambda entry, module="opencl", **constants: dev.kernel(shaders.get(module), constants, entry)


@pytest.mark.parametrize("module", MODULES)
def test_the_grid_is_exact_and_scalars_can_change(dev, kernel, module):
    data = np.arange(1100, dtype=np.float32)
    x, y = dev.array(data), dev.zeros(1100)
    call = kernel("scale", module).bind(x=x, y=y, unused=x, factor=np.float32(2), grid=1000)
    with dev.stream() as stream:
        stream.run(call)
        doubled = stream.download(y)
        stream.run(call.set(factor=np.float32(3)))
    assert_array_equal(doubled.result(), 2 * data * (data < 1000))
    assert_array_equal(np.asarray(y), 3 * data * (data < 1000))


@pytest.mark.parametrize("module", MODULES[:2])
def test_an_unused_buffer_is_optional_but_an_extra_one_is_refused(dev, kernel, module):
    x, scale = dev.zeros(1), kernel("scale", module)
    assert scale.bind(x=x, y=x, factor=1, grid=1).groups == (1, 1, 1)
    with pytest.raises(ArgumentError, match="no argument 'extra'"):
        scale.bind(x=x, y=x, factor=1, unused=x, extra=x, grid=1)
    with pytest.raises(ArgumentError, match="no argument 'extra'"):
        scale.bind(x=x, y=x, factor=1, extra=1, grid=1)
    with pytest.raises(ArgumentError, match=r"no argument 'Y'. Did you mean 'y'"):
        scale.bind(x=x, Y=x, factor=1, grid=1)
    with pytest.raises(ArgumentError, match="takes f32, not f64"):
        scale.bind(x=dev.zeros(1, np.float64), y=x, factor=1, grid=1)


def test_local_memory_arguments(dev, kernel):
    x, reverse = dev.array(np.arange(8, dtype=np.float32)), kernel("reverse")
    dev.run(reverse.bind(x=x, tile=4, local_size=4, grid=8))
    assert np.asarray(x).tolist() == [3, 2, 1, 0, 7, 6, 5, 4]
    dev.run(kernel("reverse", local_size_x=8, tile=8).bind(x=x, grid=8))
    assert np.asarray(x).tolist() == [4, 5, 6, 7, 0, 1, 2, 3]
    with pytest.raises(ArgumentError, match="local_size="):
        reverse.bind(x=x, tile=4, grid=8)
    with pytest.raises(ArgumentError, match="number of elements"):
        reverse.bind(x=x, tile=x, local_size=4, grid=8)
    with pytest.raises(UnsupportedError, match="maxComputeSharedMemorySize"):
        reverse.bind(x=x, tile=1 << 20, local_size=4, grid=8)


def test_a_required_workgroup_size_beside_kernels_with_none(dev, kernel, u32):
    total, pick = u32(0), kernel("pick")
    dev.run(pick.bind(a=u32(1, 2, 3, 4), b=u32(10, 20, 30, 40), total=total, which=1, groups=1))
    assert (pick.local_size, np.asarray(total)[0]) == ((4, 1, 1), 100)


@pytest.mark.parametrize("module", MODULES[:3])
def test_structs_vectors_and_constant_tables(dev, kernel, module):
    out, echo = dev.empty(4), kernel("echo", module)
    dev.run(echo.bind(out=out, record=(-1, 2.5, (0, 0)), vector=[1, 2, 3, 4], index=2, grid=1))
    assert np.asarray(out).tolist() == [-1, 2.5, 4, 5]


def test_members_have_no_names_in_a_module_without_types(dev, kernel):
    record = {"second": 1, "first": 2, "rest": (0, 0)}
    with pytest.raises(ArgumentError, match="Pass a tuple"):
        kernel("echo", "opencl_bare").bind(out=dev.empty(4), record=record, vector=[0] * 4, index=0, grid=1)


def test_a_scalar_of_unknown_type_is_never_guessed(dev, kernel):
    with pytest.raises(ArgumentError, match=r"factor has no type"):
        kernel("scale", "opencl_offset").bind(x=dev.zeros(1), y=dev.zeros(1), factor=2, grid=1)


@pytest.mark.parametrize("module", ["opencl", "opencl_offset"])
def test_the_launch_is_described_to_the_kernel(dev, kernel, u32, module):
    dev.run(kernel("measure", module).bind(out=(out := u32(0, 0, 0, 0)), grid=(6, 35)))
    assert np.asarray(out).tolist() == [6, 35, 2, dev.info.subgroup_size]


def test_bf16_passes_as_ushort(dev, kernel, u32):
    dev.run(kernel("widen").bind(halves=dev.array([1.5, -2], "bf16"), out=(out := u32(0, 0)), grid=2))
    assert np.asarray(out).view(np.float32).tolist() == [1.5, -2]
