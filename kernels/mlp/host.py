"""The MLP that users see. See docs/mlp.md."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from vkiln.kernels.launch import LibrarySource
from vkiln.kernels.mlp import weights_file
from vkiln.kernels.mlp.batches import FLOATS, Batch, Values, narrowed, rate
from vkiln.kernels.mlp.fused import Fused
from vkiln.kernels.mlp.method import Lesson, Method
from vkiln.kernels.mlp.network import GIVEN, Kernels, Matrices, Network
from vkiln.kernels.mlp.tiled import Tiled
from vkiln.kernels.mlp.weights_file import WeightsError
from vkiln.kernels.tensors import Shape, element_type, one_of
from vkiln.runtime.array import Array, own_array
from vkiln.runtime.device import Device
from vkiln.runtime.dtypes import DTYPES
from vkiln.runtime.errors import ArgumentError, UnsupportedError
from vkiln.runtime.work import Steps, Work

IMPLS = ("matrix", "glsl", "opencl")
_F32 = np.dtype(np.float32)


class MLP:
    """A stack of dense layers whose parameters stay on the device. `sizes` starts with the input's width."""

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
        kernels = Kernels(library)
        self.device = dev
        self._network = network = Network.checked(sizes, activations, loss, kernels)
        self.sizes, self.activations, self.loss = list(network.sizes), list(network.activations), network.loss
        impl = None if impl is None else one_of(impl, IMPLS, "impl")
        usual = "f16" if impl == "matrix" else "f32"
        self.dtype = DTYPES[usual if dtype is None else element_type(dtype, "dtype", FLOATS)]
        self.impl, self._method = self._choose(impl, kernels, khr_only)
        self._method.write(*network.initial(seed))

    @classmethod
    def from_file(cls, dev: Device, path: str | PathLike[str], **options: Any) -> Self:
        """The network that `save` wrote. `options` are the constructor's others, such as `impl`."""
        network = weights_file.load(Path(path)).network
        if network is None:
            raise WeightsError(f"{path} does not name its activations. Make an MLP, then call its load().")
        net = cls(dev, network.sizes, network.activations, network.loss, **options)
        net.load(path)
        return net

    def __repr__(self) -> str:
        return f"<MLP {self.sizes} {'-'.join(self.activations)} {self.loss}, {self.impl} in {self.dtype}>"

    def predict(self, x: Values, keep: bool = False) -> Any:
        """The output, or with `keep` a list of each layer's: on the device if `x` is, else in NumPy."""
        batch = self._batch(x)
        if keep and batch.size:
            work, outputs = self._method.keep(batch.x)
        else:
            widths = self._network.sizes[1 if keep else -1 :]
            outputs = [self.device.empty((batch.size, width), self.dtype) for width in widths]
            work = self._bind_predict(batch, outputs[-1])
        self.device.run(batch.around(work))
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
        """`predict` into `out`, as work for a stream or graph."""
        batch = self._batch(x)
        return batch.around(self._bind_predict(batch, out))

    def bind_train(
        self, x: Values, target: Values, lr: float, lr_bias: float | None = None, loss: Array | None = None
    ) -> Work:
        """`train` as work for a stream or graph. `loss` is a device array of one f32."""
        batch, network = self._batch(x), self._network
        if not batch.size:
            raise ArgumentError("x has no samples, so there is no mean loss to train on.")
        target = batch.target(target, "target", network.sizes[-1], network.loss == "cross_entropy")
        lesson = Lesson(network.loss_code, network.share(batch.size), *_rates(lr, lr_bias))
        loss = self.device.empty(1) if loss is None else own_array(self.device, loss, "loss")
        loss = batch.output(loss.reshape(1) if loss.size == 1 else loss, "loss", (1,), _F32)
        return batch.around(self._method.learn(batch.x, target, lesson, loss))

    def bind_follow(self, x: Values, delta: Values, lr: float, lr_bias: float | None = None) -> Work:
        """`follow` as work for a stream or graph."""
        batch, lesson = self._batch(x), Lesson(GIVEN, 1, *_rates(lr, lr_bias))
        delta = batch.target(delta, "delta", self._network.sizes[-1])
        if not batch.size:
            return Steps([])
        return batch.around(self._method.learn(batch.x, delta, lesson, self.device.empty(1)))

    @property
    def weights(self) -> Matrices:
        """A read-only copy of each layer's (outputs, inputs). Assign the list, or one of its items."""
        return _Parameters(self._method.read()[0], self, "weights")

    @weights.setter
    def weights(self, arrays: Iterable[ArrayLike]) -> None:
        self._method.write(_fitted(arrays, self._network.shapes, "weights"), self._method.read()[1])

    @property
    def biases(self) -> Matrices:
        return _Parameters(self._method.read()[1], self, "biases")

    @biases.setter
    def biases(self, arrays: Iterable[ArrayLike]) -> None:
        self._method.write(self._method.read()[0], _fitted(arrays, self._bias_shapes(), "biases"))

    def save(self, path: str | PathLike[str]) -> None:
        weights_file.save(Path(path), self._network, *self._method.read())

    def load(self, path: str | PathLike[str]) -> None:
        """Take the parameters of a safetensors file. After any error they are as they were."""
        saved = weights_file.load(Path(path))
        try:
            weights = _fitted(saved.weights, self._network.shapes, "weights")
            biases = _fitted(saved.biases, self._bias_shapes(), "biases")
        except ArgumentError as error:
            raise WeightsError(f"{path} does not fit this network: {error}") from None
        if saved.network and saved.network.activations != self._network.activations:
            raise WeightsError(
                f"{path} is for the activations {list(saved.network.activations)}, not {self.activations}."
            )
        self._method.write(weights, biases)

    def _choose(self, impl: str | None, kernels: Kernels, khr_only: bool) -> tuple[str, Method]:
        def make(name: str) -> tuple[str, Method]:
            if name != "matrix":
                return name, Tiled(self.device, self._network, kernels, name, self.dtype)
            if self.dtype != np.float16:
                raise UnsupportedError(f"matrix works in f16, not {self.dtype}. Use glsl or opencl.")
            return name, Fused(self.device, self._network, kernels, khr_only)

        if impl:
            return make(impl)
        # A software device only imitates matrix units.
        for name in ("glsl", "opencl", "matrix") if self.device.info.is_software else IMPLS:
            with suppress(UnsupportedError):
                return make(name)
        return make("glsl")  # to say why not

    def _batch(self, x: Values) -> Batch:
        return Batch(self.device, x, self._network.sizes[0], self.dtype)

    def _bind_predict(self, batch: Batch, out: Array) -> Work:
        out = batch.output(out, "out", (batch.size, self._network.sizes[-1]), self.dtype)
        return self._method.predict(batch.x, out) if batch.size else Steps([])

    def _bias_shapes(self) -> list[Shape]:
        return [(outputs,) for outputs in self._network.sizes[1:]]


class _Parameters(list[NDArray[np.float32]]):
    """Copies that lose no change: they are read-only, and an assigned item reaches the device."""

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
    return rate(lr, "lr"), rate(lr if lr_bias is None else lr_bias, "lr_bias")


def _fitted(arrays: Iterable[ArrayLike], shapes: Sequence[Shape], what: str) -> Matrices:
    given = list(arrays) if isinstance(arrays, Iterable) else []
    if len(given) != len(shapes):
        raise ArgumentError(f"{what} must be {len(shapes)} arrays, one for each layer, not {len(given)}.")
    fitted = [narrowed(array, f"{what}[{i}]", _F32) for i, array in enumerate(given)]
    for i, (array, shape) in enumerate(zip(fitted, shapes, strict=True)):
        if array.shape != shape:
            raise ArgumentError(f"{what}[{i}] must have the shape {shape}, not {array.shape}.")
    return fitted
