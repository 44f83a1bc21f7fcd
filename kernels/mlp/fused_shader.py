"""The build of fused.comp that a network runs, and whether its pipelines may use lanes.glsl."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from vkiln.kernels.launch import on_nvidia
from vkiln.kernels.mlp.backend import has_constant, require_recent
from vkiln.kernels.mlp.network import KernelFinder, Network
from vkiln.runtime.device import Device
from vkiln.runtime.kernel import Kernel
from vkiln.runtime.work import Work

_LANE_PLACES = WeakKeyDictionary[Kernel, tuple[int, ...]]()


class FusedShader:
    """Binds fused.comp, for a device that multiplies matrices of `shape`, (m, n, k).

    Attributes:
        is_recent: False for a user's kernel from vkiln's first release, which has only the portable paths.
        for_nvidia: Whether it is the build for NVIDIA's compiler.
        fragments: The specialisation constants that describe the device's matrices.
        lane_places: For each element of a row-major block of weights, its place among the elements of all the
            invocations. Empty if the device's layout does not suit lanes.glsl.
    """

    def __init__(
        self, dev: Device, kernels: KernelFinder, network: Network, shape: tuple[int, int, int]
    ) -> None:
        own = {"activation": network.custom_activation, "loss": network.custom_loss}
        self._device, self._shader = dev, kernels.runnable(dev, "mlp_matrix", **own)
        self.is_recent = has_constant(self._shader, "TEAMS")
        built_for_nvidia = self.is_recent and 1 in kernels.axes("mlp_matrix").get("NV", [])
        self.for_nvidia = built_for_nvidia and on_nvidia(dev)
        if self.for_nvidia:
            self._shader = kernels.runnable(dev, "mlp_matrix", NV=1, **own)
        if network.needs_newer_activation or network.needs_newer_loss:
            self.require_recent("compute relu6, l1 or relative_l2")

        (m, n, self._side), lanes = shape, dev.info.subgroup_size
        self.fragments = {"LANES": lanes, "SIDE": self._side}
        self._unused, self._unused_gradients = dev.empty(4), dev.empty(4)
        self.lane_places: tuple[int, ...] = ()
        if not m == n == self._side:
            self.require_recent(f"run on {dev.info.name}")
            self.fragments |= {"M_PER_SIDE": self._side // m, "N_PER_SIDE": self._side // n}
        elif self.is_recent and m * n == 8 * lanes:  # an invocation's part of a fragment is 16 bytes
            smallest = self.fragments | {"THREADS": lanes, "WIDTH": self._side, "BY_LANE": True}
            self.lane_places = self._reported_places(self._kernel(smallest))

    def require_recent(self, ability: str) -> None:
        require_recent(self.is_recent, self._shader, ability)

    def places(self) -> NDArray[np.uint32]:
        """The Places of fused_update.comp."""
        column_major = np.arange(self._side**2).reshape(self._side, self._side).T
        by_lane = np.reshape(self.lane_places or column_major, column_major.shape)
        return np.dstack([column_major, column_major.T, by_lane, by_lane.T]).astype(np.uint8).view(np.uint32)

    def bind(self, constants: dict[str, Any], arguments: dict[str, Any]) -> Work:
        """Arguments that these constants leave unused may be left out."""
        if self.lane_places:
            # Vulkan does not promise that two pipelines have the same layout.
            kernel = self._kernel(constants | {"BY_LANE": True})
            if self._reported_places(kernel) == self.lane_places:
                return self._call(kernel, arguments)
        return self._call(self._kernel(constants), arguments)

    def _kernel(self, constants: dict[str, Any]) -> Kernel:
        return self._device.kernel(self._shader, constants, robust=False)

    def _call(self, kernel: Kernel, arguments: dict[str, Any]) -> Work:
        floats, words = self._unused, self._unused.words()
        unused: dict[str, Any] = dict.fromkeys(["layers", "weights", "x", "target"], words)
        unused |= {"y": floats.view(np.float16), "losses": floats, "kept_rows": 0}
        # The validation layer takes a buffer that only matrices access for a write that no barrier covers.
        # So that one shares its memory with no other.
        unused["gradients"] = self._unused_gradients
        if self.is_recent:
            unused |= {"records": words, "scales": floats, "input_gradient": floats}
            unused |= {"start": 0, "mean_factor": 0}
        given = unused | arguments
        return kernel.bind(groups=given.pop("groups"), **given)

    def _reported_places(self, kernel: Kernel) -> tuple[int, ...]:
        """`lane_places` by one pipeline's own report."""
        if kernel not in _LANE_PLACES:
            report = self._device.zeros((3, self._side**2), np.float16, memory="host")
            self._device.run(self._call(kernel, {"y": report, "batch": 0, "groups": 1}))
            _LANE_PLACES[kernel] = read_report(np.asarray(report))
        return _LANE_PLACES[kernel]


def read_report(report: NDArray[np.float16]) -> tuple[int, ...]:
    """The weights' places, if each element is held once, and outputs are held as operands are."""
    weights, outputs, operands = report
    held_once = (np.sort([weights, outputs]) == np.arange(len(weights))).all()
    return tuple(map(int, weights)) if held_once and (outputs == operands).all() else ()
