"""A linear layer's sizes."""

from typing import Any

from numpy.typing import DTypeLike, NDArray

import vkiln
from vkiln.bench.ops.conv.descriptors import FLAT, ConvDescriptor
from vkiln.kernels.linear.reference import linear


class LinearProblem(ConvDescriptor):
    """The 1×1 convolution of `mb` single pixels, on tensors of two axes."""

    __slots__ = ()

    @staticmethod
    def of(rows: int, inputs: int, outputs: int) -> "LinearProblem":
        return LinearProblem(rows, inputs, outputs, FLAT, FLAT)

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.mb, self.ic

    @property
    def weights_shape(self) -> tuple[int, ...]:
        return self.oc, self.ic

    @property
    def output_shape(self) -> tuple[int, ...]:
        return self.mb, self.oc

    def operator(self, dev: "vkiln.Device", layout: str, **options: Any) -> "vkiln.Linear":
        return vkiln.Linear(dev, **options)

    def reference(
        self, x: NDArray[Any], weights: NDArray[Any], bias: NDArray[Any] | None, dtype: DTypeLike = "f8"
    ) -> NDArray[Any]:
        return linear(x, weights, bias, dtype)

    def __str__(self) -> str:
        return f"linear:{self.ic}-{self.oc}:mb{self.mb}"
