"""The weights and biases that a caller reads and assigns."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkiln.kernels.mlp.batches import checked_cast
from vkiln.kernels.mlp.network import Biases, Matrices, Network
from vkiln.kernels.tensors import Shape
from vkiln.runtime.errors import ArgumentError


class ParameterList(list[Any]):
    """The list that an MLP's `weights` and `biases` return.

    Assigning an item writes it to the device. The arrays are read-only, because a change in place would not
    reach the device.
    """

    def __init__(self, arrays: Matrices | Biases, net: object, name: str) -> None:
        super().__init__(arrays)
        self._net, self._name = net, name
        for array in arrays:
            if array is not None:
                array.flags.writeable = False

    def __setitem__(self, index: Any, value: Any) -> None:
        present = list(getattr(self._net, self._name))
        present[index] = value
        setattr(self._net, self._name, present)
        super().__setitem__(index, getattr(self._net, self._name)[index])

    def __reduce__(self) -> tuple[Callable[..., list[Any]], tuple[list[Any]]]:
        return list, (list(self),)  # a copy or a pickle is a plain list


def per_layer(arrays: object, network: Network, what: str) -> list[Any]:
    given, layers = list(arrays) if isinstance(arrays, Iterable) else [], len(network.shapes)
    if len(given) != layers:
        raise ArgumentError(f"{what} must be {layers} arrays, one for each layer, not {len(given)}.")
    return given


def checked_weights(arrays: object, network: Network) -> Matrices:
    layers = enumerate(zip(per_layer(arrays, network, "weights"), network.shapes, strict=True))
    return [_checked(array, shape, f"weights[{i}]") for i, (array, shape) in layers]


def checked_biases(arrays: object, network: Network) -> Biases:
    layers = enumerate(zip(per_layer(arrays, network, "biases"), network.sizes[1:], strict=True))
    return [None if array is None else _checked(array, (n,), f"biases[{i}]") for i, (array, n) in layers]


def _checked(values: Any, shape: Shape, what: str) -> NDArray[np.float32]:
    array = checked_cast(values, what, np.dtype(np.float32))
    if array.shape != shape:
        raise ArgumentError(f"{what} must have the shape {shape}, not {array.shape}.")
    return array
