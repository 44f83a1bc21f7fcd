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
from vkiln.kernels.winners import Choice, TuningSource, Winners
from vkiln.runtime.array import Array, own_array
from vkiln.runtime.device import Device
from vkiln.runtime.dtypes import DTYPES, dtype_name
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
        impl: "matrix", "glsl" or "opencl". By default a stored winner or else a rule picks one.
        seed: Seeds the initial weights.
        dtype: The outputs' type, f32 or f16. The default is f32, or f16 with impl="matrix".
        library: A Library or its path, searched before the built-in kernels.
        khr_only: Keeps "matrix" from using VK_NV_cooperative_matrix2.
        tile: A tile of `alternatives()`. By default a stored winner or else a rule picks one.
        tuning: The file of winners. True is the one that `vkiln tune` writes by default, and False is none.

    Attributes:
        choice: The `impl`, `tile` and `winner` of the latest call. `winner` is None if none was used.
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
        tile: str | None = None,
        tuning: TuningSource = True,
    ) -> None:
        kernels = KernelFinder(library)
        self.device = dev
        self._network = network = Network.checked(sizes, activations, loss, kernels)
        self.sizes, self.activations, self.loss = list(network.sizes), list(network.activations), network.loss
        impl = None if impl is None else one_of(impl, IMPLS, "impl")
        usual = "f16" if impl == "matrix" else "f32"
        self.dtype = DTYPES[usual if dtype is None else element_type(dtype, "dtype", FLOATS)]
        self._backend, self._khr_only = self._choose(impl, kernels, khr_only), bool(khr_only)
        if tile is not None:
            tiles = dict.fromkeys([*self._backend.tiles(False), *self._backend.tiles(True)])
            self._backend = self._backend.using(self._backend.impl, one_of(tile, tuple(tiles), "tile"))
        self._backend.write(*network.initial(seed))
        self._rule = {
            training: Choice(self._backend.impl, self._backend.tile or self._backend.tiles(training)[0])
            for training in (False, True)
        }
        self.choice = self._rule[False]
        built_in, prefix = kernels.library_with("mlp_total_glsl"), network.name(dtype_name(self.dtype))
        self._winners = Winners(False if tile else tuning, dev, built_in, prefix, impl)
        self._tuned_backends: dict[Choice, Backend] = {}

    @property
    def impl(self) -> str:
        """The implementation of the latest call, or before any call the untuned choice."""
        return self.choice.impl

    def alternatives(self, training: bool = False) -> list[tuple[str, str]]:
        """The pairs of `impl` and `tile` that `vkiln tune` searches, the untuned choice first.

        All have the arithmetic of that choice, so that no winner changes the precision.
        """
        found = []
        for impl in dict.fromkeys([self._backend.impl, *self._backend.impls]):
            for tile in self._backend.tiles(training):
                with suppress(UnsupportedError):
                    self._backend.using(impl, tile)
                    found.append((impl, tile))
        return found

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
            work, outputs = self._untuned(training=False).predict_all_layers(batch.x)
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
        work = self._tuned(batch, True, lambda backend: backend.train(batch.x, target, step, loss))
        return batch.with_copies(work)

    def bind_follow(self, x: Values, delta: Values, lr: float, lr_bias: float | None = None) -> Work:
        """Return `follow` as work, for `dev.run`, a stream or a graph."""
        batch, step = self._batch(x), TrainingStep(GIVEN_GRADIENT, 1, *_rates(lr, lr_bias))
        delta = batch.target(delta, "delta", self._network.sizes[-1])
        if not batch.size:
            return Steps([])
        return batch.with_copies(
            self._untuned(training=True).train(batch.x, delta, step, self.device.empty(1))
        )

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

    def _choose(self, impl: str | None, kernels: KernelFinder, khr_only: bool) -> Backend:
        def make(name: str) -> Backend:
            if name != "matrix":
                return Tiled(self.device, self._network, kernels, name, self.dtype)
            if self.dtype != np.float16:
                raise UnsupportedError(f"matrix works in f16, not {self.dtype}. Use glsl or opencl.")
            return Fused(self.device, self._network, kernels, khr_only)

        if impl:
            return make(impl)
        for name in IMPLS:
            with suppress(UnsupportedError):
                return make(name)
        return make("glsl")  # raises the reason why it cannot run

    def _untuned(self, training: bool) -> Backend:
        self.choice = self._rule[training]
        return self._backend

    def _tuned(self, batch: Batch, training: bool, bind: Callable[[Backend], Work]) -> Work:
        """Bind a call on the winner's kernels, if it has one."""
        if not self._winners or not (choice := self._winner(batch, training)):
            return bind(self._untuned(training))
        if choice not in self._tuned_backends:
            self._tuned_backends[choice] = self._backend.using(choice.impl, choice.tile)
        self.choice = choice
        return choice.recorded_on(bind(self._tuned_backends[choice]))

    def _winner(self, batch: Batch, training: bool) -> Choice | None:
        problem = self._network.problem_name(dtype_name(self.dtype), self._khr_only, batch.size, training)
        return self._winners.choice(problem, lambda *way: way in self.alternatives(training))

    def _batch(self, x: Values) -> Batch:
        return Batch(self.device, x, self._network.sizes[0], self.dtype)

    def _bind_predict(self, batch: Batch, out: Array) -> Work:
        out = batch.output(out, "out", (batch.size, self._network.sizes[-1]), self.dtype)
        if not batch.size:
            return Steps([])
        return self._tuned(batch, False, lambda backend: backend.predict(batch.x, out))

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
