"""PostOps: runs a chain of post-ops as a kernel of its own."""

from collections.abc import Sequence

from numpy.typing import DTypeLike

from vkiln.kernels.launch import LibrarySource, ceil_div, opencl_local_size, spread, workgroup_size
from vkiln.kernels.postops.fused import FusedOperation
from vkiln.kernels.tensors import Shape, element_type
from vkiln.runtime.array import Array
from vkiln.runtime.device import Device
from vkiln.runtime.parsing import one_of
from vkiln.runtime.work import Work

_BYTES_IN_FLIGHT = 32  # of the input, per invocation: enough to hide the memory's latency
# A longer chain gets one quad per invocation: it has enough loads already, and is slow to compile unrolled.
_MAX_UNROLLED_STAGES = 8
_THREADS_ID = 10


class PostOps(FusedOperation):
    """Applies a chain of post-ops to a tensor of 1 to 6 axes. `out` may be `x`. See docs/post-ops.md.

    Args:
        dev: The device that runs the kernel.
        chain: Up to 32 stages in oneDNN's notation, such as "add+relu".
        layout: The order of the axes of the input, the output and the operands, as for `Chain`.
        out_dtype: f32, f16, bf16, s8, u8 or s32. The default is the input's type.
        impl: "glsl" or "opencl". The default is "glsl" if the library holds it.
        library: A Library or its path, in place of the built-in kernels.
    """

    in_place = any_rank = True

    def __init__(
        self,
        dev: Device,
        chain: str,
        layout: str = "abx",
        out_dtype: DTypeLike | None = None,
        impl: str | None = None,
        library: LibrarySource = None,
    ) -> None:
        super().__init__(dev, chain, layout, out_dtype, library)
        fastest = "glsl" if "postops_glsl" in self.library else "opencl"
        self.impl = fastest if impl is None else one_of(impl, ("glsl", "opencl"), "impl")

    def output_shape(self, x_shape: Shape) -> Shape:
        """The shape of the result, which is the input's."""
        return x_shape

    def _bind(self, x: Array, operands: Sequence[Array], out: Array) -> Work:
        shader = self._variant(f"postops_{self.impl}", {"dtype": element_type(x.dtype, "x")})
        fusion = self._fuse(shader, x, operands, out, aligned=x.size % 4 == 0)
        quads = 1
        if self.impl == "glsl" and len(self.chain) <= _MAX_UNROLLED_STAGES:
            quads = fusion.constants["QUADS"] = min(4, _BYTES_IN_FLIGHT // (4 * x.dtype.itemsize))
        threads = workgroup_size(self.device)
        fusion.constants.update({_THREADS_ID: threads} if self.impl == "glsl" else opencl_local_size(threads))
        kernel = self.device.kernel(shader, constants=fusion.constants, robust=False)
        groups = ceil_div(x.size, 4 * quads * threads)
        return kernel.bind(fusion.arguments, size=x.size, groups=spread(groups))
