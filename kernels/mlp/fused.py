"""The host side of fused.comp, fused_gradient.comp and fused_update.comp."""

from itertools import accumulate, pairwise
from math import prod
from typing import Any

import numpy as np

from vkiln.kernels.headers import type_id
from vkiln.kernels.launch import GROUPS_PER_AXIS, ceil_div, max_invocations, spread
from vkiln.kernels.mlp.backend import Backend, TrainingStep
from vkiln.kernels.mlp.fused_shader import FusedShader
from vkiln.kernels.mlp.network import ACTIVATIONS, KernelFinder, Matrices, Network
from vkiln.kernels.mlp.optimizers import Optimizer, Rule
from vkiln.kernels.tensors import check_size
from vkiln.runtime.array import Array
from vkiln.runtime.device import Device
from vkiln.runtime.errors import UnsupportedError
from vkiln.runtime.launch import require
from vkiln.runtime.work import Steps, Work

MAX_WIDTH = 128
_MAX_SCRATCH_BYTES = 128 << 20  # every Vulkan device can bind this much
_MAX_UNROLLED_LAYERS = 8  # as in fused.comp
_TEAM_ROWS = 4  # fragments of samples that share each load of weights


class Fused(Backend):
    """impl="matrix": the whole network in one cooperative-matrix kernel, and another for the update."""

    impl, impls = "matrix", ("matrix",)

    def __init__(self, dev: Device, network: Network, optimizer: Optimizer, kernels: KernelFinder) -> None:
        super().__init__(dev, network, optimizer, kernels)
        if max(network.sizes) > MAX_WIDTH:
            raise UnsupportedError(
                f"matrix takes widths up to {MAX_WIDTH}, not {max(network.sizes)}. Use glsl or opencl."
            )
        (self.m, self.n, self.side), self.lanes = _matrix_shape(dev), dev.info.subgroup_size
        self.across = ceil_div(max(network.sizes), self.side)
        self.width, self.layers = self.across * self.side, len(network.shapes)
        self.blocks = self.layers * (self.across + 1) * self.across
        self._shader = FusedShader(dev, kernels, network, (self.m, self.n, self.side))
        self._layout = self._shader.fragments | {"WIDTH": self.width, "LAYERS": self.layers}

        # Fully unrolled code spills registers past this size, and a software device takes minutes to compile
        # it.
        max_across = 1 if dev.info.is_software else 4
        self.unrolled = self.layers <= _MAX_UNROLLED_LAYERS and self.across <= max_across
        # In blocks, as the kernel computes them: every hidden layer is as wide as the widest.
        first, *hidden, last = (ceil_div(size, self.side) for size in network.sizes)
        self._widths = [first, *[max(hidden, default=0)] * len(hidden), last]
        self._products = sum(map(prod, pairwise(self._widths)))
        # Teams compute the padding too. But without them, AMD's compiler spills any large network.
        fills_teams = self.across >= 4 and 2 * self._products > self.layers * self.across**2
        wants_teams = fills_teams or not self._shader.for_nvidia
        self.in_teams = wants_teams and self._shader.is_recent and not self.unrolled
        # At the largest unrolled width, too few subgroups fit a compute unit to hide the inputs' latency.
        self.prefetches = self._shader.for_nvidia and self.unrolled and self.across == max_across
        self.resident_groups = 2 * (dev.info.compute_units or (2 if dev.info.is_software else 64))
        has_registers = self.unrolled or self._shader.for_nvidia
        self._rows = 2 if has_registers and not dev.info.is_software else 1  # when it predicts
        self._row_groups(training=True)  # refuses a network that does not fit
        # The update has up to 16 invocations for each quad of a block, and a vec4 of shared memory for each.
        room = (dev.info.limits.max_compute_shared_memory_size - 4) // 16
        self._update_threads = _power_of_two_below(min(max_invocations(dev), room, 4 * self.side**2))
        self._parameters = dev.empty((self.layers, self.across + 1, self.across, self.side, self.side))
        copies = 2 if self._shader.lane_places else 1
        self._weights = dev.empty(copies * self._parameters.size, np.uint32)
        self._places = dev.array(self._shader.places())
        self._plain_starts = [0, *accumulate(outputs * (inputs + 1) for outputs, inputs in network.shapes)]
        self._plain = dev.empty(self._plain_starts[-1])
        moments = optimizer.rule.moments
        self._moments = dev.empty((moments, *self._parameters.shape) if moments else 4)
        self._all_progress = dev.empty((self.layers, self.blocks // self.layers, 2), np.uint32)
        self._progress = [self._all_progress[layer] for layer in range(self.layers)]
        self._tables: dict[tuple[int, ...], Array] = {}

    def tiles(self, training: bool) -> list[str]:
        counts = [self._row_groups(training, most) for most in (None, 8, 4, 2, 1)]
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
        return self._bind_update(placeholder, placeholder, placeholder, TrainingStep(0, 0, Rule.ASSIGN))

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
        constants = {"LEARN": True, "LOSS": step.loss_code, "TARGET_TYPE": type_id(target)}
        arguments: dict[str, Any] = {"target": target.words()}
        if input_gradient is not None:
            self._shader.require_recent("compute the input's gradient")
            constants["INPUT_GRADIENT"] = True
            arguments |= {"input_gradient": input_gradient, "mean_factor": step.mean_factor}
        if self.in_teams:
            return self._train_in_teams(x, step, loss, constants, arguments)
        subgroups = self._row_groups(training=True)
        gradients = self._partial_gradients(min(ceil_div(len(x), subgroups * self.m), self.resident_groups))
        losses = self.scratch("losses", len(gradients) * subgroups)
        constants |= {"THREADS": subgroups * self.lanes, "SPAN": 4 if self.across >= 4 else 1}
        # At this width, loading each layer's weights apart leaves registers for a second workgroup.
        is_crowded = 2 * len(gradients) > self.resident_groups
        if self._shader.for_nvidia and is_crowded and self.across == 2 and self.layers > 2:
            constants["LAYERS_APART"] = True
        arguments |= {"gradients": gradients, "losses": losses, "groups": len(gradients)}
        both_passes = self._bind(x, constants, arguments, step.loss_code)
        return Steps([both_passes, self._bind_update(gradients, losses, loss, step)])

    def _train_in_teams(
        self, x: Array, step: TrainingStep, loss: Array, constants: dict[str, Any], arguments: dict[str, Any]
    ) -> Work:
        """Both passes and then the weight gradients, for as many tiles at a time as the records hold."""
        fragments = self._row_groups(training=True)
        rows, samples = min(fragments, _TEAM_ROWS), fragments * self.m
        subgroups, tiles = fragments // rows * self.width // self.n, ceil_div(len(x), samples)
        records = 2 if self._only_relu(self.network.activation_codes()[:-1]) else 3
        tile_words = self.layers * records * samples * self.width // 2
        at_once = max(1, min(tiles, GROUPS_PER_AXIS, _MAX_SCRATCH_BYTES // (4 * tile_words)))
        gradients = self._partial_gradients(min(at_once, ceil_div(self.resident_groups, self.layers)))
        losses = self.scratch("losses", tiles * subgroups)
        recorded = {
            "records": self.scratch("records", at_once, tile_words).words(),
            "scales": self.scratch("scales", at_once, self.layers),
        }
        constants |= {"TEAMS": True, "THREADS": subgroups * self.lanes, "ROWS": rows, "RECORDS": records}
        steps = []
        for start in range(0, tiles, at_once):
            count = min(at_once, tiles - start)
            own = {"losses": losses, "start": start, "groups": count}
            steps += [
                self._bind(x, constants, arguments | recorded | own, step.loss_code),
                self._bind_gradient(recorded, gradients, records, samples, count, adds=start > 0),
            ]
        return Steps([*steps, self._bind_update(gradients, losses, loss, step)])

    def _partial_gradients(self, wanted: int) -> Array:
        parts = max(1, min(wanted, _MAX_SCRATCH_BYTES // self._parameters.nbytes))
        return self.scratch("gradients", parts, self._parameters.size)

    def _predict(self, x: Array, y: Array, kept_rows: int) -> Work:
        subgroups, prefetches = self._row_groups(training=False), self.prefetches and not kept_rows
        tiles = ceil_div(len(x), subgroups * self._rows * self.m)
        constants = {"THREADS": subgroups * self.lanes, "ROWS": self._rows}
        constants |= {"KEEP": kept_rows > 0, "PREFETCH": prefetches} | self._loops(keeps=kept_rows > 0)
        groups = spread(min(tiles, self.resident_groups) if prefetches else tiles)
        return self._bind(x, constants, {"y": y, "kept_rows": kept_rows, "groups": groups})

    def _loops(self, keeps: bool) -> dict[str, bool]:
        """The constants that unroll more of a prediction than `unrolled` does."""
        if self.unrolled or not self._shader.is_recent:
            return {}
        if not self._shader.for_nvidia:
            return {"LEAN": True}  # AMD's compiler spills an array of matrices that is indexed at run time
        if keeps or not self._shader.lane_places or not self._only_relu(self.network.activation_codes()):
            return {}
        # Handing activations over in registers pays if the code is short, or all layers are equally wide.
        if self.across <= 6 and self._products <= 96 and self.layers <= _MAX_UNROLLED_LAYERS:
            return {"STRAIGHT": True}
        return {"LEAN": len(set(self._widths)) == 1}

    @staticmethod
    def _only_relu(codes: list[int]) -> bool:
        return set(codes) <= {ACTIVATIONS["identity"], ACTIVATIONS["relu"]}

    def _row_groups(self, training: bool, most: int | None = None) -> int:
        """The number in a tile's name: the power of two that is nearest to `most`, or to the tile, and fits.

        It counts a workgroup's fragments of samples in training, and otherwise its subgroups.
        """
        most = most or (int(self.tile[1:]) if self.tile else 8 if training else 4)
        # Each has `rows` fragments of samples, and each sample takes `halves` f16 values.
        rows, halves = (1, 2 * self.width) if training else (self._rows, self.width)
        least = self.side // self.m if training else 1
        # A team of `subgroups` takes up to `per_team` of them.
        subgroups, per_team = (self.width // self.n, _TEAM_ROWS) if training and self.in_teams else (1, 1)
        each = rows * self.m * (2 * halves + 32) + 4 * subgroups
        label, shared = (
            f"matrix at width {self.width}",
            self.device.info.limits.max_compute_shared_memory_size,
        )
        invocations, team = max_invocations(self.device), subgroups * self.lanes
        require(label, "bytes of shared memory", least * each, "maxComputeSharedMemorySize", shared)
        fewest = ceil_div(least, per_team) * team
        require(label, "invocations", fewest, "maxComputeWorkGroupInvocations", invocations)
        return _power_of_two_below(min(max(most, least), shared // each, invocations // team * per_team))

    def _bind(
        self, x: Array, constants: dict[str, Any], arguments: dict[str, Any], loss_code: int | None = None
    ) -> Work:
        sizes, codes = self.network.sizes, self.network.activation_codes(loss_code)
        shape = {
            "INPUTS": sizes[0],
            "HIDDEN": max(sizes[1:-1], default=1),
            "OUTPUTS": sizes[-1],
            "KINDS_USED": sum(1 << code for code in set(codes)),
            "CODES": sum(code << 4 * i for i, code in enumerate(codes[:_MAX_UNROLLED_LAYERS])),
            "STRAIGHT": self.unrolled,
            "UNROLL": self.unrolled or not self.device.info.is_software,
            "X_TYPE": type_id(x),
        }
        inputs = {"layers": self._table(codes), "weights": self._weights, "x": x.words(), "batch": len(x)}
        return self._shader.bind(self._layout | shape | constants, inputs | arguments)

    def _bind_gradient(
        self, recorded: dict[str, Array], gradients: Array, records: int, samples: int, tiles: int, adds: bool
    ) -> Work:
        span = min(4, self.width // self.m)
        jobs = ceil_div(self.width // self.m, span) * self.width // self.n
        subgroups = min(16, jobs, max_invocations(self.device) // self.lanes)
        own = {"THREADS": subgroups * self.lanes, "SPAN": span, "RECORDS": records, "TILE_SAMPLES": samples}
        shader = self.kernels.get("mlp_gradient_matrix")
        return self.device.kernel(shader, self._layout | own, robust=False).bind(
            recorded,
            layers=self._table(self.network.activation_codes()),
            gradients=gradients,
            tiles=tiles,
            adds=int(adds),
            groups=(ceil_div(jobs, subgroups), self.layers, min(len(gradients), tiles)),
        )

    def _bind_update(self, gradients: Array, losses: Array, loss: Array, step: TrainingStep) -> Work:
        constants = self._layout | {"THREADS": self._update_threads, "RULE": int(step.rule)}
        constants["BY_LANE"] = bool(self._shader.lane_places)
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
            places=self._places,
            blocks=self.blocks,
            parts=gradients.size // self._parameters.size,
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
