"""The host side of fused.comp and fused_update.comp."""

from itertools import accumulate
from typing import Any

import numpy as np

from vkiln.kernels.headers import type_id
from vkiln.kernels.launch import ceil_div, spread
from vkiln.kernels.mlp.method import Lesson, Method
from vkiln.kernels.mlp.network import Kernels, Matrices, Network
from vkiln.kernels.tensors import check_size
from vkiln.runtime.array import Array
from vkiln.runtime.device import Device
from vkiln.runtime.errors import UnsupportedError
from vkiln.runtime.work import Steps, Work

MOST_WIDTH = 128
_MOST_GRADIENT_BYTES = 128 << 20  # the least that Vulkan lets one binding have


class Fused(Method):
    def __init__(self, dev: Device, network: Network, kernels: Kernels, khr_only: bool) -> None:
        super().__init__(dev, network, kernels)
        if max(network.sizes) > MOST_WIDTH:
            raise UnsupportedError(
                f"matrix takes widths up to {MOST_WIDTH}, not {max(network.sizes)}. Use glsl or opencl."
            )
        self.side, self.lanes = _fragment_side(dev), dev.info.subgroup_size
        self.across = ceil_div(max(network.sizes), self.side)
        self.width, self.layers = self.across * self.side, len(network.shapes)
        self.fragments = self.layers * (self.across + 1) * self.across

        # Straight code spills registers past this size, and a software device takes minutes to compile it.
        most_across = 1 if dev.info.is_software else 4
        self.straight = self.layers <= 8 and self.across <= most_across
        self.resident = 2 * (dev.info.compute_units or (2 if dev.info.is_software else 64))  # workgroups

        own = {"activation": network.own_activation, "loss": network.own_loss}
        built_for_nv = 1 in kernels.axes("mlp_matrix").get("NV", [])
        on_nv = built_for_nv and not khr_only and "cooperativeMatrixConversions" in dev.info.features
        # At the widest, too few subgroups fit on a compute unit to hide the wait for inputs.
        self.prefetches = on_nv and self.straight and self.across == most_across
        self._fused = kernels.get("mlp_matrix", NV=1 if on_nv else None, **own)
        if lacking := dev.missing(self._fused):
            raise UnsupportedError(f"matrix needs {', '.join(lacking)}, which {dev.info.name} lacks.")
        self._layout = {
            "LANES": self.lanes,
            "SIDE": self.side,
            "WIDTH": self.width,
            "BY_LANE": on_nv and self.side**2 == 8 * self.lanes,
        }
        threads = min(dev.info.limits.max_compute_work_group_size[0], 4 * self.side**2)
        self._update = dev.kernel(kernels.get("mlp_matrix_update"), self._layout | {"THREADS": threads})
        self._parameters = dev.empty((self.layers, self.across + 1, self.across, self.side, self.side))
        self._weights = dev.empty(self._parameters.size, np.uint32)
        self._tables: dict[tuple[int, ...], Array] = {}

    def read(self) -> tuple[Matrices, Matrices]:
        padded = np.asarray(self._parameters).swapaxes(2, 3).reshape(self.layers, -1, self.width)
        layers = list(zip(padded, self.network.shapes, strict=True))
        weights = [layer[:inputs, :outputs].T.copy() for layer, (outputs, inputs) in layers]
        return weights, [layer[self.width, :outputs] for layer, (outputs, _) in layers]

    def write(self, weights: Matrices, biases: Matrices) -> None:
        padded = np.zeros((self.layers, self.width + self.side, self.width), np.float32)
        for layer, weight, bias in zip(padded, weights, biases, strict=True):
            # Spare units copy the last real one, as an activation may have no value at 0. Nothing reads them.
            units = np.minimum(np.arange(self.width), len(bias) - 1)
            layer[: weight.shape[1]], layer[self.width :] = weight[units].T, bias[units]
        self._parameters.write(
            padded.reshape(self.layers, -1, self.side, self.across, self.side).swapaxes(2, 3)
        )
        nothing = self.scratch("nothing", 4)
        self.device.run(self._descend(nothing, nothing, nothing, 0, Lesson(0, 0, 0, 0)))

    def predict(self, x: Array, out: Array) -> Work:
        return self._predict(x, out, kept_rows=0)

    def keep(self, x: Array) -> tuple[Work, list[Array]]:
        # One array holds them all, each from an offset at which any device can bind it.
        batch, widths = len(x), self.network.sizes[1:]
        rows = 128 * ceil_div(batch, 128)
        check_size((rows, sum(widths)), "Every layer's output")
        kept = self.device.empty(rows * sum(widths), np.float16)
        starts = accumulate((rows * width for width in widths[:-1]), initial=0)
        outputs = [
            kept[start:][: batch * n].reshape(batch, n) for start, n in zip(starts, widths, strict=True)
        ]
        return self._predict(x, kept, rows), outputs

    def learn(self, x: Array, target: Array, lesson: Lesson, loss: Array) -> Work:
        subgroups = self._subgroups(1, 2 * self.width, most=8)
        tiles = ceil_div(len(x), subgroups * self.side)
        groups = max(1, min(tiles, self.resident, _MOST_GRADIENT_BYTES // self._parameters.nbytes))
        gradients = self.scratch("gradients", groups, self._parameters.size)
        losses = self.scratch("losses", groups * subgroups)
        constants = {
            "LEARN": True,
            "LOSS": lesson.loss_code,
            "TARGET_TYPE": type_id(target),
            "SPAN": 4 if self.across >= 4 else 1,
        }
        arrays = {"target": target.words(), "gradients": gradients, "losses": losses}
        through = self._bind(x, 1, subgroups, (groups, 1), constants, arrays, lesson.loss_code)
        return Steps([through, self._descend(gradients, losses, loss, groups, lesson)])

    def _predict(self, x: Array, y: Array, kept_rows: int) -> Work:
        rows = 1 if self.device.info.is_software else 2
        subgroups = self._subgroups(rows, self.width, most=4)
        tiles = ceil_div(len(x), subgroups * rows * self.side)
        constants = {"KEEP": kept_rows > 0, "PREFETCH": self.prefetches and not kept_rows}
        groups = spread(min(tiles, self.resident) if constants["PREFETCH"] else tiles)
        return self._bind(x, rows, subgroups, groups, constants, {"y": y, "kept_rows": kept_rows})

    def _subgroups(self, rows: int, halves: int, most: int) -> int:
        """The most, by powers of two, whose samples fit in shared memory when each takes `halves` of f16."""
        each = rows * self.side * (2 * halves + 32) + 4
        fitting = min(most, self.device.info.limits.max_compute_shared_memory_size // each)
        return 1 << max(fitting, 1).bit_length() - 1

    def _bind(
        self,
        x: Array,
        rows: int,
        subgroups: int,
        groups: tuple[int, int],
        constants: dict[str, Any],
        arguments: dict[str, Any],
        loss_code: int | None = None,
    ) -> Work:
        sizes, codes = self.network.sizes, self.network.activation_codes(loss_code)
        shape = {
            "THREADS": subgroups * self.lanes,
            "ROWS": rows,
            "LAYERS": self.layers,
            "INPUTS": sizes[0],
            "HIDDEN": max(sizes[1:-1], default=1),
            "OUTPUTS": sizes[-1],
            "KINDS_USED": sum(1 << code for code in set(codes)),
            "CODES": sum(code << 4 * i for i, code in enumerate(codes)) if self.straight else 0,
            "STRAIGHT": self.straight,
            "UNROLL": self.straight or not self.device.info.is_software,
            "X_TYPE": type_id(x),
        }
        kernel = self.device.kernel(self._fused, self._layout | shape | constants)
        nothing = self.scratch("nothing", 4)
        unused = {
            "y": nothing.view(np.float16),
            "target": nothing.words(),
            "gradients": nothing,
            "losses": nothing,
            "kept_rows": 0,
        }
        return kernel.bind(
            unused | arguments,
            layers=self._table(codes),
            weights=self._weights,
            x=x.words(),
            batch=len(x),
            groups=groups,
        )

    def _descend(self, gradients: Array, losses: Array, loss: Array, parts: int, lesson: Lesson) -> Work:
        return self._update.bind(
            layers=self._table(self.network.activation_codes()),
            parameters=self._parameters,
            weights=self._weights,
            gradients=gradients,
            losses=losses,
            loss=loss,
            fragments=self.fragments,
            parts=parts,
            loss_parts=losses.size,
            lr=lesson.lr,
            lr_bias=lesson.lr_bias,
            share=lesson.share,
            groups=spread(self.fragments + 1),
        )

    def _table(self, codes: list[int]) -> Array:
        """The Layer structs of fragments.glsl."""
        if (key := tuple(codes)) not in self._tables:
            inputs, outputs = self.network.sizes[:-1], self.network.sizes[1:]
            columns = [codes, inputs, outputs, np.cumsum(outputs) - outputs]
            self._tables[key] = self.device.array(np.transpose(columns), np.uint32)
        return self._tables[key]


def _fragment_side(dev: Device) -> int:
    sides = [
        shape.m
        for shape in dev.info.matrix_shapes
        if (shape.a, shape.b, shape.c, shape.result) == ("f16", "f16", "f32", "f32")
        and shape.m == shape.n == shape.k in (8, 16)
    ]
    if not sides:
        raise UnsupportedError(f"{dev.info.name} has no square cooperative matrices of f16 with f32 sums.")
    return max(sides)
