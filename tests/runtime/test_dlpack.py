import gc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import vkiln
from vkiln.runtime.dtypes import DTYPES

GRID = np.arange(24).reshape(4, 6)


class Tensor:
    """Offers its source by DLPack alone. A `legacy` one knows no options, as before DLPack 1."""

    def __init__(self, source, legacy=False):
        self.source, self.legacy = source, legacy

    def __dlpack__(self, **options):
        if self.legacy and options:
            raise TypeError("unexpected keyword")
        return self.source.__dlpack__(**options)


@pytest.mark.parametrize("legacy", [False, True])
@pytest.mark.parametrize("name", DTYPES)
def test_every_type_goes_out_and_comes_back(dev, name, legacy):
    back = dev.array(Tensor(dev.array(GRID, name), legacy))
    assert_array_equal(np.asarray(back), GRID.astype(DTYPES[name]), strict=True)


@pytest.mark.parametrize("data", [GRID.T, GRID[::2, ::-3], GRID[:0], GRID[1, 2, ...]])
def test_any_strides(dev, data):
    assert_array_equal(np.asarray(dev.array(Tensor(data))), data, strict=True)


def test_wherever_data_is_taken(dev):
    x = dev.zeros((2, 4, 6))
    x[0] = Tensor(GRID)
    with dev.stream() as stream:
        stream.upload(x[1], Tensor(dev.array(GRID, "bf16")))
    assert_array_equal(np.from_dlpack(x), [GRID, GRID])
    assert_array_equal(np.from_dlpack(dev.image(Tensor(GRID), "r32f")), GRID)


def test_device_memory_is_copied_and_host_memory_shared(own_dev):
    on_device, on_host = own_dev.zeros(4), own_dev.zeros(4, memory="host")
    taken = [np.from_dlpack(on_device), np.from_dlpack(on_host), np.from_dlpack(on_host, copy=True)]
    own_dev.run([own_dev.bind_fill(on_device, 1), own_dev.bind_fill(on_host, 1)])
    with pytest.raises(BufferError, match='memory="host"'):
        np.from_dlpack(on_device, copy=False)
    del on_host
    own_dev.close()
    gc.collect()
    assert [each.sum() for each in taken] == [0, 4, 0]


def test_a_tensor_that_cannot_be_taken_is_named(dev):
    with pytest.raises(vkiln.ArgumentError, match="Cannot take this Tensor by DLPack"):
        dev.array(Tensor(np.array(["text"])))


def test_pytorch(dev):
    torch = pytest.importorskip("torch", reason="PyTorch is not among the test dependencies")
    weights = torch.nn.Parameter(torch.tensor(GRID, dtype=torch.bfloat16))
    negated = torch.complex(weights.float(), weights.float()).conj().imag
    for tensor in weights, weights.T[::2], weights[1].expand(3, 6), weights[1, 2], weights[:0], negated:
        back = torch.from_dlpack(dev.array(tensor))
        assert back.dtype == tensor.dtype and torch.equal(back, tensor)
    assert_array_equal(np.asarray(dev.array(weights)).astype(int), GRID)
    for tensor in weights.to_sparse(), weights.to("meta"), weights.to(torch.float8_e5m2):
        with pytest.raises(vkiln.ArgumentError, match="DLPack"):
            dev.array(tensor)
