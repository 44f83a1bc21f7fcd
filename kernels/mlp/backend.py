"""The interface between MLP and each of its implementations."""

from abc import ABC, abstractmethod
from copy import copy
from dataclasses import dataclass
from math import prod
from typing import Self

from vkiln.kernels.mlp.network import KernelFinder, Matrices, Network
from vkiln.kernels.tensors import check_size
from vkiln.runtime.array import Array
from vkiln.runtime.device import Device
from vkiln.runtime.errors import UnsupportedError
from vkiln.runtime.library import Shader
from vkiln.runtime.specialisation import module_of
from vkiln.runtime.work import Work


@dataclass(frozen=True)
class TrainingStep:
    """The settings of one step of gradient descent."""

    loss_code: int
    mean_factor: float  # multiplies the loss and the gradients, which the kernels sum over the batch
    lr: float
    lr_bias: float


class Backend(ABC):
    """Owns the parameters on the device. It is given checked arrays with at least one sample."""

    impl: str
    impls: tuple[str, ...]  # those with its arithmetic and its layout of the parameters
    tile: str | None = None  # None is the first of `tiles`

    def __init__(self, dev: Device, network: Network, kernels: KernelFinder) -> None:
        self.device, self.network, self.kernels = dev, network, kernels
        self._scratch: dict[object, Array] = {}

    def using(self, impl: str, tile: str | None) -> Self:
        """The same parameters, run by one of `impls` with one of `tiles`. Raises UnsupportedError."""
        twin = copy(self)
        twin.impl, twin.tile = impl, tile
        return twin

    @abstractmethod
    def tiles(self, training: bool) -> list[str]:
        """The tiles that fit the device, the untuned choice first."""

    @abstractmethod
    def read(self) -> tuple[Matrices, Matrices]:
        """Copies of each layer's weights, (outputs, inputs), and of its biases."""

    @abstractmethod
    def write(self, weights: Matrices, biases: Matrices) -> None:
        """Replace all the parameters."""

    @abstractmethod
    def predict(self, x: Array, out: Array) -> Work:
        """The work that writes the last layer's output to `out`."""

    @abstractmethod
    def predict_all_layers(self, x: Array) -> tuple[Work, list[Array]]:
        """The work, and the new arrays that it fills with each layer's output."""

    @abstractmethod
    def train(self, x: Array, target: Array, step: TrainingStep, loss: Array) -> Work:
        """The work that updates the parameters, and writes the loss from before the update to `loss`."""

    def scratch(self, purpose: object, *shape: int) -> Array:
        """A temporary f32 array. Calls run in order, so all that name the same `purpose` share its memory."""
        check_size(shape, "An intermediate result")
        array = self._scratch.get(purpose)
        if array is None or array.size < prod(shape):
            array = self._scratch[purpose] = self.device.empty(prod(shape))
        return array[: prod(shape)].reshape(shape)


def require_constant(shader: Shader, name: str, dev: Device) -> None:
    """Refuse a user's kernel that was built before the constant existed which this device depends on."""
    if not has_constant(shader, name):
        raise UnsupportedError(
            f"{shader.label} is from an earlier vkiln, and cannot run on {dev.info.name}. Build it again."
        )


def has_constant(shader: Shader, name: str) -> bool:
    return any(constant.name == name for constant in module_of(shader).entry(None).constants)
