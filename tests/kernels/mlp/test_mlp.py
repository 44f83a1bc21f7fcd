"""Each shape of network is a pipeline of its own for `matrix`, and slow to compile, so tests share a few."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import vkiln
from vkiln.kernels.mlp.reference import ACTIVATIONS, Function, Reference

EXAMPLES = Path(__file__).parents[3] / "examples"
IMPLS = ["opencl", "glsl", "matrix"]
each_impl = pytest.mark.parametrize("impl", IMPLS)
SMALL = [5, 11, 3], ["tanh", "identity"]


def assert_close(net, values, expected):
    tolerance = 4e-3 if net.dtype == np.float16 else 1e-5
    assert len(values) == len(expected)
    for value, wanted in zip(values, expected, strict=True):
        assert value.shape == wanted.shape
        np.testing.assert_allclose(value, wanted, rtol=0, atol=tolerance * np.abs(wanted).max() + 1e-30)


def prepared(net, batch, activations=None, loss=None):
    """Random biases for `net`; its reference; and an input and a target."""
    rng = np.random.default_rng(batch)
    net.biases = [rng.normal(0, 0.5, n) for n in net.sizes[1:]]
    stored = np.float16 if net.impl == "matrix" else np.float64
    reference = Reference(net.weights, net.biases, activations or net.activations, loss or net.loss, stored)
    x = rng.normal(size=(batch, net.sizes[0])).astype(np.float16)
    return reference, x, rng.random((batch, net.sizes[-1]), np.float32)


def assert_moved(net, reference, gradients, lr, lr_bias):
    weights = [(old - new) / lr for old, new in zip(reference.weights, net.weights, strict=True)]
    biases = [(old - new) / lr_bias for old, new in zip(reference.biases, net.biases, strict=True)]
    assert_close(net, weights + biases, gradients.weights + gradients.biases)


def assert_trains(net, reference, x, target):
    loss, gradients = reference.train(x, target)
    # Steps so large that rounding the parameters hides nothing.
    assert net.train(x, target, lr=2**20, lr_bias=2**18) == pytest.approx(loss, rel=1e-3)
    assert_moved(net, reference, gradients, 2**20, 2**18)


def bits(net):
    return [array.tobytes() for array in net.weights + net.biases]


@each_impl
def test_every_activation_in_a_deep_network(dev, impl):
    activations = [*ACTIVATIONS, "gelu"]
    net = vkiln.MLP(dev, [3, 9, 7, 12, 6, 10, 8, 5, 9, 4], activations, impl=impl)
    reference, x, target = prepared(net, 37)
    assert_close(net, net.predict(x, keep=True), reference.outputs(x))
    assert_trains(net, reference, x, target)


@each_impl
@pytest.mark.parametrize("batch", [1, 64, 65, 1001])
def test_any_batch_size(dev, impl, batch):
    net = vkiln.MLP(dev, *SMALL, impl=impl)
    reference, x, target = prepared(net, batch)
    assert_close(net, [net.predict(x)], reference.outputs(x)[-1:])
    assert_trains(net, reference, x, target)


@each_impl
def test_one_layer_with_binary_cross_entropy(dev, impl):
    net = vkiln.MLP(dev, [1, 1], ["sigmoid"], "binary cross-entropy", impl)
    assert_trains(net, *prepared(net, 9))
    # A sigmoid that has rounded to 1 must still learn that it is wrong.
    net.weights, net.biases = [[[0]]], [[40]]
    assert net.train([[1]], [[0]], lr=1) == pytest.approx(40)
    assert net.biases[0] == pytest.approx(39)


@each_impl
def test_cross_entropy_of_classes_at_the_widest(dev, impl):
    net = vkiln.MLP(dev, [8, 128, 10], ["tanh", "identity"], "cross_entropy", impl)
    reference, x, _ = prepared(net, 50)
    net.biases = reference.biases = [reference.biases[0], reference.biases[1] + 200]  # e^200 overflows
    assert_trains(net, reference, x, np.arange(50) % 10)


@pytest.mark.parametrize("impl", ["opencl", "glsl"])
def test_classes_may_be_probabilities_or_on_the_device(dev, impl):
    x, classes, results = np.ones((4, 5)), np.array([2, 0, 1, 2]), []
    for target in classes, np.eye(3)[classes], dev.array(classes), dev.array(np.eye(3)[classes], "f16"):
        net = vkiln.MLP(dev, *SMALL, "cross_entropy", impl)
        results.append((net.train(x, target, 0.1), bits(net)))
    assert results == results[:1] * 4


@pytest.mark.parametrize(("impl", "examples"), [("opencl", 25), ("glsl", 8), ("matrix", 2)])
def test_random_networks(dev, impl, examples):
    widths = st.integers(1, 20 if impl == "matrix" else 150)
    smooth = st.sampled_from(["identity", "sigmoid", "tanh", "gelu"])

    @settings(max_examples=examples)
    @given(widths, st.lists(st.tuples(widths, smooth), min_size=1, max_size=3), st.integers(1, 200))
    def check(inputs, layers, batch):
        outputs, activations = zip(*layers, strict=True)
        net = vkiln.MLP(dev, [inputs, *outputs], activations, impl=impl)
        assert_trains(net, *prepared(net, batch))

    check()


@each_impl
@pytest.mark.parametrize("size", [1, 1e-20, 1e15])
def test_following_a_gradient_of_any_size(dev, impl, size):
    net = vkiln.MLP(dev, *SMALL, impl=impl)
    reference, x, delta = prepared(net, 70)
    net.follow(x, delta * size, lr=1 / size, lr_bias=2 / size)
    assert_moved(net, reference, reference.follow(x, delta * size), 1 / size, 2 / size)


def test_gradients_that_shrink_between_layers_do_not_underflow(dev):
    net = vkiln.MLP(dev, *SMALL, impl="matrix")
    net.weights[0] = net.weights[0] / 100
    _, x, delta = prepared(net, 20)
    net.biases[0] = np.full(11, 12)  # where tanh's slope is 1e-10
    reference = Reference(net.weights, net.biases, net.activations, stored=np.float16)
    net.follow(x, delta, lr=1e12, lr_bias=0)
    expected = reference.follow(x, delta).weights[0]
    np.testing.assert_allclose(
        (reference.weights[0] - net.weights[0]) / 1e12, expected, atol=0.02 * abs(expected).max()
    )


def test_steps_too_small_for_f16_add_up(dev):
    net = vkiln.MLP(dev, *SMALL, impl="matrix")
    net.weights, net.biases = [np.zeros((11, 5)), np.ones((3, 11))], [np.full(11, 20), np.zeros(3)]
    dev.run(dev.graph([net.bind_follow(np.ones((1, 5)), np.ones((1, 3)), lr=2**-16, lr_bias=0)] * 10))
    assert (net.weights[1] == 1 - 10 * 2**-16).all()


def test_workgroups_that_predict_many_tiles(dev):
    width = 8 if dev.info.is_software else 64  # where the next inputs are loaded early
    net = vkiln.MLP(dev, [width] * 3, impl="matrix")
    reference, x, _ = prepared(net, 1200 * width + 1)
    assert_close(net, [net.predict(x)], reference.outputs(x)[-1:])


def test_khr_alone(dev, library):
    net = vkiln.MLP(dev, *SMALL, impl="matrix", khr_only=True)
    reference, x, target = prepared(net, 100)
    assert not any(b"SPV_NV" in library.get("mlp_matrix", NV=nv).spirv for nv in (0, 1))
    assert_trains(net, reference, x, target)


@each_impl
def test_a_bias_gradient_counts_every_row(dev, impl):
    net = vkiln.MLP(dev, *SMALL, impl=impl)
    net.follow(np.ones((100, 5)), np.ones((100, 3)), lr=0, lr_bias=1)
    assert net.biases[1].tolist() == [-100] * 3


def test_a_bias_gradient_counts_every_row_in_subgroups_of_32():
    # Lavapipe's subgroups are 8 wide, and its matrices work at no other width. A GPU ignores the variable.
    program = """if True:
        import numpy as np, vkiln
        dev = vkiln.Device(pipeline_cache=False)
        assert dev.info.subgroup_size == 32 or not dev.info.is_software
        net = vkiln.MLP(dev, [1, 1])
        net.follow(np.ones((100, 1)), np.ones((100, 1)), lr=0, lr_bias=1)
        assert net.biases[0] == -100
    """
    environment = os.environ | {"LP_NATIVE_VECTOR_WIDTH": "1024"}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True, timeout=120)


@each_impl
def test_a_seed_gives_the_same_bits_in_every_mode(dev, impl):
    nets = [vkiln.MLP(dev, *SMALL, impl=impl, seed=seed) for seed in (7, 7, 7, 8)]
    rng = np.random.default_rng(0)
    x, target = dev.array(rng.normal(size=(903, 5)), nets[0].dtype), dev.array(rng.random((903, 3)), "f32")
    parts = [slice(first, first + 301) for first in (0, 301, 602)]  # at offsets that no device can bind
    losses = dev.empty((2, 3))

    def steps(net, out):
        return [
            net.bind_train(x[part], target[part], 0.1, loss=out[i : i + 1]) for i, part in enumerate(parts)
        ]

    expected = [nets[0].train(np.asarray(x[part]), np.asarray(target[part]), 0.1) for part in parts]
    with dev.stream() as stream:
        for step in steps(nets[1], losses[0]):
            stream.run(step)
    dev.run(dev.graph(steps(nets[2], losses[1])))
    dev.run([nets[3].bind_train(x[part], target[part], 0.1) for part in parts])
    assert np.asarray(losses).tolist() == [expected, expected]
    assert bits(nets[0]) == bits(nets[1]) == bits(nets[2]) != bits(nets[3])


@each_impl
def test_relu_passes_nan_on(dev, impl):
    y = vkiln.MLP(dev, [2, 2, 1], impl=impl).predict([[np.nan, 1], [1, 1]])
    assert np.isnan(y).ravel().tolist() == [True, False]


@each_impl
def test_device_arrays_of_either_type(dev, impl):
    net = vkiln.MLP(dev, *SMALL, impl=impl, dtype=np.float16)
    reference, x, _ = prepared(net, 9)
    y = net.predict(dev.array(x, "f32" if impl == "matrix" else "f16"))
    assert (y.device, y.dtype) == (dev, np.float16)
    assert_close(net, [np.asarray(y)], reference.outputs(x)[-1:])
    assert [each.shape for each in net.predict(x[:0], keep=True)] == [(0, 11), (0, 3)]


@pytest.fixture(scope="module")
def own_library(tmp_path_factory):
    built = tmp_path_factory.mktemp("built")
    subprocess.run(
        [sys.executable, "-m", "vkiln", "build", EXAMPLES / "own_activation", "-o", built], check=True
    )
    return built


@each_impl
def test_an_activation_and_a_loss_of_ones_own(dev, own_library, impl):
    snake = Function(lambda z: z + np.sin(z) ** 2, lambda z: 1 + np.sin(2 * z))
    huber = Function(
        lambda y, t: np.where(abs(y - t) < 1, (y - t) ** 2 / 2, abs(y - t) - 0.5),
        lambda y, t: np.clip(y - t, -1, 1),
    )
    net = vkiln.MLP(dev, [1, 16, 1], ["snake", "identity"], "huber", impl, library=own_library)
    assert_trains(net, *prepared(net, 40, [snake, "identity"], huber))
    with pytest.raises(vkiln.Error, match="Did you mean 'snake'"):
        vkiln.MLP(dev, [1, 1], ["snak"], impl=impl, library=own_library)


def run_example(monkeypatch, capsys, name, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    return runpy.run_path(str(EXAMPLES / name), run_name="__main__"), capsys.readouterr().out


def test_the_own_activation_example(monkeypatch, capsys, own_library):
    names, _ = run_example(monkeypatch, capsys, "own_activation/main.py", own_library)
    assert names["losses"][-1] < names["losses"][0] / 20


@each_impl
def test_the_digits_example(monkeypatch, capsys, tmp_path, impl):
    plot = tmp_path / "loss.png"
    names, output = run_example(
        monkeypatch, capsys, "digits.py", "--impl", impl, "--epochs", 10, "--plot", plot
    )
    assert names["accuracy"] >= 0.95
    assert f"Training with {impl}" in output
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_the_photograph_example(monkeypatch, capsys, tmp_path):
    out = tmp_path / "fitted.png"
    names, _ = run_example(monkeypatch, capsys, "fit_image.py", "--width", 24, "--steps", 60, "-o", out)
    assert names["quality"] == pytest.approx(22.83, abs=0.5)  # PyTorch's, from the same weights
    assert Image.open(out).size == (24, 16)


def test_an_f16_network_needs_no_library_but_the_one_given(dev, library, tmp_path, monkeypatch):
    monkeypatch.setenv("VKILN_LIBRARY", str(tmp_path / "never built"))
    net = vkiln.MLP(dev, [1, 1], impl="glsl", dtype="f16", library=library)
    net.weights = [[[2]]]
    assert net.predict([[3]]).tolist() == [[6]]
