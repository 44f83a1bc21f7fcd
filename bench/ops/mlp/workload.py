"""Data and answers for the MLP benchmarks: four square layers, ReLU between them, and mean squared error."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkiln.kernels.mlp.reference import Reference

ACTIVATIONS = ["relu", "relu", "relu", "identity"]
LR = 0.01
# Samples repeat after this many, so that the reference is quick. It is prime, so no tile repeats another.
PERIOD = 4099
# Errors allowed, as shares of the largest value.
# Gradients get more, because rounding can flip the sign of a ReLU's input and with it the derivative.
OUTPUT_TOLERANCE, GRADIENT_TOLERANCE = 5e-3, 3e-2


@dataclass(frozen=True)
class MlpWorkload:
    """Every value is one that f16 holds, so all precisions start from the same numbers."""

    width: int
    batch: int
    optimizer: str = "sgd"

    @cached_property
    def parameters(self) -> tuple[list[NDArray[Any]], list[NDArray[Any]]]:
        layers, width = len(ACTIVATIONS), self.width
        weights = self._random(0, (layers, width, width), (2 / width) ** 0.5)
        return list(weights), list(self._random(1, (layers, width), 0.1))

    def x(self) -> NDArray[Any]:
        return self._repeated(self._random(2, (PERIOD, self.width)))

    def target(self) -> NDArray[Any]:
        return self._repeated(self._random(3, (PERIOD, self.width)))

    def output(self, stored: type[np.floating[Any]]) -> NDArray[Any]:
        net = Reference(*self.parameters, ACTIVATIONS, stored=stored)
        return self._repeated(net.outputs(self._random(2, (PERIOD, self.width)))[-1].astype(np.float32))

    def gradients(self, stored: type[np.floating[Any]]) -> list[NDArray[Any]]:
        """Those of the weights, then those of the biases."""
        net = Reference(*self.parameters, ACTIVATIONS, stored=stored)
        x, target = (self._random(seed, (PERIOD, self.width)) for seed in (2, 3))
        repeats = np.bincount(np.arange(self.batch) % PERIOD, minlength=PERIOD)[:, None]
        found = net.follow(x, 2 * (net.outputs(x)[-1] - target) * repeats / (self.batch * self.width))
        return [*found.weights, *found.biases]

    def _random(self, seed: int, shape: tuple[int, ...], scale: float = 1) -> NDArray[Any]:
        return np.random.default_rng(seed).normal(0, scale, shape).astype(np.float16)

    def _repeated(self, rows: NDArray[Any]) -> NDArray[Any]:
        return np.resize(rows, (self.batch, self.width))
