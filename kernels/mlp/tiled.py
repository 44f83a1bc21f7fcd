"""The host side of the layer, loss and total kernels: any network, a few dispatches a layer, in f32."""

from enum import IntEnum
from typing import Any, Self

import numpy as np

from vkiln.kernels.convert.host import Convert
from vkiln.kernels.headers import type_id
from vkiln.kernels.launch import ceil_div, max_invocations, spread
from vkiln.kernels.mlp.backend import Backend, TrainingStep, require_constant
from vkiln.kernels.mlp.network import KernelFinder, Matrices, Network
from vkiln.runtime.array import Array
from vkiln.runtime.device import Device
from vkiln.runtime.work import Steps, Work

# These mirror the shaders.
_LOSS_THREADS, _TOTAL_THREADS = 128, 64
_MAX_PARTS = 256  # enough workgroups to fill a GPU, and few enough for one invocation to add up


class Product(IntEnum):
    """What a dispatch of the layer kernel computes. tiles.h defines each."""

    PREDICT = 0
    FORWARD = 1
    BACKWARD = 2
    GRADIENT = 3


class Tiled(Backend):
    """impl="glsl" or "opencl": tiled matrix products in f32, with activations in device memory."""

    impls = ("glsl", "opencl")

    def __init__(
        self, dev: Device, network: Network, kernels: KernelFinder, language: str, dtype: np.dtype[Any]
    ) -> None:
        super().__init__(dev, network, kernels)
        self.impl, self.dtype = language, dtype
        self._load_kernels()
        self._parameters = [dev.empty(outputs * (inputs + 1)) for outputs, inputs in network.shapes]

    def using(self, impl: str, tile: str | None) -> Self:
        twin = super().using(impl, tile)
        twin._load_kernels()
        return twin

    def tiles(self, training: bool) -> list[str]:
        return ["64x64", "32x32"] if max_invocations(self.device) >= 256 else ["32x32"]

    def _load_kernels(self) -> None:
        dev, network, kernels, language = self.device, self.network, self.kernels, self.impl
        layer = kernels.runnable(dev, f"mlp_layer_{language}", activation=network.custom_activation)
        self._loss = kernels.runnable(dev, f"mlp_loss_{language}", loss=network.custom_loss)
        self._total = kernels.runnable(dev, f"mlp_total_{language}")
        self._tile = int((self.tile or self.tiles(False)[0]).partition("x")[0])
        threads = (self._tile // 4) ** 2
        constants = {"THREADS": threads} if language == "glsl" and threads < 256 else {}
        if constants:
            require_constant(layer, "THREADS", dev)
        self._layer, self._local_size = dev.kernel(layer, constants, robust=False), threads

    def read(self) -> tuple[Matrices, Matrices]:
        layers = list(zip(map(np.asarray, self._parameters), self.network.sizes[1:], strict=True))
        return [flat[:-n].reshape(n, -1) for flat, n in layers], [flat[-n:] for flat, n in layers]

    def write(self, weights: Matrices, biases: Matrices) -> None:
        for parameters, weight, bias in zip(self._parameters, weights, biases, strict=True):
            parameters.write(np.concatenate([weight.ravel(), bias]))

    def predict(self, x: Array, out: Array) -> Work:
        widths = self.network.sizes[1:]
        outputs = [self.scratch(("output", i % 2), len(x), width) for i, width in enumerate(widths[:-1])]
        return self._predict(x, [*outputs, out])

    def predict_all_layers(self, x: Array) -> tuple[Work, list[Array]]:
        outputs = [self.device.empty((len(x), width), self.dtype) for width in self.network.sizes[1:]]
        return self._predict(x, outputs), outputs

    def train(self, x: Array, target: Array, step: TrainingStep, loss: Array) -> Work:
        batch, widths = len(x), self.network.sizes[1:]
        steps, x = self._as_f32(x)
        values = [x, *(self.scratch(("output", i), batch, width) for i, width in enumerate(widths))]
        deltas = [self.scratch(("delta", i), batch, width) for i, width in enumerate(widths)]
        for i, kind in enumerate(self.network.activation_codes(step.loss_code)):
            steps.append(self._forward(i, kind, values[i], values[i + 1], deltas[i]))
        steps += self._apply_loss(values[-1], target, deltas[-1], step, loss)
        for i, (outputs, inputs) in reversed(list(enumerate(self.network.shapes))):
            if i > 0:
                sizes = batch, inputs, outputs
                steps.append(
                    self._product(Product.BACKWARD, deltas[i], self._parameters[i], deltas[i - 1], sizes)
                )
            steps += self._bind_update(i, values[i], deltas[i], step)
        return Steps(steps)

    def _convert(self, x: Array, out: Array) -> Work:
        return Convert(self.device, out.dtype, library=self.kernels.library_with("convert")).bind(x, out)

    def _as_f32(self, x: Array) -> tuple[list[Work], Array]:
        if x.dtype == np.float32:
            return [], x
        wide = self.scratch("x", *x.shape)
        return [self._convert(x, wide)], wide

    def _predict(self, x: Array, outputs: list[Array]) -> Work:
        steps, x = self._as_f32(x)
        for i, (kind, out) in enumerate(zip(self.network.activation_codes(), outputs, strict=True)):
            wide = out if out.dtype == np.float32 else self.scratch(("output", i % 2), *out.shape)
            steps.append(self._forward(i, kind, x, wide))
            if wide is not out:
                steps.append(self._convert(wide, out))
            x = wide
        return Steps(steps)

    def _forward(self, layer: int, kind: int, x: Array, y: Array, slopes: Array | None = None) -> Work:
        product = Product.PREDICT if slopes is None else Product.FORWARD
        sizes = len(x), *self.network.shapes[layer]
        return self._product(product, x, self._parameters[layer], y, sizes, kind=kind, slopes=slopes)

    def _apply_loss(
        self, y: Array, target: Array, deltas: Array, step: TrainingStep, loss: Array
    ) -> list[Work]:
        batch, outputs = y.shape
        block = min(_LOSS_THREADS, ceil_div(16 * _LOSS_THREADS, outputs))
        losses = self.scratch("losses", min(_MAX_PARTS, ceil_div(batch, block)), 1)
        sizes = {"batch": batch, "outputs": outputs, "block": block, "type": type_id(target)}
        call = self.device.kernel(self._loss, robust=False).bind(
            sizes,
            y=y,
            target=target.words(),
            deltas=deltas,
            losses=losses,
            kind=step.loss_code,
            groups=len(losses),
        )
        return [call, self._bind_total(losses, loss, add=0, biases=1, factor=step.mean_factor, bias_factor=0)]

    def _bind_update(self, layer: int, x: Array, deltas: Array, step: TrainingStep) -> list[Work]:
        """Compute one layer's gradient, and apply it.

        The gradient has few tiles and sums over the whole batch, so the batch is split into slices (split-K).
        """
        sizes = outputs, inputs, batch = *self.network.shapes[layer], len(x)
        most_slices = ceil_div(_MAX_PARTS, self._tiles(outputs, inputs))
        slice_depth = self._tile * ceil_div(batch, self._tile * most_slices)
        parameters = self._parameters[layer]
        parts = self.scratch("gradients", ceil_div(batch, slice_depth), parameters.size)
        factors = {"factor": -step.lr * step.mean_factor, "bias_factor": -step.lr_bias * step.mean_factor}
        return [
            self._product(Product.GRADIENT, deltas, x, parts, sizes, slice_depth),
            self._bind_total(parts, parameters, add=1, biases=outputs * inputs, **factors),
        ]

    def _bind_total(self, parts: Array, result: Array, **scalars: float) -> Work:
        count, size = parts.shape
        groups = spread(ceil_div(size, _TOTAL_THREADS))
        kernel = self.device.kernel(self._total, robust=False)
        return kernel.bind(scalars, parts=parts, result=result, count=count, size=size, groups=groups)

    def _product(
        self,
        product: Product,
        a: Array,
        b: Array,
        result: Array,
        sizes: tuple[int, int, int],
        slice_depth: int | None = None,
        kind: int = 0,
        slopes: Array | None = None,
    ) -> Work:
        rows, columns, depth = sizes
        slice_depth = slice_depth or depth
        return self._layer.bind(
            {"rows": rows, "columns": columns, "depth": depth, "slice_depth": slice_depth},
            a=a,
            b=b,
            result=result,
            slopes=result if slopes is None else slopes,
            product=int(product),
            kind=kind,
            groups=spread(self._tiles(rows, columns) * ceil_div(depth, slice_depth)),
            local_size=self._local_size,
        )

    def _tiles(self, rows: int, columns: int) -> int:
        return ceil_div(rows, self._tile) * ceil_div(columns, self._tile)
