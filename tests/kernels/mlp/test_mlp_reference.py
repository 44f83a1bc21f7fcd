import numpy as np
import pytest

from vkiln.kernels.mlp.reference import ACTIVATIONS, Reference


@pytest.mark.parametrize("hidden", ACTIVATIONS)
@pytest.mark.parametrize(
    ("last", "loss"), [("tanh", "mse"), ("sigmoid", "bce"), ("identity", "bce"), ("swish", "cross_entropy")]
)
def test_gradients_equal_finite_differences(hidden, last, loss):
    rng = np.random.default_rng(0)
    weights, biases = [rng.normal(size=(4, 3)), rng.normal(size=(2, 4))], [rng.normal(size=n) for n in (4, 2)]
    net = Reference(weights, biases, [hidden, last], loss)
    x, target, step = rng.normal(size=(5, 3)), rng.random((5, 2)), 1e-6
    gradients = net.train(x, target)[1]
    for parameters, gradient in zip(weights + biases, gradients.weights + gradients.biases, strict=True):
        for index in np.ndindex(parameters.shape):
            parameters[index] += step
            above = net.train(x, target)[0]
            parameters[index] -= 2 * step
            below = net.train(x, target)[0]
            parameters[index] += step
            assert gradient[index] == pytest.approx((above - below) / (2 * step), abs=1e-7)


@pytest.mark.parametrize(
    ("activation", "loss", "target", "expected"),
    [
        ("identity", "mse", [[1, 0], [0, 0]], (1 + np.log(3) ** 2) / 4),
        ("sigmoid", "bce", [[1, 1], [0, 0]], (3 * np.log(2) + np.log(4 / 3)) / 4),
        ("identity", "bce", [[1, 1], [0, 0]], (3 * np.log(2) + np.log(4 / 3)) / 4),
        ("identity", "cross_entropy", [0, 1], (np.log(4) + np.log(2)) / 2),
    ],
)
def test_losses_are_the_means_that_pytorch_takes(activation, loss, target, expected):
    net = Reference([np.eye(2)], [np.zeros(2)], [activation], loss)
    assert net.train([[0, np.log(3)], [0, 0]], target)[0] == pytest.approx(expected)
