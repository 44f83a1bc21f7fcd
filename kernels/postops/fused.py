"""The host side of output.glsl and output.h: the base class of operators that end in a chain of post-ops."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from vkiln.kernels.headers import type_id
from vkiln.kernels.launch import LibrarySource, as_bound, constant_names, kernel_for
from vkiln.kernels.operation import BaseOperation
from vkiln.kernels.postops.chain import Chain, Fusion
from vkiln.kernels.postops.tags import axis_order
from vkiln.kernels.tensors import LAYOUTS, Shape, element_type
from vkiln.runtime.array import Array
from vkiln.runtime.device import Device
from vkiln.runtime.dtypes import DTYPES
from vkiln.runtime.errors import ArgumentError
from vkiln.runtime.library import Shader, VariantError
from vkiln.runtime.parsing import one_of
from vkiln.runtime.specialisation import module_of
from vkiln.runtime.work import Work

_LONGEST_SHORT_CHAIN = 4


class FusedOperation(BaseOperation):
    """Maps a tensor to a tensor, and applies a chain of post-ops before it stores each result."""

    in_place = False  # whether `out` may be `x`
    any_rank = False  # whether it takes any layout of 1 to 6 axes, or only "nchw" and "nhwc"

    def __init__(
        self,
        dev: Device,
        post_ops: str | None,
        layout: str,
        out_dtype: DTypeLike | None,
        library: LibrarySource,
    ) -> None:
        super().__init__(dev, library)
        layout = layout if self.any_rank else one_of(layout, LAYOUTS, "layout")
        self.chain = Chain("" if post_ops is None else post_ops, layout)
        self.layout = self.chain.layout
        self.out_dtype = None if out_dtype is None else DTYPES[element_type(out_dtype, "out_dtype")]
        self._variants: dict[object, Shader] = {}

    def __call__(self, x: Array, operands: Sequence[Array] | None = None, out: Array | None = None) -> Array:
        """Run on `x` and wait. Return `out`, or a new array if none is given.

        `operands` has the device arrays of the binary, prelu and select stages, in order.
        """
        if out is None:
            if self.chain.reads_output:
                raise ArgumentError("A sum stage adds to the old output, so it needs out=.")
            out = self.empty_output(x)
        self.device.run(self.bind(x, operands, out))
        return out

    def bind(self, x: Array, operands: Sequence[Array] | None = None, out: Array | None = None) -> Work:
        """Return the work that writes the result to `out`, for `dev.run`, a stream or a graph."""
        return self._bind(
            x, () if operands is None else operands, self._checked_output(x, out, self.in_place)
        )

    @abstractmethod
    def output_shape(self, x_shape: Shape) -> Shape:
        """The shape of the result for an input of `x_shape`."""

    @abstractmethod
    def _bind(self, x: Array, operands: Sequence[Array], out: Array) -> Work:
        """As `bind`, with `x` and `out` already checked."""

    def _output_of(self, x: Array) -> tuple[Shape, np.dtype[np.generic]]:
        axis_order(self.layout, x.shape, "x")
        shape = self.output_shape(x.shape)
        element_type(x.dtype, "x")
        return shape, x.dtype if self.out_dtype is None else self.out_dtype

    def _variant(self, kernel: str, axes: dict[str, str], otherwise: dict[str, str] | None = None) -> Shader:
        """The variant that holds the chain, with `axes` or, if that was not built, with `otherwise`.

        The answer is kept, because the search makes failed lookups, which the library does not cache.
        """
        if (key := (kernel, *axes.values())) not in self._variants:
            # The `_words` kernels loop over their stages, which a simple driver compiles far sooner.
            needs = ["storageBuffer16BitAccess"] if len(self.chain) > _LONGEST_SHORT_CHAIN else []
            name = kernel_for(self.device, self.library, kernel, axes["dtype"], *needs)
            try:
                self._variants[key] = self.chain.variant_for(self.device, self.library, name, **axes)
            except VariantError:
                if otherwise is None:
                    raise
                self._variants[key] = self._variant(kernel, otherwise)
        return self._variants[key]

    def _fuse(self, shader: Shader, x: Array, operands: Sequence[Array], out: Array, aligned: bool) -> Fusion:
        """The chain's constants and arguments, with those of the input and the output."""
        chain = self.chain.fuse(shader, out, operands, aligned=aligned)
        output: dict[str, int] = {"OUT_TYPE": type_id(out), "ALIGNED": aligned}
        arguments = chain.arguments | {"x": as_bound(shader, x), "y": out.words()}
        if module_of(shader).language == "opencl":
            arguments |= {"x_quads": x, "y_narrow": out.words().view(f"u{x.dtype.itemsize}")}
            if "OUT_TYPE" not in constant_names(shader):  # what vkiln 0.1 built takes them as arguments
                return Fusion({}, arguments | {name.lower(): int(value) for name, value in output.items()})
        return Fusion(chain.constants | output, arguments)
