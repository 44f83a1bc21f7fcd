"""The MLP in float64 NumPy. It shares no code with the kernels or their host."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, log_softmax, ndtr, softmax

Reals = NDArray[np.float64]


class Function(NamedTuple):
    """An activation of z, or one output's loss for (y, target), with its derivative by the first argument."""

    value: Callable[..., Any]
    derivative: Callable[..., Any]


ACTIVATIONS = {
    "identity": Function(lambda z: z, np.ones_like),
    "relu": Function(lambda z: np.maximum(z, 0), lambda z: 1.0 * (z > 0)),
    "relu6": Function(lambda z: np.clip(z, 0, 6), lambda z: 1.0 * ((z > 0) & (z < 6))),
    "leaky_relu": Function(lambda z: np.maximum(z, 0.01 * z), lambda z: np.where(z > 0, 1, 0.01)),
    "sigmoid": Function(expit, lambda z: expit(z) * expit(-z)),
    "tanh": Function(np.tanh, lambda z: 1 - np.tanh(z) ** 2),
    "gelu": Function(lambda z: z * ndtr(z), lambda z: ndtr(z) + z * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)),
    "swish": Function(lambda z: z * expit(z), lambda z: expit(z) * (1 + z * expit(-z))),
}
_REGRESSIONS = {
    "mse": Function(lambda y, t: (y - t) ** 2, lambda y, t: 2 * (y - t)),
    "l1": Function(lambda y, t: abs(y - t), lambda y, t: np.sign(y - t)),
    # No gradient flows through the divisor.
    "relative_l2": Function(
        lambda y, t: (y - t) ** 2 / (y**2 + 0.01), lambda y, t: 2 * (y - t) / (y**2 + 0.01)
    ),
}
_BCE = Function(lambda y, t: -t * np.log(y) - (1 - t) * np.log1p(-y), lambda y, t: (y - t) / (y * (1 - y)))
_BCE_OF_LOGITS = Function(lambda y, t: np.logaddexp(0, y) - t * y, lambda y, t: expit(y) - t)


class Gradients(NamedTuple):
    weights: list[Reals]
    biases: list[Reals]
    input: Reals


@dataclass
class Reference:
    """A network. Weights and each layer's input are rounded to `stored`, to imitate an f16 kernel."""

    weights: Sequence[NDArray[Any]]
    biases: Sequence[NDArray[Any]]
    activations: Sequence[str | Function]
    loss: str | Function = "mse"
    stored: type[np.floating[Any]] = np.float64

    def outputs(self, x: ArrayLike) -> list[Reals]:
        return self._forward(x)[1][1:]

    def follow(self, x: ArrayLike, delta: ArrayLike) -> Gradients:
        """The parameters' gradients, given `delta`, the loss's gradient with respect to the output."""
        return self._backward(*self._forward(x), np.asarray(delta, np.float64))

    def train(self, x: ArrayLike, target: ArrayLike) -> tuple[float, Gradients]:
        sums, values = self._forward(x)
        y, t = values[-1], np.asarray(target, np.float64)
        if self.loss == "cross_entropy":
            t = np.eye(y.shape[1])[t.astype(int)] if t.ndim == 1 else t
            loss = -(t * log_softmax(y, axis=1)).sum(axis=1).mean()
            delta = (softmax(y, axis=1) * t.sum(axis=1, keepdims=True) - t) / len(y)
        else:
            by_name = _REGRESSIONS | {"bce": _BCE_OF_LOGITS if self.activations[-1] == "identity" else _BCE}
            function = by_name[self.loss] if isinstance(self.loss, str) else self.loss
            loss, delta = function.value(y, t).mean(), function.derivative(y, t) / y.size
        return float(loss), self._backward(sums, values, delta)

    def _forward(self, x: ArrayLike) -> tuple[list[Reals], list[Reals]]:
        """Each layer's pre-activations, and the input followed by each layer's output."""
        sums, values = [], [np.asarray(x, np.float64)]
        for weight, bias, function in zip(self.weights, self.biases, self._functions(), strict=True):
            sums.append(self._rounded(values[-1]) @ self._rounded(weight).T + bias)
            values.append(function.value(sums[-1]))
        return sums, values

    def _backward(self, sums: list[Reals], values: list[Reals], delta: Reals) -> Gradients:
        weights: list[Reals] = []
        biases: list[Reals] = []
        for i, function in reversed(list(enumerate(self._functions()))):
            delta = delta * function.derivative(sums[i])
            weights.insert(0, delta.T @ self._rounded(values[i]))
            biases.insert(0, delta.sum(axis=0))
            delta = delta @ self._rounded(self.weights[i])
        return Gradients(weights, biases, delta)

    def _functions(self) -> list[Function]:
        return [ACTIVATIONS[each] if isinstance(each, str) else each for each in self.activations]

    def _rounded(self, values: ArrayLike) -> Reals:
        return np.asarray(values).astype(self.stored, copy=False).astype(np.float64, copy=False)
