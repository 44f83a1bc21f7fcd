"""What each way of running a network provides to MLP."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from math import prod

from vkiln.kernels.mlp.network import Kernels, Matrices, Network
from vkiln.kernels.tensors import check_size
from vkiln.runtime.array import Array
from vkiln.runtime.device import Device
from vkiln.runtime.work import Work


@dataclass(frozen=True)
class Lesson:
    """One step's settings. The loss and the gradients are sums over the batch, times `share`."""

    loss_code: int
    share: float
    lr: float
    lr_bias: float


class Method(ABC):
    """Owns the parameters on the device. It is given checked arrays with at least one sample."""

    def __init__(self, dev: Device, network: Network, kernels: Kernels) -> None:
        self.device, self.network, self.kernels = dev, network, kernels
        self._scratch: dict[object, Array] = {}

    @abstractmethod
    def read(self) -> tuple[Matrices, Matrices]: ...

    @abstractmethod
    def write(self, weights: Matrices, biases: Matrices) -> None: ...

    @abstractmethod
    def predict(self, x: Array, out: Array) -> Work: ...

    @abstractmethod
    def keep(self, x: Array) -> tuple[Work, list[Array]]:
        """The work, and the new arrays that it fills with each layer's output."""

    @abstractmethod
    def learn(self, x: Array, target: Array, lesson: Lesson, loss: Array) -> Work: ...

    def scratch(self, purpose: object, *shape: int) -> Array:
        """Room for f32 values within one step. Steps run in order, so any number of them share it."""
        check_size(shape, "An intermediate result")
        array = self._scratch.get(purpose)
        if array is None or array.size < prod(shape):
            array = self._scratch[purpose] = self.device.empty(prod(shape))
        return array[: prod(shape)].reshape(shape)
