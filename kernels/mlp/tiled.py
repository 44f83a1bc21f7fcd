"""The host side of the layer, loss and update kernels: any network, a few dispatches a layer, in f32."""

from dataclasses import replace
from enum import IntEnum
from math import prod
from typing import Any, Self

import numpy as np

from vkiln.kernels.convert.host import Convert
from vkiln.kernels.headers import type_id
from vkiln.kernels.launch import ceil_div, max_invocations, spread
from vkiln.kernels.mlp.backend import Backend, TrainingStep, has_constant, require_recent
from vkiln.kernels.mlp.network import KernelFinder, Matrices, Network
from vkiln.kernels.mlp.optimizers import Optimizer, Rule
from vkiln.kernels.tensors import check_size
from vkiln.runtime.array import Array
from vkiln.runtime.device import Device
from vkiln.runtime.kernel import Kernel
from vkiln.runtime.work import Steps, Work

# These mirror the shaders.
_LOSS_THREADS, _UPDATE_THREADS = 128, 64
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
        self,
        dev: Device,
        network: Network,
        optimizer: Optimizer,
        kernels: KernelFinder,
        language: str,
        dtype: np.dtype[Any],
    ) -> None:
        super().__init__(dev, network, optimizer, kernels)
        self.impl, self.dtype = language, dtype
        self._load_kernels()
        self._parameters = [dev.empty(outputs * (inputs + 1)) for outputs, inputs in network.shapes]
        moments = optimizer.rule.moments
        check_size((moments, max(map(len, self._parameters))), "The optimiser's state of a layer")
        self._moments = [dev.empty((moments, len(each)) if moments else 1) for each in self._parameters]
        self._progress = [dev.empty((prod(_update_groups(each)), 2), np.uint32) for each in self._parameters]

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
        self._update = kernels.runnable(dev, f"mlp_update_{language}")
        self._tile = int((self.tile or self.tiles(False)[0]).partition("x")[0])
        threads = (self._tile // 4) ** 2
        constants = {"THREADS": threads} if language == "glsl" and threads < 256 else {}
        if constants:
            require_recent(has_constant(layer, "THREADS"), layer, f"run on {dev.info.name}")
        self._layer, self._local_size = dev.kernel(layer, constants, robust=False), threads
        if network.needs_newer_activation:
            require_recent("which" in self._layer.arguments, layer, "compute relu6")
        if network.needs_newer_loss:
            loss = dev.kernel(self._loss, robust=False)
            require_recent("which" in loss.arguments, self._loss, f"compute {network.loss}")

    def _arrays(self, moment: int | None) -> list[Array]:
        return self._parameters if moment is None else [each[moment] for each in self._moments]

    def _read(self, moment: int | None) -> tuple[Matrices, Matrices]:
        layers = list(zip(map(np.asarray, self._arrays(moment)), self.network.sizes[1:], strict=True))
        return [flat[:-n].reshape(n, -1) for flat, n in layers], [flat[-n:] for flat, n in layers]

    def _write(self, moment: int | None, weights: Matrices, biases: Matrices) -> None:
        for array, weight, bias in zip(self._arrays(moment), weights, biases, strict=True):
            array.write(np.concatenate([weight.ravel(), bias]))

    def plain(self) -> list[Array]:
        return [self.scratch(("plain", i), len(each)) for i, each in enumerate(self._parameters)]

    def assign(self) -> Work:
        return Steps(map(self.device.bind_copy, self.plain(), self._parameters))

    def predict(self, x: Array, out: Array) -> Work:
        widths = self.network.sizes[1:]
        outputs = [self.scratch(("output", i % 2), len(x), width) for i, width in enumerate(widths[:-1])]
        return self._predict(x, [*outputs, out])

    def predict_all_layers(self, x: Array) -> tuple[Work, list[Array]]:
        outputs = [self.device.empty((len(x), width), self.dtype) for width in self.network.sizes[1:]]
        return self._predict(x, outputs), outputs

    def train(
        self, x: Array, target: Array, step: TrainingStep, loss: Array, input_gradient: Array | None
    ) -> Work:
        batch, widths = len(x), self.network.sizes[1:]
        steps, x = self._as_f32(x)
        values = [x, *(self.scratch(("output", i), batch, width) for i, width in enumerate(widths))]
        deltas = [self.scratch(("delta", i), batch, width) for i, width in enumerate(widths)]
        for i, kind in enumerate(self.network.activation_codes(step.loss_code)):
            steps.append(self._forward(i, kind, values[i], values[i + 1], deltas[i]))
        steps += self._apply_loss(values[-1], target, deltas[-1], step, loss)
        if input_gradient is not None:  # the backward product multiplies what is there
            steps.append(self.device.bind_fill(input_gradient, step.mean_factor))
        for i, (outputs, inputs) in reversed(list(enumerate(self.network.shapes))):
            if (earlier := deltas[i - 1] if i else input_gradient) is not None:
                sizes = batch, inputs, outputs
                steps.append(self._product(Product.BACKWARD, deltas[i], self._parameters[i], earlier, sizes))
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
        kernel = self.device.kernel(self._loss, robust=False)
        call = kernel.bind(
            sizes | _selecting(kernel, step.loss_code),
            y=y,
            target=target.words(),
            deltas=deltas,
            losses=losses,
            groups=len(losses),
        )
        return [call, self._bind_sum(-1, losses, loss, replace(step, rule=Rule.REPORT))]

    def _bind_update(self, layer: int, x: Array, deltas: Array, step: TrainingStep) -> list[Work]:
        """Compute one layer's gradient, and apply or store it.

        The gradient has few tiles and sums over the whole batch, so the batch is split into slices (split-K).
        """
        sizes = outputs, inputs, batch = *self.network.shapes[layer], len(x)
        most_slices = ceil_div(_MAX_PARTS, self._tiles(outputs, inputs))
        slice_depth = self._tile * ceil_div(batch, self._tile * most_slices)
        result = (self.plain() if step.rule == Rule.REPORT else self._parameters)[layer]
        parts = self.scratch("gradients", ceil_div(batch, slice_depth), result.size)
        return [
            self._product(Product.GRADIENT, deltas, x, parts, sizes, slice_depth),
            self._bind_sum(layer, parts, result, step),
        ]

    def _bind_sum(self, layer: int, partials: Array, result: Array, step: TrainingStep) -> Work:
        return self.device.kernel(self._update, robust=False).bind(
            self._update_scalars(step),
            partials=partials,
            result=result,
            moments=self._moments[layer],
            progress=self._progress[layer],
            size=result.size,
            parts=len(partials),
            first_bias=prod(self.network.shapes[layer]),
            rule=int(step.rule),
            groups=_update_groups(result),
        )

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
            {"rows": rows, "columns": columns, "depth": depth, "slice_depth": slice_depth}
            | _selecting(self._layer, kind),
            a=a,
            b=b,
            result=result,
            slopes=result if slopes is None else slopes,
            product=int(product),
            groups=spread(self._tiles(rows, columns) * ceil_div(depth, slice_depth)),
            local_size=self._local_size,
        )

    def _tiles(self, rows: int, columns: int) -> int:
        return ceil_div(rows, self._tile) * ceil_div(columns, self._tile)


def _update_groups(result: Array) -> tuple[int, int]:
    return spread(ceil_div(result.size, _UPDATE_THREADS))


def _selecting(kernel: Kernel, code: int) -> dict[str, int]:
    """The argument that selects an activation or loss. Kernels built with fewer of those call it `kind`."""
    return {"which" if "which" in kernel.arguments else "kind": code}
