"""The interface between MLP and each of its implementations."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from math import prod
from typing import Self

import numpy as np

from vkiln.kernels.mlp.network import Biases, KernelFinder, Matrices, Network
from vkiln.kernels.mlp.optimizers import Optimizer, Rule
from vkiln.kernels.tensors import check_size
from vkiln.runtime.array import Array
from vkiln.runtime.device import Device
from vkiln.runtime.errors import UnsupportedError
from vkiln.runtime.library import Shader
from vkiln.runtime.specialisation import module_of
from vkiln.runtime.work import Work


@dataclass(frozen=True)
class TrainingStep:
    """The settings of one forward and backward pass, and of the update after it."""

    loss_code: int
    mean_factor: float  # multiplies the loss and the gradients, which the kernels sum over the batch
    rule: Rule
    lr: float = 0
    lr_bias: float = 0


class Backend(ABC):
    """Owns the parameters and the optimiser's state. It is given checked arrays with at least one sample."""

    impl: str
    impls: tuple[str, ...]  # those with its arithmetic and its layout of the parameters
    tile: str | None = None  # None is the first of `tiles`

    # A Progress of mlp_optimizers.h for each workgroup of the update, layer by layer.
    _progress: list[Array]

    def __init__(self, dev: Device, network: Network, optimizer: Optimizer, kernels: KernelFinder) -> None:
        self.device, self.network, self.optimizer, self.kernels = dev, network, optimizer, kernels
        self.has_bias = [True] * len(network.shapes)
        self._scratch: dict[object, Array] = {}

    def using(self, impl: str, tile: str | None) -> Self:
        """The same parameters, run by one of `impls` with one of `tiles`. Raises UnsupportedError."""
        twin = copy(self)
        twin.impl, twin.tile = impl, tile
        return twin

    @abstractmethod
    def tiles(self, training: bool) -> list[str]:
        """The tiles that fit the device, the untuned choice first."""

    def read(self) -> tuple[Matrices, Biases]:
        """Copies of each layer's weights, (outputs, inputs), and of its biases."""
        weights, biases = self._read(None)
        return weights, [bias if has else None for bias, has in zip(biases, self.has_bias, strict=True)]

    def write(self, weights: Matrices, biases: Biases, steps: int | None = None) -> None:
        """Replace all the parameters, and if given the count of steps."""
        steps = self.steps() if steps is None else steps
        self.has_bias[:] = [bias is not None for bias in biases]
        for progress, has_bias in zip(self._progress, self.has_bias, strict=True):
            progress.write(np.tile(np.array([steps, has_bias], np.uint32), (len(progress), 1)))
        pairs = zip(weights, biases, strict=True)
        self._write(None, weights, [np.zeros(len(w), np.float32) if b is None else b for w, b in pairs])

    def steps(self) -> int:
        """How many steps the optimiser has taken, if it has moments."""
        return int(np.asarray(self._progress[0][0])[0])

    def read_moments(self) -> list[tuple[Matrices, Matrices]]:
        """Copies of each of the optimiser's moments, of the weights and of the biases."""
        return [self._read(moment) for moment in range(self.optimizer.rule.moments)]

    def write_moments(self, moments: Sequence[tuple[Matrices, Matrices]]) -> None:
        """Replace the optimiser's moments. If none are given, they are 0."""
        shapes = self.network.shapes
        for moment in range(self.optimizer.rule.moments):
            weights = [np.zeros(shape, np.float32) for shape in shapes]
            self._write(moment, *(moments[moment] if moments else (weights, [w[:, 0] for w in weights])))

    @abstractmethod
    def _read(self, moment: int | None) -> tuple[Matrices, Matrices]:
        """One moment of the weights and of the biases, or with None their values."""

    @abstractmethod
    def _write(self, moment: int | None, weights: Matrices, biases: Matrices) -> None:
        """The reverse of `_read`."""

    @abstractmethod
    def plain(self) -> list[Array]:
        """A temporary array for each layer: room for its weights, (outputs, inputs), and then its biases."""

    @abstractmethod
    def assign(self) -> Work:
        """The work that replaces the parameters with what `plain` holds."""

    @abstractmethod
    def predict(self, x: Array, out: Array) -> Work:
        """The work that writes the last layer's output to `out`."""

    @abstractmethod
    def predict_all_layers(self, x: Array) -> tuple[Work, list[Array]]:
        """The work, and the new arrays that it fills with each layer's output."""

    @abstractmethod
    def train(
        self, x: Array, target: Array, step: TrainingStep, loss: Array, input_gradient: Array | None
    ) -> Work:
        """The work that updates the parameters, or with Rule.REPORT leaves their gradients in `plain`.

        The loss and the input's gradient are those before the update.
        """

    def _update_scalars(self, step: TrainingStep) -> dict[str, float]:
        rates = {"lr": step.lr, "lr_bias": step.lr_bias, "mean_factor": step.mean_factor}
        return rates | self.optimizer.coefficients._asdict()

    def scratch(self, purpose: object, *shape: int) -> Array:
        """A temporary f32 array. Calls run in order, so all that name the same `purpose` share its memory."""
        check_size(shape, "An intermediate result")
        array = self._scratch.get(purpose)
        if array is None or array.size < prod(shape):
            array = self._scratch[purpose] = self.device.empty(prod(shape))
        return array[: prod(shape)].reshape(shape)


def require_recent(is_recent: bool, shader: Shader, ability: str) -> None:
    """Refuse a user's kernel that was built before vkiln had this ability."""
    if not is_recent:
        raise UnsupportedError(
            f"{shader.label} is from an earlier vkiln, and cannot {ability}. Build it again."
        )


def has_constant(shader: Shader, name: str) -> bool:
    return any(constant.name == name for constant in module_of(shader).entry(None).constants)
