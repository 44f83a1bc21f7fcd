"""A chain of post-ops on its own."""

from collections.abc import Sequence

from numpy.typing import DTypeLike

from vkiln.kernels.launch import LibrarySource, ceil_div, spread
from vkiln.kernels.postops.fused import FusedOperation
from vkiln.kernels.tensors import Shape, element_type, one_of
from vkiln.runtime.array import Array
from vkiln.runtime.device import Device
from vkiln.runtime.work import Work

_BYTES_IN_FLIGHT = 32  # of the input, per invocation: enough to hide the memory's latency
_LONGEST_REPEATED = 8  # a longer chain has enough loads of its own, and its copies are slow to compile


class PostOps(FusedOperation):
    """Applies `chain` to each element of a tensor, in one pass. `out` may be `x`."""

    in_place = True

    def __init__(
        self,
        dev: Device,
        chain: str,
        layout: str = "nchw",
        out_dtype: DTypeLike | None = None,
        impl: str | None = None,
        library: LibrarySource = None,
    ) -> None:
        super().__init__(dev, chain, layout, out_dtype, library)
        fastest = "glsl" if "postops_glsl" in self.library else "opencl"
        self.impl = fastest if impl is None else one_of(impl, ("glsl", "opencl"), "impl")

    def output_shape(self, x_shape: Shape) -> Shape:
        return x_shape

    def _bind(self, x: Array, operands: Sequence[Array], out: Array) -> Work:
        shader = self._variant(f"postops_{self.impl}", {"dtype": element_type(x.dtype, "x")})
        fusion = self._fuse(shader, x, operands, out, aligned=x.size % 4 == 0)
        quads = 1
        if self.impl == "glsl" and len(self.chain) <= _LONGEST_REPEATED:
            quads = fusion.constants["QUADS"] = min(4, _BYTES_IN_FLIGHT // (4 * x.dtype.itemsize))
        kernel = self.device.kernel(shader, constants=fusion.constants)
        groups = ceil_div(x.size, 4 * quads * kernel.local_size[0])
        return kernel.bind(fusion.arguments, size=x.size, groups=spread(groups))
