"""Cases for every built variant of pooling, in each layout."""

from collections.abc import Iterator
from itertools import cycle, product
from math import prod
from typing import Any

import numpy as np

import vkiln
from vkiln.bench.core.case import Case
from vkiln.bench.core.interval import LARGEST, Interval
from vkiln.bench.ops.common.by_words import with_twin
from vkiln.bench.ops.common.layouts import in_layout, in_nchw, shape_in
from vkiln.bench.verify.bounds import DIVISION, summed
from vkiln.kernels.pool.reference import pool2d
from vkiln.runtime.dtypes import DTYPES
from vkiln.runtime.library import Library

Pair = tuple[int, int]
Window = tuple[Pair, Pair, Pair, bool, bool]  # size, stride, padding, ceil_mode, count_include_pad

WINDOWS: list[Window] = [
    ((3, 3), (2, 2), (1, 1), False, True),
    ((7, 7), (1, 1), (0, 0), False, True),
    ((2, 3), (2, 1), (1, 1), False, False),
    ((3, 4), (2, 3), (1, 2), True, True),
    ((3, 2), (3, 2), (0, 1), True, False),
]
TENSORS = [((2, 32, 12, 9), "nhwc"), ((2, 5, 10, 13), "nhwc"), ((3, 4, 10, 9), "nchw")]


def cases(library: Library) -> Iterator[Case]:
    variants = library.variants("pool") if "pool" in library else []
    for (variant, (shape, layout)), window in zip(product(variants, TENSORS), cycle(WINDOWS)):
        yield from with_twin(case(str(variant["op"]), str(variant["dtype"]), shape, layout, window), library)


def case(op: str, dtype: str, shape: tuple[int, ...], layout: str, window: Window) -> Case:
    size, stride, padding, ceil_mode, count_include_pad = window
    out_shape = (*shape[:2], *pool2d(np.zeros((1, 1, *shape[2:])), op, *window).shape[2:])

    def bind(dev: Any, library: Library | None, x: Any, y: Any) -> Any:
        return vkiln.Pool2d(dev, op, *window, layout=layout, library=library).bind(x, y)

    def pooled(x: Any) -> Any:
        return in_layout(pool2d(in_nchw(x, layout), op, *window), layout)

    def reference(x: Any) -> Interval:
        if op == "max":
            return Interval.around(pooled(x))
        # A sum's error bound also holds for a mean, given the mean of the magnitudes. But the kernel divides
        # last, so overflow is judged on the sum.
        sizes = pooled(np.nan_to_num(abs(x.astype(np.float64)), posinf=0))
        sizes[sizes * prod(size) > LARGEST] = np.inf
        mean = pooled(x)
        return (
            summed(mean, sizes, prod(size), whole=False).widened(DIVISION * np.nan_to_num(abs(mean))).in_f32()
        )

    numbers = "k{}x{}-s{}x{}-p{}x{}".format(*size, *stride, *padding)
    flags = "-ceil" * ceil_mode + "-unpadded" * (not count_include_pad)
    return Case(
        name=f"{op}-{dtype}-{layout}-{'x'.join(map(str, shape))}-{numbers}{flags}",
        inputs=lambda data: {
            "x": data.array(shape_in(shape, layout), DTYPES[dtype], terms=prod(size), scale=60)
        },
        outputs={"y": (shape_in(out_shape, layout), DTYPES[dtype])},
        bind=bind,
        reference=reference,
        bytes=(prod(shape) + prod(out_shape)) * DTYPES[dtype].itemsize,
        axes={"kernel": "pool", "op": op, "dtype": dtype, "tensor": (shape, layout)},
    )
