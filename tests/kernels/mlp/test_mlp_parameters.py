"""Reading, assigning, saving and loading parameters, and what the MLP refuses."""

import copy
import json
from contextlib import suppress
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file, save_file

import vkiln
from vkiln.kernels.mlp import weights_file

SAMPLE = Path(__file__).with_name("mlp-format-1.safetensors")
X, TARGET = np.ones((4, 2)), np.ones((4, 1))


def values(net):
    return [array.tolist() for array in net.weights + net.biases]


@pytest.fixture(params=["opencl", "glsl", "matrix"])
def net(dev, request):
    return vkiln.MLP(dev, [2, 3, 1], ["relu", "identity"], impl=request.param)


def test_no_assignment_is_lost(net):
    net.weights = [np.full((3, 2), 0.1), net.device.array(np.ones((1, 3)))]
    net.biases[-1] = [5]
    assert values(net) == [[[np.float32(0.1)] * 2] * 3, [[1] * 3], [0] * 3, [5]]
    with pytest.raises(ValueError, match="read-only"):
        net.weights[0][0, 0] = 1
    mine = copy.deepcopy(net.biases)
    mine[0][0], mine[1] = 1, [6]
    assert values(net)[2:] == [[0] * 3, [5]]


def test_saving_and_loading(net, dev, tmp_path):
    path = tmp_path / "net.safetensors"
    vkiln.MLP(dev, [1, 1]).save(path)
    net.biases = [[1, 2, 3], [4]]
    net.save(path)
    assert load_file(path)["layers.0.weight"].tolist() == net.weights[0].tolist()
    again = vkiln.MLP.from_file(dev, path)
    assert (again.sizes, again.activations, values(again)) == (net.sizes, net.activations, values(net))
    again.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == path.read_bytes()


def test_the_first_format_still_opens(net):
    net.load(SAMPLE)
    assert values(net) == [[[0, 1], [2, 3], [4, 5]], [[6, 7, 8]], [-1, -2, -3], [0.5]]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float64])
def test_the_state_of_a_pytorch_module_loads(net, tmp_path, dtype):
    shapes = {"10.weight": (1, 3), "10.bias": 1, "2.weight": (3, 2), "2.bias": 3}
    save_file({name: np.full(shape, 2, dtype) for name, shape in shapes.items()}, tmp_path / "state")
    net.load(tmp_path / "state")
    assert values(net) == [[[2] * 2] * 3, [[2] * 3], [2] * 3, [2]]


def rewritten(path, about=None, **changes):
    tensors = {name: tensor for name, tensor in (load_file(SAMPLE) | changes).items() if tensor is not None}
    save_file(tensors, path, about and {"vkiln.mlp": json.dumps(about)})


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda dev, path: None, "no file"),
        (lambda dev, path: path.write_bytes(b""), "damaged"),
        (lambda dev, path: path.write_bytes(SAMPLE.read_bytes()[:-3]), "damaged"),
        (lambda dev, path: path.write_bytes(SAMPLE.read_bytes()[:-1] + b"!"), "checksum"),
        (lambda dev, path: rewritten(path, {"version": 3}), "version 3"),
        (lambda dev, path: rewritten(path, [1]), "damaged"),
        (lambda dev, path: rewritten(path, **{"layers.1.weight": None}), "has 'layers.1.bias', which"),
        (lambda dev, path: rewritten(path, **{"layers.1.bias": np.ones(1, int)}), "floating-point"),
        (
            lambda dev, path: rewritten(path, **{"layers.1.bias": np.ones(2)}),
            r"biases\[1\] must have the shape",
        ),
        (
            lambda dev, path: vkiln.MLP(dev, [2, 4, 1]).save(path),
            r"weights\[0\] must have the shape \(3, 2\)",
        ),
        (lambda dev, path: vkiln.MLP(dev, [2, 3, 1], ["tanh", "tanh"]).save(path), "activations"),
    ],
)
def test_a_bad_file_changes_nothing(net, dev, tmp_path, spoil, message):
    before = values(net)
    spoil(dev, tmp_path / "bad")
    with pytest.raises(vkiln.Error, match=message):
        net.load(tmp_path / "bad")
    assert values(net) == before


@given(st.integers(0), st.integers(0, 255))
def test_no_changed_byte_gives_other_weights(tmp_path_factory, place, byte):
    data, path = bytearray(SAMPLE.read_bytes()), tmp_path_factory.getbasetemp() / "changed.safetensors"
    data[place % len(data)] = byte
    path.write_bytes(data)
    with suppress(weights_file.WeightsError):
        assert repr(weights_file.load(path)[:2]) == repr(weights_file.load(SAMPLE)[:2])


def test_saving_spares_other_files(net, tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(vkiln.Error, match="vkiln did not save it"):
        net.save(tmp_path / "notes")
    with pytest.raises(vkiln.Error, match="Cannot write"):
        net.save(tmp_path / "notes" / "net")
    assert (tmp_path / "notes").read_text() == "mine"


@pytest.mark.parametrize(
    ("bad_call", "message"),
    [
        (lambda net: net.predict(np.ones((4, 3))), r"\(batch, 2\), not \(4, 3\)"),
        (lambda net: net.predict([[1, 2], [3]]), "x is not an array"),
        (lambda net: net.predict([["1", "2"]]), "real numbers"),
        (lambda net: net.predict(np.full((1, 2), 1e300)), "too large"),
        (lambda net: net.predict(net.device.array(X, "s32")), "x has the type int32"),
        (lambda net: net.bind_predict(X, net.device.empty((4, 2))), r"out must be .* \(4, 1\)"),
        (lambda net: net.train(X, np.ones(4), 0.1), r"target must have the shape \(4, 1\)"),
        (lambda net: net.train(X[:0], TARGET[:0], 0.1), "no samples"),
        (lambda net: net.train(X, TARGET, np.nan), "lr must be a finite number"),
        (lambda net: net.bind_train(X, TARGET, 0.1, loss=net.device.empty(2)), "loss must be float32"),
        (lambda net: net.follow(X, X, 0.1), "delta must have the shape"),
        (lambda net: net.follow(X, TARGET, 0.1, "fast"), "lr_bias"),
        (lambda net: setattr(net, "weights", [np.ones((3, 2)), np.ones((3, 1))]), r"weights\[1\]"),
        (lambda net: setattr(net, "biases", [np.ones(3)]), "2 arrays"),
    ],
)
def test_a_bad_call_changes_nothing(net, bad_call, message):
    before = values(net)
    with pytest.raises(vkiln.Error, match=message):
        bad_call(net)
    assert values(net) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sizes": [4]}, "two or more"),
        ({"sizes": [4, 0]}, "above 0"),
        ({"sizes": [2**20, 2**20]}, "limit"),
        ({"activations": ["relu", "relu"]}, "but 2 are given"),
        ({"activations": ["rleu"]}, "Did you mean 'relu'"),
        ({"loss": "hinge"}, "Unknown loss 'hinge'"),
        ({"loss": "bce", "activations": ["tanh"]}, "sigmoid"),
        ({"impl": "cuda"}, "Unknown impl"),
        ({"impl": "matrix", "dtype": np.float32}, "f16"),
        ({"impl": "matrix", "sizes": [129, 1]}, "up to 128"),
        ({"dtype": np.float64}, "dtype"),
        ({"seed": -1}, "seed"),
    ],
)
def test_a_bad_network_is_refused(dev, options, message):
    with pytest.raises(vkiln.Error, match=message):
        vkiln.MLP(dev, **{"sizes": [4, 2], **options})


def test_a_class_out_of_range_is_refused(dev):
    with pytest.raises(vkiln.Error, match="class 3, but they go from 0 to 2"):
        vkiln.MLP(dev, [2, 3], loss="cross_entropy").train(X, [0, 1, 2, 3], 0.1)
