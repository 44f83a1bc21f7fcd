"""The host side of fused.comp and fused_update.comp."""

from itertools import accumulate, pairwise
from math import prod
from typing import Any

import numpy as np

from vkiln.kernels.headers import type_id
from vkiln.kernels.launch import ceil_div, max_invocations, spread
from vkiln.kernels.mlp.backend import Backend, TrainingStep, has_constant, require_recent
from vkiln.kernels.mlp.network import KernelFinder, Matrices, Network
from vkiln.kernels.mlp.optimizers import Optimizer, Rule
from vkiln.kernels.tensors import check_size
from vkiln.runtime.array import Array
from vkiln.runtime.device import Device
from vkiln.runtime.errors import UnsupportedError
from vkiln.runtime.launch import require
from vkiln.runtime.work import Steps, Work

MAX_WIDTH = 128
_MAX_GRADIENT_BYTES = 128 << 20  # every Vulkan device can bind this much


class Fused(Backend):
    """impl="matrix": the whole network in one cooperative-matrix kernel, and a second for the update."""

    impl, impls = "matrix", ("matrix",)

    def __init__(
        self, dev: Device, network: Network, optimizer: Optimizer, kernels: KernelFinder, khr_only: bool
    ) -> None:
        super().__init__(dev, network, optimizer, kernels)
        if max(network.sizes) > MAX_WIDTH:
            raise UnsupportedError(
                f"matrix takes widths up to {MAX_WIDTH}, not {max(network.sizes)}. Use glsl or opencl."
            )
        (self.m, n, self.side), self.lanes = _matrix_shape(dev), dev.info.subgroup_size
        square = self.m == n == self.side
        self.across = ceil_div(max(network.sizes), self.side)
        self.width, self.layers = self.across * self.side, len(network.shapes)
        self.blocks = self.layers * (self.across + 1) * self.across

        # Fully unrolled code spills registers past this size, and a software device takes minutes to compile
        # it.
        max_across = 1 if dev.info.is_software else 4
        self.unrolled = self.layers <= 8 and self.across <= max_across
        self.resident_groups = 2 * (dev.info.compute_units or (2 if dev.info.is_software else 64))

        own = {"activation": network.custom_activation, "loss": network.custom_loss}
        built_for_nv = 1 in kernels.axes("mlp_matrix").get("NV", [])
        converts = square and "cooperativeMatrixConversions" in dev.info.features
        on_nv = built_for_nv and converts and not khr_only
        # At the largest unrolled width, too few subgroups fit a compute unit to hide the inputs' latency.
        self.prefetches = on_nv and self.unrolled and self.across == max_across
        self._fused = kernels.runnable(dev, "mlp_matrix", NV=1 if on_nv else None, **own)
        self._is_recent = has_constant(self._fused, "INPUT_GRADIENT")
        if network.needs_newer_activation or network.needs_newer_loss:
            require_recent(self._is_recent, self._fused, "compute relu6, l1 or relative_l2")
        # NVIDIA's compiler keeps arrays of matrices in cached private memory by itself.
        self.lean = (
            not self.unrolled
            and not dev.info.driver.startswith("NVIDIA")
            and has_constant(self._fused, "LEAN")
        )
        self._layout = {
            "LANES": self.lanes,
            "SIDE": self.side,
            "WIDTH": self.width,
            "BY_LANE": on_nv and self.side**2 == 8 * self.lanes,
        }
        if not square:
            require_recent(has_constant(self._fused, "M_PER_SIDE"), self._fused, f"run on {dev.info.name}")
            self._layout |= {"M_PER_SIDE": self.side // self.m, "N_PER_SIDE": self.side // n}
        self._rows = 1 if dev.info.is_software or self.lean else 2  # when it predicts
        self._subgroups(training=True)  # refuses a network that does not fit
        # The update has up to 16 invocations for each quad of a block, and a vec4 of shared memory for each.
        room = (dev.info.limits.max_compute_shared_memory_size - 2 * self.side**2) // 16
        self._update_threads = _power_of_two_below(min(max_invocations(dev), room, 4 * self.side**2))
        self._parameters = dev.empty((self.layers, self.across + 1, self.across, self.side, self.side))
        self._weights = dev.empty(self._parameters.size, np.uint32)
        self._plain_starts = [0, *accumulate(outputs * (inputs + 1) for outputs, inputs in network.shapes)]
        self._plain = dev.empty(self._plain_starts[-1])
        moments = optimizer.rule.moments
        self._moments = dev.empty((moments, *self._parameters.shape) if moments else 4)
        self._all_progress = dev.empty((self.layers, self.blocks // self.layers, 2), np.uint32)
        self._progress = [self._all_progress[layer] for layer in range(self.layers)]
        self._tables: dict[tuple[int, ...], Array] = {}

    def tiles(self, training: bool) -> list[str]:
        """A tile is the number of subgroups in a workgroup."""
        counts = [self._subgroups(training, most) for most in (None, 8, 4, 2, 1)]
        return [f"w{count}" for count in dict.fromkeys(counts)]

    def _read(self, moment: int | None) -> tuple[Matrices, Matrices]:
        padded = (
            np.asarray(self._parameters if moment is None else self._moments[moment])
            .swapaxes(2, 3)
            .reshape(self.layers, -1, self.width)
        )
        layers = list(zip(padded, self.network.shapes, strict=True))
        weights = [layer[:inputs, :outputs].T.copy() for layer, (outputs, inputs) in layers]
        return weights, [layer[self.width, :outputs] for layer, (outputs, _) in layers]

    def _write(self, moment: int | None, weights: Matrices, biases: Matrices) -> None:
        if moment is None:
            for array, weight, bias in zip(self.plain(), weights, biases, strict=True):
                array.write(np.concatenate([weight.ravel(), bias]))
            self.device.run(self.assign())
            return
        padded = np.zeros((self.layers, self.width + self.side, self.width), np.float32)
        for layer, weight, bias in zip(padded, weights, biases, strict=True):
            layer[: weight.shape[1], : len(bias)], layer[self.width :, : len(bias)] = weight.T, bias
        self._moments[moment].write(
            padded.reshape(self.layers, -1, self.side, self.across, self.side).swapaxes(2, 3)
        )

    def plain(self) -> list[Array]:
        return [self._plain[start:end] for start, end in pairwise(self._plain_starts)]

    def assign(self) -> Work:
        placeholder = self.scratch("placeholder", 4)
        return self._bind_update(placeholder, placeholder, placeholder, 0, TrainingStep(0, 0, Rule.ASSIGN))

    def predict(self, x: Array, out: Array) -> Work:
        return self._predict(x, out, kept_rows=0)

    def predict_all_layers(self, x: Array) -> tuple[Work, list[Array]]:
        # One array holds every layer's output, each at an offset that any device can bind.
        batch, widths = len(x), self.network.sizes[1:]
        rows = 128 * ceil_div(batch, 128)
        check_size((rows, sum(widths)), "Every layer's output")
        kept = self.device.empty(rows * sum(widths), np.float16)
        starts = accumulate((rows * width for width in widths[:-1]), initial=0)
        outputs = [
            kept[start:][: batch * n].reshape(batch, n) for start, n in zip(starts, widths, strict=True)
        ]
        return self._predict(x, kept, rows), outputs

    def train(
        self, x: Array, target: Array, step: TrainingStep, loss: Array, input_gradient: Array | None
    ) -> Work:
        subgroups = self._subgroups(training=True)
        tiles = ceil_div(len(x), subgroups * self.m)
        groups = max(1, min(tiles, self.resident_groups, _MAX_GRADIENT_BYTES // self._parameters.nbytes))
        gradients = self.scratch("gradients", groups, self._parameters.size)
        losses = self.scratch("losses", groups * subgroups)
        constants = {
            "LEARN": True,
            "LOSS": step.loss_code,
            "TARGET_TYPE": type_id(target),
            "SPAN": 4 if self.across >= 4 else 1,
        }
        arrays: dict[str, Any] = {"target": target.words(), "gradients": gradients, "losses": losses}
        if input_gradient is not None:
            require_recent(self._is_recent, self._fused, "compute the input's gradient")
            constants["INPUT_GRADIENT"] = True
            arrays |= {"input_gradient": input_gradient, "mean_factor": step.mean_factor}
        if self.lean:
            arrays["saved_pieces"] = self.scratch(
                "saved", groups, self.layers, subgroups * self.m, self.width // 2
            ).words()
        forward_and_backward = self._bind(x, 1, subgroups, (groups, 1), constants, arrays, step.loss_code)
        return Steps([forward_and_backward, self._bind_update(gradients, losses, loss, groups, step)])

    def _predict(self, x: Array, y: Array, kept_rows: int) -> Work:
        rows, subgroups = self._rows, self._subgroups(training=False)
        tiles = ceil_div(len(x), subgroups * rows * self.m)
        constants = {"KEEP": kept_rows > 0, "PREFETCH": self.prefetches and not kept_rows}
        groups = spread(min(tiles, self.resident_groups) if constants["PREFETCH"] else tiles)
        return self._bind(x, rows, subgroups, groups, constants, {"y": y, "kept_rows": kept_rows})

    def _subgroups(self, training: bool, most: int | None = None) -> int:
        """Subgroups per workgroup: the power of two that is nearest to `most`, or to the tile, and fits."""
        most = most or (int(self.tile[1:]) if self.tile else 8 if training else 4)
        # Each subgroup has `rows` fragments of samples, and each sample takes `halves` f16 values.
        rows, halves = (1, 2 * self.width) if training else (self._rows, self.width)
        least = self.side // self.m if training else 1
        each = rows * self.m * (2 * halves + 32) + 4
        label, shared = (
            f"matrix at width {self.width}",
            self.device.info.limits.max_compute_shared_memory_size,
        )
        invocations = max_invocations(self.device)
        require(label, "bytes of shared memory", least * each, "maxComputeSharedMemorySize", shared)
        require(label, "invocations", least * self.lanes, "maxComputeWorkGroupInvocations", invocations)
        return _power_of_two_below(min(max(most, least), shared // each, invocations // self.lanes))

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
            "CODES": sum(code << 4 * i for i, code in enumerate(codes)) if self.unrolled else 0,
            "STRAIGHT": self.unrolled,
            "UNROLL": self.unrolled or not self.device.info.is_software,
            "X_TYPE": type_id(x),
            **({"LEAN": True} if self.lean else {}),
        }
        kernel = self.device.kernel(self._fused, self._layout | shape | constants, robust=False)
        placeholder = self.scratch("placeholder", 4)
        # The validation layer takes a buffer that only matrices access for a write that no barrier covers.
        # So that one shares its memory with no other.
        unsaved = self.scratch("saved", 4).words()
        unused = {
            "y": placeholder.view(np.float16),
            "target": placeholder.words(),
            "gradients": placeholder,
            "losses": placeholder,
            "kept_rows": 0,
            **({"saved_pieces": unsaved} if "saved_pieces" in kernel.arguments else {}),
            **({"input_gradient": placeholder, "mean_factor": 0} if self._is_recent else {}),
        }
        return kernel.bind(
            unused | arguments,
            layers=self._table(codes),
            weights=self._weights,
            x=x.words(),
            batch=len(x),
            groups=groups,
        )

    def _bind_update(
        self, gradients: Array, losses: Array, loss: Array, parts: int, step: TrainingStep
    ) -> Work:
        constants = self._layout | {"THREADS": self._update_threads, "RULE": int(step.rule)}
        return self.device.kernel(self.kernels.get("mlp_update_matrix"), constants, robust=False).bind(
            self._update_scalars(step),
            layers=self._table(self.network.activation_codes()),
            parameters=self._parameters,
            weights=self._weights,
            gradients=gradients,
            losses=losses,
            loss=loss,
            moments=self._moments,
            progress=self._all_progress,
            plain=self._plain,
            blocks=self.blocks,
            parts=parts,
            loss_parts=losses.size,
            groups=spread(self.blocks + 1),
        )

    def _table(self, codes: list[int]) -> Array:
        """The Layer structs of fragments.glsl."""
        if (key := tuple(codes)) not in self._tables:
            inputs, outputs = self.network.sizes[:-1], self.network.sizes[1:]
            columns = [codes, inputs, outputs, np.cumsum(outputs) - outputs]
            self._tables[key] = self.device.array(np.transpose(columns), np.uint32)
        return self._tables[key]


def _matrix_shape(dev: Device) -> tuple[int, int, int]:
    """The largest (m, n, k) on offer in which k is 8 or 16, and m and n are 8 or k."""
    offered = dev.info.matrix_shapes_for("f16", "f32")
    shapes = [(m, n, k) for m, n, k in offered if k in (8, 16) and {m, n} <= {8, k}]
    if not shapes:
        raise UnsupportedError(
            f"matrix needs cooperative matrices of f16 with f32 sums, 8×8×8 or from 8×8×16 to 16×16×16, "
            f"which {dev.info.name} lacks. Use glsl or opencl."
        )
    return max(shapes, key=prod)


def _power_of_two_below(n: int) -> int:
    """The largest power of two that is not above `n`."""
    return 1 << n.bit_length() - 1
