"""MLP: checks the caller's arguments, and hands the work to a backend."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from vkiln.kernels.launch import LibrarySource
from vkiln.kernels.mlp import weights_file
from vkiln.kernels.mlp.backend import Backend, TrainingStep
from vkiln.kernels.mlp.batches import FLOATS, Batch, Values, checked_cast, checked_rate
from vkiln.kernels.mlp.fused import Fused
from vkiln.kernels.mlp.network import GIVEN_GRADIENT, KernelFinder, Matrices, Network
from vkiln.kernels.mlp.tiled import Tiled
from vkiln.kernels.mlp.weights_file import WeightsError
from vkiln.kernels.tensors import Shape, element_type
from vkiln.runtime.array import Array, own_array
from vkiln.runtime.device import Device
from vkiln.runtime.dtypes import DTYPES
from vkiln.runtime.errors import ArgumentError, UnsupportedError
from vkiln.runtime.parsing import one_of
from vkiln.runtime.work import Steps, Work

IMPLS = ("matrix", "glsl", "opencl")
_F32 = np.dtype(np.float32)


class MLP:
    """A stack of dense layers that predicts and trains on the device. See docs/mlp.md.

    Args:
        dev: The device that holds the parameters and runs the kernels.
        sizes: The input's width, then each layer's.
        activations: One for each layer: "identity", "relu", "leaky_relu", "sigmoid", "tanh", "gelu", "swish",
            or one of your own in `library`. The default is "relu", with "identity" last.
        loss: "mse", "bce", "cross_entropy", or one of your own in `library`.
        impl: "matrix", "glsl" or "opencl". The default is the fastest for `dtype`; `self.impl` names it.
        seed: Seeds the initial weights.
        dtype: The outputs' type, f32 or f16. The default is f32, or f16 with impl="matrix".
        library: A Library or its path, searched before the built-in kernels.
        khr_only: Keeps "matrix" from using VK_NV_cooperative_matrix2.
    """

    def __init__(
        self,
        dev: Device,
        sizes: Sequence[int],
        activations: Sequence[str] | None = None,
        loss: str = "mse",
        impl: str | None = None,
        seed: int = 0,
        dtype: DTypeLike | None = None,
        library: LibrarySource = None,
        khr_only: bool = False,
    ) -> None:
        kernels = KernelFinder(library)
        self.device = dev
        self._network = network = Network.checked(sizes, activations, loss, kernels)
        self.sizes, self.activations, self.loss = list(network.sizes), list(network.activations), network.loss
        impl = None if impl is None else one_of(impl, IMPLS, "impl")
        usual = "f16" if impl == "matrix" else "f32"
        self.dtype = DTYPES[usual if dtype is None else element_type(dtype, "dtype", FLOATS)]
        self.impl, self._backend = self._choose(impl, kernels, khr_only)
        self._backend.write(*network.initial(seed))

    @classmethod
    def from_file(cls, dev: Device, path: str | PathLike[str], **options: Any) -> Self:
        """Make the network that `save` wrote. `options`, such as `impl`, go to the constructor."""
        network = weights_file.load(Path(path)).network
        if network is None:
            raise WeightsError(f"{path} does not name its activations. Make an MLP, then call its load().")
        net = cls(dev, network.sizes, network.activations, network.loss, **options)
        net.load(path)
        return net

    def __repr__(self) -> str:
        return f"<MLP {self.sizes} {'-'.join(self.activations)} {self.loss}, {self.impl} in {self.dtype}>"

    @overload
    def predict(self, x: Array, keep: Literal[False] = False) -> Array: ...
    @overload
    def predict(self, x: Array, keep: Literal[True]) -> list[Array]: ...
    @overload
    def predict(self, x: ArrayLike, keep: Literal[False] = False) -> NDArray[Any]: ...
    @overload
    def predict(self, x: ArrayLike, keep: Literal[True]) -> list[NDArray[Any]]: ...
    @overload
    def predict(self, x: Values, keep: bool) -> Any: ...
    def predict(self, x: Values, keep: bool = False) -> Any:
        """Return the output, or with `keep` a list of each layer's. They are device arrays if `x` is one."""
        batch = self._batch(x)
        if keep and batch.size:
            work, outputs = self._backend.predict_all_layers(batch.x)
        else:
            widths = self._network.sizes[1 if keep else -1 :]
            outputs = [self.device.empty((batch.size, width), self.dtype) for width in widths]
            work = self._bind_predict(batch, outputs[-1])
        self.device.run(batch.with_copies(work))
        results = outputs if isinstance(x, Array) else list(map(np.asarray, outputs))
        return results if keep else results[0]

    def train(self, x: Values, target: Values, lr: float, lr_bias: float | None = None) -> float:
        """Take one step of gradient descent, and return the loss before it. `lr_bias` defaults to `lr`."""
        loss = self.device.empty(1, memory="host")
        self.device.run(self.bind_train(x, target, lr, lr_bias, loss))
        return float(np.asarray(loss)[0])

    def follow(self, x: Values, delta: Values, lr: float, lr_bias: float | None = None) -> None:
        """Take one step from `delta`, the gradient of any loss with respect to the output."""
        self.device.run(self.bind_follow(x, delta, lr, lr_bias))

    def bind_predict(self, x: Values, out: Array) -> Work:
        """Return the work that writes the output for `x` to `out`, for `dev.run`, a stream or a graph."""
        batch = self._batch(x)
        return batch.with_copies(self._bind_predict(batch, out))

    def bind_train(
        self, x: Values, target: Values, lr: float, lr_bias: float | None = None, loss: Array | None = None
    ) -> Work:
        """Return `train` as work. If given, `loss` is a device array of one f32 that gets the loss."""
        batch, network = self._batch(x), self._network
        if not batch.size:
            raise ArgumentError("x has no samples, so there is no mean loss to train on.")
        target = batch.target(target, "target", network.sizes[-1], network.loss == "cross_entropy")
        step = TrainingStep(network.loss_code, network.mean_factor(batch.size), *_rates(lr, lr_bias))
        loss = self.device.empty(1) if loss is None else own_array(self.device, loss, "loss")
        loss = batch.output(loss.reshape(1) if loss.size == 1 else loss, "loss", (1,), _F32)
        return batch.with_copies(self._backend.train(batch.x, target, step, loss))

    def bind_follow(self, x: Values, delta: Values, lr: float, lr_bias: float | None = None) -> Work:
        """Return `follow` as work, for `dev.run`, a stream or a graph."""
        batch, step = self._batch(x), TrainingStep(GIVEN_GRADIENT, 1, *_rates(lr, lr_bias))
        delta = batch.target(delta, "delta", self._network.sizes[-1])
        if not batch.size:
            return Steps([])
        return batch.with_copies(self._backend.train(batch.x, delta, step, self.device.empty(1)))

    @property
    def weights(self) -> list[NDArray[Any]]:
        """Read-only copies of each layer's weights, (outputs, inputs). Assign the list or an item."""
        return _Parameters(self._backend.read()[0], self, "weights")

    @weights.setter
    def weights(self, arrays: Iterable[ArrayLike]) -> None:
        self._backend.write(
            _checked_parameters(arrays, self._network.shapes, "weights"), self._backend.read()[1]
        )

    @property
    def biases(self) -> list[NDArray[Any]]:
        """Read-only copies of each layer's biases. Assign the list, or one of its items."""
        return _Parameters(self._backend.read()[1], self, "biases")

    @biases.setter
    def biases(self, arrays: Iterable[ArrayLike]) -> None:
        self._backend.write(
            self._backend.read()[0], _checked_parameters(arrays, self._bias_shapes(), "biases")
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Write the network to a safetensors file, atomically. Only a file that vkiln saved is replaced."""
        weights_file.save(Path(path), self._network, *self._backend.read())

    def load(self, path: str | PathLike[str]) -> None:
        """Read the parameters from a safetensors file. After an error they are unchanged."""
        saved = weights_file.load(Path(path))
        try:
            weights = _checked_parameters(saved.weights, self._network.shapes, "weights")
            biases = _checked_parameters(saved.biases, self._bias_shapes(), "biases")
        except ArgumentError as error:
            raise WeightsError(f"{path} does not fit this network: {error}") from None
        if saved.network and saved.network.activations != self._network.activations:
            raise WeightsError(
                f"{path} is for the activations {list(saved.network.activations)}, not {self.activations}."
            )
        self._backend.write(weights, biases)

    def _choose(self, impl: str | None, kernels: KernelFinder, khr_only: bool) -> tuple[str, Backend]:
        def make(name: str) -> tuple[str, Backend]:
            if name != "matrix":
                return name, Tiled(self.device, self._network, kernels, name, self.dtype)
            if self.dtype != np.float16:
                raise UnsupportedError(f"matrix works in f16, not {self.dtype}. Use glsl or opencl.")
            return name, Fused(self.device, self._network, kernels, khr_only)

        if impl:
            return make(impl)
        # A software device only emulates cooperative matrices, so it tries them last.
        for name in ("glsl", "opencl", "matrix") if self.device.info.is_software else IMPLS:
            with suppress(UnsupportedError):
                return make(name)
        return make("glsl")  # raises the reason why it cannot run

    def _batch(self, x: Values) -> Batch:
        return Batch(self.device, x, self._network.sizes[0], self.dtype)

    def _bind_predict(self, batch: Batch, out: Array) -> Work:
        out = batch.output(out, "out", (batch.size, self._network.sizes[-1]), self.dtype)
        return self._backend.predict(batch.x, out) if batch.size else Steps([])

    def _bias_shapes(self) -> list[Shape]:
        return [(outputs,) for outputs in self._network.sizes[1:]]


class _Parameters(list[NDArray[np.float32]]):
    """The list that `weights` and `biases` return.

    Assigning an item writes it to the device. The arrays are read-only, because a change in place would not
    reach the device.
    """

    def __init__(self, arrays: Matrices, net: MLP, name: str) -> None:
        super().__init__(arrays)
        self._net, self._name = net, name
        for array in arrays:
            array.flags.writeable = False

    def __setitem__(self, index: Any, value: Any) -> None:
        present = list(getattr(self._net, self._name))
        present[index] = value
        setattr(self._net, self._name, present)
        super().__setitem__(index, getattr(self._net, self._name)[index])

    def __reduce__(self) -> tuple[Callable[..., Matrices], tuple[Matrices]]:
        return list, (list(self),)  # a copy or a pickle is a plain list


def _rates(lr: float, lr_bias: float | None) -> tuple[float, float]:
    return checked_rate(lr, "lr"), checked_rate(lr if lr_bias is None else lr_bias, "lr_bias")


def _checked_parameters(arrays: Iterable[ArrayLike], shapes: Sequence[Shape], what: str) -> Matrices:
    given = list(arrays) if isinstance(arrays, Iterable) else []
    if len(given) != len(shapes):
        raise ArgumentError(f"{what} must be {len(shapes)} arrays, one for each layer, not {len(given)}.")
    fitted = [checked_cast(array, f"{what}[{i}]", _F32) for i, array in enumerate(given)]
    for i, (array, shape) in enumerate(zip(fitted, shapes, strict=True)):
        if array.shape != shape:
            raise ArgumentError(f"{what}[{i}] must have the shape {shape}, not {array.shape}.")
    return fitted
