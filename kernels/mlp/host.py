"""MLP: checks the caller's arguments, and hands the work to a backend."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from vkiln.kernels.launch import LibrarySource
from vkiln.kernels.mlp import weights_file
from vkiln.kernels.mlp.backend import Backend, TrainingStep
from vkiln.kernels.mlp.batches import FLOATS, Batch, Values, check_array, checked_rate
from vkiln.kernels.mlp.fused import Fused
from vkiln.kernels.mlp.network import GIVEN_GRADIENT, KernelFinder, Network
from vkiln.kernels.mlp.optimizers import Optimizer, Rule, checked_optimizer
from vkiln.kernels.mlp.parameters import ParameterList, checked_biases, checked_weights, per_layer
from vkiln.kernels.mlp.tiled import Tiled
from vkiln.kernels.mlp.weights_file import Saved, WeightsError
from vkiln.kernels.tensors import element_type
from vkiln.kernels.winners import Choice, TuningSource, Winners
from vkiln.runtime.array import Array, own_array
from vkiln.runtime.device import Device
from vkiln.runtime.dtypes import DTYPES, dtype_name
from vkiln.runtime.errors import ArgumentError, UnsupportedError
from vkiln.runtime.parsing import one_of
from vkiln.runtime.work import Steps, Work

IMPLS = ("matrix", "glsl", "opencl")
_F32 = np.dtype(np.float32)


class Gradients(NamedTuple):
    """The `loss`, and its f32 gradients with respect to the `weights`, the `biases` and the `input`."""

    loss: float
    weights: list[Any]
    biases: list[Any]  # None for a layer without bias
    input: Any


class MLP:
    """A stack of dense layers that predicts and trains on the device. See docs/mlp.md.

    Args:
        dev: The device that holds the parameters and runs the kernels.
        sizes: The input's width, then each layer's.
        activations: One for each layer: "identity", "relu", "relu6", "leaky_relu", "sigmoid", "tanh", "gelu",
            "silu", or one of your own in `library`. The default is "relu", with "identity" last.
        loss: "mse", "l1", "relative_l2", "bce", "cross_entropy", or one of your own in `library`.
        impl: "matrix", "glsl" or "opencl". By default a stored winner or else a rule picks one.
        seed: Seeds the initial weights.
        dtype: The outputs' type, f32 or f16. The default is f32, or f16 with impl="matrix".
        library: A Library or its path, searched before the built-in kernels.
        khr_only: Has no effect on the kernels, which use no vendor's extension.
        tile: A tile of `alternatives()`. By default a stored winner or else a rule picks one.
        tuning: The file of winners. True is the one that `vkiln tune` writes by default, and False is none.
        optimizer: "sgd", "adam" or "adamw" with PyTorch's defaults, or an SGD, Adam or AdamW with your own.
        bias: Whether the layers have biases.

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
        optimizer: str | Optimizer = "sgd",
        bias: bool = True,
    ) -> None:
        kernels = KernelFinder(library)
        self.device, self._optimizer = dev, checked_optimizer(optimizer)
        if not isinstance(bias, bool | np.bool_):
            raise ArgumentError(
                f"bias must be True or False, not {bias!r}. For one layer, set biases[i] = None."
            )
        self._network = network = Network.checked(sizes, activations, loss, kernels)
        self.sizes, self.activations, self.loss = list(network.sizes), list(network.activations), network.loss
        impl = None if impl is None else one_of(impl, IMPLS, "impl")
        usual = "f16" if impl == "matrix" else "f32"
        self.dtype = DTYPES[usual if dtype is None else element_type(dtype, "dtype", FLOATS)]
        self._backend = self._choose(impl, kernels)
        if tile is not None:
            tiles = dict.fromkeys([*self._backend.tiles(False), *self._backend.tiles(True)])
            self._backend = self._backend.using(self._backend.impl, one_of(tile, tuple(tiles), "tile"))
        self._backend.write(*network.initial(seed, bias), steps=0)
        self._backend.write_moments([])
        self._rule = {
            training: Choice(self._backend.impl, self._backend.tile or self._backend.tiles(training)[0])
            for training in (False, True)
        }
        self.choice = self._rule[False]
        built_in, prefix = kernels.library_with("mlp_update_glsl"), network.name(dtype_name(self.dtype))
        self._winners = Winners(False if tile else tuning, dev, built_in, prefix, impl)
        self._tuned_backends: dict[Choice, Backend] = {}

    @property
    def impl(self) -> str:
        """The implementation of the latest call, or before any call the untuned choice."""
        return self.choice.impl

    @property
    def optimizer(self) -> Optimizer:
        """The optimiser's settings, which are fixed when the network is made."""
        return self._optimizer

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
        saved = weights_file.load(Path(path))
        if (network := saved.network) is None:
            raise WeightsError(f"{path} does not name its activations. Make an MLP, then call its load().")
        options.setdefault("optimizer", saved.optimizer)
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

    def train(
        self, x: Values, target: Values, lr: float | None = None, lr_bias: float | None = None
    ) -> float:
        """Take one step, and return the loss before it. `lr` defaults to the optimiser's."""
        loss = self.device.empty(1, memory="host")
        self.device.run(self.bind_train(x, target, lr, lr_bias, loss))
        return float(np.asarray(loss)[0])

    def follow(self, x: Values, delta: Values, lr: float | None = None, lr_bias: float | None = None) -> None:
        """Take one step from `delta`, the gradient of any loss with respect to the output."""
        self.device.run(self.bind_follow(x, delta, lr, lr_bias))

    def gradients(self, x: Values, target: Values | None = None, *, delta: Values | None = None) -> Gradients:
        """Return the loss and its gradients, and change nothing. They are device arrays if `x` is one.

        With `delta` in place of `target`, they are the gradients that `follow` would use, and the loss is 0.
        """
        dev, batch, shapes = self.device, self._batch(x), self._network.shapes
        loss, of_input = dev.empty(1, memory="host"), dev.empty(batch.x.shape)
        weights = [dev.empty(shape) for shape in shapes]
        biases = [
            dev.empty(len(w)) if has else None for w, has in zip(weights, self._backend.has_bias, strict=True)
        ]
        dev.run(self._bind_gradients(batch, target, delta, loss, weights, biases, of_input))

        def result(array: Array | None) -> Any:
            return array if array is None or isinstance(x, Array) else np.asarray(array)

        return Gradients(
            float(np.asarray(loss)[0]), [*map(result, weights)], [*map(result, biases)], result(of_input)
        )

    def bind_predict(self, x: Values, out: Array) -> Work:
        """Return the work that writes the output for `x` to `out`, for `dev.run`, a stream or a graph."""
        batch = self._batch(x)
        return batch.with_copies(self._bind_predict(batch, out))

    def bind_train(
        self,
        x: Values,
        target: Values,
        lr: float | None = None,
        lr_bias: float | None = None,
        loss: Array | None = None,
        input_gradient: Array | None = None,
    ) -> Work:
        """Return `train` as work. `loss` and `input_gradient` are device arrays of f32 for it to fill."""
        batch = self._batch(x)
        return batch.with_copies(
            self._bind_pass(batch, target, False, self._rates(lr, lr_bias), loss, input_gradient)
        )

    def bind_follow(
        self,
        x: Values,
        delta: Values,
        lr: float | None = None,
        lr_bias: float | None = None,
        input_gradient: Array | None = None,
    ) -> Work:
        """Return `follow` as work, for `dev.run`, a stream or a graph."""
        batch, rates = self._batch(x), self._rates(lr, lr_bias)
        if not batch.size:
            batch.target(delta, "delta", self._network.sizes[-1])
            return Steps([])
        return batch.with_copies(self._bind_pass(batch, delta, True, rates, None, input_gradient))

    def bind_gradients(
        self,
        x: Values,
        target: Values | None = None,
        *,
        delta: Values | None = None,
        loss: Array | None = None,
        weights: Sequence[Array | None] | None = None,
        biases: Sequence[Array | None] | None = None,
        input_gradient: Array | None = None,
    ) -> Work:
        """Return `gradients` as work. It fills those of the f32 device arrays that are given."""
        return self._bind_gradients(self._batch(x), target, delta, loss, weights, biases, input_gradient)

    def bind_assign(self, weights: Sequence[Array], biases: Sequence[Array | None]) -> Work:
        """Return the work that replaces all the parameters with these f32 device arrays."""
        dev, plain = self.device, self._backend.plain()
        steps = [
            dev.bind_fill(each, 0) for each, has in zip(plain, self._backend.has_bias, strict=True) if not has
        ]
        for what, array, place in self._beside_plain(weights, biases):
            check_array(dev, array, what, place.shape, _F32)
            steps.append(dev.bind_copy(array, place))
        return Steps([*steps, self._backend.assign()])

    @property
    def weights(self) -> list[NDArray[Any]]:
        """Read-only copies of each layer's weights, (outputs, inputs). Assign the list or an item."""
        return ParameterList(self._backend.read()[0], self, "weights")

    @weights.setter
    def weights(self, arrays: Iterable[ArrayLike]) -> None:
        self._backend.write(checked_weights(arrays, self._network), self._backend.read()[1])

    @property
    def biases(self) -> list[Any]:
        """Read-only copies of each layer's biases, or None where it has none. Assign the list or an item."""
        return ParameterList(self._backend.read()[1], self, "biases")

    @biases.setter
    def biases(self, arrays: Iterable[ArrayLike | None]) -> None:
        self._backend.write(self._backend.read()[0], checked_biases(arrays, self._network))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the network and its optimiser as safetensors, atomically. It replaces only vkiln's files."""
        backend = self._backend
        saved = Saved(
            *backend.read(), self._network, self._optimizer, backend.steps(), backend.read_moments()
        )
        weights_file.save(Path(path), saved)

    def load(self, path: str | PathLike[str]) -> None:
        """Read the parameters from a safetensors file. After an error nothing has changed.

        The optimiser goes on from the file's state if that is of its kind, and otherwise starts afresh.
        """
        saved, network = weights_file.load(Path(path)), self._network
        resumes = saved.optimizer.rule.moments == self._optimizer.rule.moments
        try:
            weights, biases = checked_weights(saved.weights, network), checked_biases(saved.biases, network)
            for of_weights, of_biases in saved.moments:
                checked_weights(of_weights, network)
                checked_biases(of_biases, network)
        except ArgumentError as error:
            raise WeightsError(f"{path} does not fit this network: {error}") from None
        if saved.network and saved.network.activations != network.activations:
            raise WeightsError(
                f"{path} is for the activations {list(saved.network.activations)}, not {self.activations}."
            )
        self._backend.write(weights, biases, saved.steps if resumes else 0)
        self._backend.write_moments(saved.moments if resumes else [])

    def _choose(self, impl: str | None, kernels: KernelFinder) -> Backend:
        def make(name: str) -> Backend:
            if name != "matrix":
                return Tiled(self.device, self._network, self._optimizer, kernels, name, self.dtype)
            if self.dtype != np.float16:
                raise UnsupportedError(f"matrix works in f16, not {self.dtype}. Use glsl or opencl.")
            return Fused(self.device, self._network, self._optimizer, kernels)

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
        problem = self._network.problem_name(dtype_name(self.dtype), batch.size, training)
        return self._winners.choice(problem, lambda *way: way in self.alternatives(training))

    def _batch(self, x: Values) -> Batch:
        return Batch(self.device, x, self._network.sizes[0], self.dtype)

    def _bind_predict(self, batch: Batch, out: Array) -> Work:
        out = batch.output(out, "out", (batch.size, self._network.sizes[-1]), self.dtype)
        if not batch.size:
            return Steps([])
        return self._tuned(batch, False, lambda backend: backend.predict(batch.x, out))

    def _rates(self, lr: float | None, lr_bias: float | None) -> tuple[float, float]:
        lr = checked_rate(self._optimizer.lr if lr is None else lr, "lr")
        return lr, checked_rate(lr if lr_bias is None else lr_bias, "lr_bias")

    def _bind_pass(
        self,
        batch: Batch,
        target: Values,
        is_delta: bool,
        rates: tuple[float, float] | None,
        loss: Array | None,
        input_gradient: Array | None,
    ) -> Work:
        """Forward and backward. With `rates` the optimiser then steps; without, the gradients are stored."""
        network, rule = self._network, self._optimizer.rule if rates else Rule.REPORT
        if not batch.size:
            raise ArgumentError("x has no samples, so there is no mean loss to train on.")
        if is_delta:
            target = batch.target(target, "delta", network.sizes[-1])
            step = TrainingStep(GIVEN_GRADIENT, 1, rule, *rates or ())
        else:
            target = batch.target(target, "target", network.sizes[-1], network.loss == "cross_entropy")
            step = TrainingStep(network.loss_code, network.mean_factor(batch.size), rule, *rates or ())
        loss = self.device.empty(1) if loss is None else own_array(self.device, loss, "loss")
        loss = batch.output(loss.reshape(1) if loss.size == 1 else loss, "loss", (1,), _F32)
        if input_gradient is not None:
            input_gradient = batch.output(input_gradient, "input_gradient", batch.x.shape, _F32)

        def bind(backend: Backend) -> Work:
            return backend.train(batch.x, target, step, loss, input_gradient)

        return bind(self._untuned(training=True)) if is_delta else self._tuned(batch, True, bind)

    def _bind_gradients(
        self,
        batch: Batch,
        target: Values | None,
        delta: Values | None,
        loss: Array | None,
        weights: Sequence[Array | None] | None,
        biases: Sequence[Array | None] | None,
        input_gradient: Array | None,
    ) -> Work:
        given = [each for each in (target, delta) if each is not None]
        if len(given) != 1:
            raise ArgumentError("Give either target or delta.")
        steps = [self._bind_pass(batch, given[0], target is None, None, loss, input_gradient)]
        for what, out, plain in self._beside_plain(weights, biases):
            if out is not None:
                batch.claim(out, what, plain.shape, _F32)
                steps.append(self.device.bind_copy(plain, out))
        return batch.with_copies(Steps(steps))

    def _beside_plain(self, weights: object, biases: object) -> Iterator[tuple[str, Any, Array]]:
        """The name of each parameter, the caller's array for it, and its place in the backend's `plain`."""
        network, plain = self._network, self._backend.plain()
        of_weights, of_biases = (
            [None] * len(plain) if arrays is None else per_layer(arrays, network, what)
            for what, arrays in (("weights", weights), ("biases", biases))
        )
        for i, (outputs, inputs) in enumerate(network.shapes):
            yield f"weights[{i}]", of_weights[i], plain[i][:-outputs].reshape(outputs, inputs)
            if self._backend.has_bias[i]:
                yield f"biases[{i}]", of_biases[i], plain[i][-outputs:]
            elif of_biases[i] is not None:
                raise ArgumentError(f"biases[{i}] must be None, because that layer has no bias.")
