"""Optimisers, gradients, layers without bias, and resuming from a file."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file

import vkiln
from vkiln.kernels.mlp import weights_file
from vkiln.kernels.mlp.reference import Reference

each_impl = pytest.mark.parametrize("impl", ["opencl", "glsl", "matrix"])
SMALL = [5, 11, 3], ["tanh", "identity"]
RNG = np.random.default_rng(0)
X, TARGET = RNG.normal(size=(70, 5)).astype(np.float16), RNG.random((70, 3), np.float32)
OPTIMIZERS = [
    vkiln.SGD(0.1, weight_decay=0.1),
    vkiln.SGD(0.1, momentum=0.9, dampening=0.3),
    vkiln.SGD(0.1, momentum=0.8, weight_decay=0.1, nesterov=True),
    vkiln.Adam(0.01),
    vkiln.Adam(0.01, (0, 0.5), eps=0, weight_decay=0.1),
    vkiln.AdamW(0.01, eps=1e-2, weight_decay=0.5),
]


def flat(layers):
    return np.concatenate([np.ravel(each) for each in layers.weights + layers.biases if each is not None])


def descent(o, value):
    """PyTorch's documented algorithms in f64. Send a gradient, and get the next value."""
    first = second = 0
    for count in range(1, 1000):
        gradient = yield value
        if isinstance(o, vkiln.AdamW):
            value = value - o.lr * o.weight_decay * value
        else:
            gradient = gradient + o.weight_decay * value
        if isinstance(o, vkiln.SGD):
            first = gradient if count == 1 else o.momentum * first + (1 - o.dampening) * gradient
            value = value - o.lr * (gradient + o.momentum * first if o.nesterov else first)
        else:
            b1, b2 = o.betas
            first, second = b1 * first + (1 - b1) * gradient, b2 * second + (1 - b2) * gradient**2
            value = value - o.lr * first / (1 - b1**count) / (np.sqrt(second / (1 - b2**count)) + o.eps)


@each_impl
@pytest.mark.parametrize("optimizer", OPTIMIZERS, ids=repr)
def test_each_step_is_pytorchs(dev, impl, optimizer):
    net = vkiln.MLP(dev, *SMALL, impl=impl, optimizer=optimizer)
    expected = descent(optimizer, flat(net).astype(float))
    next(expected)
    for _ in range(7):
        gradient = flat(net.gradients(X, TARGET)).astype(float)
        net.train(X, TARGET)
        np.testing.assert_allclose(flat(net), expected.send(gradient), rtol=0, atol=1e-6)


@each_impl
@pytest.mark.parametrize("loss", ["mse", "l1", "relative_l2"])
def test_gradients(dev, impl, loss):
    net = vkiln.MLP(dev, *SMALL, loss, impl, optimizer="adamw")
    reference = Reference(net.weights, net.biases, SMALL[1], loss, np.float16 if impl == "matrix" else float)
    before, (value, of_loss) = flat(net), reference.train(X, TARGET)
    pairs = [(net.gradients(X, TARGET), of_loss)]
    pairs += [(net.gradients(dev.array(X), delta=TARGET), reference.follow(X, TARGET))]
    assert [found.loss for found, _ in pairs] == [pytest.approx(value, rel=2e-3), 0]
    assert isinstance(pairs[1][0].input, vkiln.Array)
    for found, wanted in pairs:
        for a, b in zip(
            *([*each.weights, *each.biases, each.input] for each in (found, wanted)), strict=True
        ):
            np.testing.assert_allclose(a, b, rtol=0, atol=(4e-3 if impl == "matrix" else 2e-5) * abs(b).max())
    assert (flat(net) == before).all()


@each_impl
def test_a_step_also_gives_the_inputs_gradient(dev, impl):
    net, plain = (vkiln.MLP(dev, *SMALL, impl=impl, optimizer="adam") for _ in range(2))
    expected, padded = net.gradients(X, TARGET).input, dev.array(np.ones((72, 5), np.float32))
    dev.run([net.bind_train(X, TARGET, input_gradient=padded[1:-1]), plain.bind_train(X, TARGET)])
    assert np.asarray(padded).tolist() == [[1] * 5, *expected.tolist(), [1] * 5]
    np.testing.assert_allclose(flat(net), flat(plain), atol=1e-7)


@each_impl
def test_parameters_go_round_on_the_device(dev, impl):
    net, other = (vkiln.MLP(dev, *SMALL, impl=impl) for _ in range(2))
    net.biases[0] = other.biases[0] = None
    weights, biases = [dev.empty((11, 5)), dev.empty((3, 11))], [None, dev.empty(4)[1:]]
    found = net.gradients(X, TARGET)
    other.weights, other.biases = found.weights, found.biases
    work = [net.bind_gradients(X, TARGET, weights=weights, biases=biases), net.bind_assign(weights, biases)]
    dev.run(dev.graph(work))
    assert (flat(net) == flat(found)).all()
    assert (net.predict(X) == other.predict(X)).all()


@each_impl
@pytest.mark.parametrize("optimizer", OPTIMIZERS[1::2], ids=repr)
def test_training_resumes_to_the_same_bits(dev, tmp_path, impl, optimizer):
    net, path = vkiln.MLP(dev, *SMALL, impl=impl, optimizer=optimizer), tmp_path / "net"
    net.biases[1] = None
    graph = dev.graph([net.bind_train(X, TARGET)] * 3)
    dev.run(graph)
    net.save(path)
    dev.run(graph)
    expected, again = flat(net), vkiln.MLP.from_file(dev, path, impl=impl)
    again.weights = again.weights  # which must leave the optimiser alone
    for _ in range(3):
        again.train(X, TARGET)
    net.load(path)
    dev.run(graph)
    assert flat(again).tobytes() == flat(net).tobytes() == expected.tobytes()


def test_steps_of_an_unrolled_network_pass_validation_in_one_submission(dev):
    if not dev.info.matrix_shapes_for("f16", "f32"):
        pytest.skip(f"{dev.info.name} has no cooperative matrices")
    together, apart = (vkiln.MLP(dev, [5, 8, 3], impl="matrix") for _ in range(2))
    dev.run([together.bind_train(X, TARGET, 0.1)] * 2)
    apart.train(X, TARGET, 0.1), apart.train(X, TARGET, 0.1)
    assert (flat(together) == flat(apart)).all()


@each_impl
def test_pytorch_layers_without_bias_stay_so(dev, tmp_path, impl):
    used, fresh = (vkiln.MLP(dev, *SMALL, impl=impl, optimizer="adam") for _ in range(2))
    state = {"0.weight": fresh.weights[0], "2.weight": fresh.weights[1], "2.bias": fresh.biases[1]}
    save_file(state, tmp_path / "state")
    step = used.bind_train(X, TARGET, 0.1)
    dev.run(step)
    used.load(tmp_path / "state")  # which also resets the optimiser
    fresh.biases[0] = None
    dev.run([step, fresh.bind_train(X, TARGET, 0.1)] * 2)
    assert used.biases[0] is None and used.biases[1].all()
    assert not used.predict(np.zeros((1, 5)), keep=True)[0].any()
    assert flat(used).tobytes() == flat(fresh).tobytes()
    assert vkiln.MLP(dev, *SMALL, impl=impl, bias=False).biases == [None, None]


def test_no_changed_byte_gives_another_state(dev, tmp_path):
    net, path = vkiln.MLP(dev, [1, 1], optimizer="adam"), tmp_path / "net"
    net.train([[1]], [[2]])
    net.save(path)
    original, expected = path.read_bytes(), weights_file.load(path)

    @given(st.integers(0, len(original) - 1), st.integers(0, 255))
    def check(place, byte):
        path.write_bytes(original[:place] + bytes([byte]) + original[place + 1 :])
        with suppress(weights_file.WeightsError):
            assert repr(weights_file.load(path)) == repr(expected)

    check()


def test_pytorchs_names_and_those_of_chains(dev):
    names = ["gelu", "gelu_erf", "Sigmoid", "eltwise_logistic", "SiLU", "swish", "ReLU6"]
    net = vkiln.MLP(dev, [1] * 8, names)
    assert net.activations == ["gelu", "gelu", "sigmoid", "sigmoid", "swish", "swish", "relu6"]


@pytest.mark.parametrize(
    ("bad_call", "message"),
    [
        (lambda net, x: vkiln.MLP(net.device, [1, 1], optimizer="adan"), "Did you mean 'adam'"),
        (lambda net, x: vkiln.MLP(net.device, [1, 1], optimizer=vkiln.Adam), "must be a name"),
        (lambda net, x: vkiln.MLP(net.device, [1, 1], bias=[False]), "True or False"),
        (lambda net, x: vkiln.Adam(betas=(0.9, 1)), "betas"),
        (lambda net, x: vkiln.AdamW(weight_decay=np.nan), "weight_decay"),
        (lambda net, x: vkiln.SGD(nesterov=True), "needs a momentum"),
        (lambda net, x: net.gradients(x), "either target or delta"),
        (lambda net, x: net.gradients(X[:0], TARGET[:0]), "no samples"),
        (lambda net, x: net.bind_train(x, TARGET, input_gradient=x), "input_gradient overlaps x"),
        (lambda net, x: net.bind_gradients(X, TARGET, weights=[x, None]), r"weights\[0\] must be float32"),
        (lambda net, x: net.bind_gradients(X, TARGET, biases=[x, None]), "has no bias"),
        (lambda net, x: net.bind_assign([None, None], [None, None]), r"weights\[0\]"),
    ],
)
def test_what_is_refused(dev, bad_call, message):
    with pytest.raises(vkiln.Error, match=message):
        bad_call(vkiln.MLP(dev, *SMALL, bias=False), dev.array(X, "f32"))
