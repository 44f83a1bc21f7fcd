"""Cases for every built variant of the reductions, along each kind of axis."""

from collections.abc import Iterator
from itertools import product
from math import prod
from typing import Any

import numpy as np

import vkiln
from vkiln.bench.core.case import Arrays, Case
from vkiln.bench.core.data import Data
from vkiln.bench.core.interval import Interval
from vkiln.bench.ops.common.by_words import with_twin
from vkiln.bench.verify.bounds import is_whole, summed
from vkiln.kernels.reduce.reference import reduce
from vkiln.runtime.dtypes import DTYPES
from vkiln.runtime.library import Library

Shape = tuple[int, ...]

PROBLEMS: list[tuple[Shape, Shape]] = [((5, 9001), (1,)), ((3, 300, 37), (1,)), ((7, 45, 5, 3), (0, 2, 3))]


def cases(library: Library) -> Iterator[Case]:
    for variant, (shape, axes) in product(
        library.variants("reduce") if "reduce" in library else [], PROBLEMS
    ):
        yield from with_twin(case(str(variant["op"]), str(variant["dtype"]), shape, axes), library)


def case(op: str, dtype: str, shape: Shape, axes: Shape) -> Case:
    terms = prod(shape[axis] for axis in axes)
    result = {"f16": "f32", "bf16": "f32", "s32": "s64" if op == "sum" else "s32"}.get(dtype, dtype)

    def inputs(data: Data) -> Arrays:
        # Exact data gets no extra zeros: these sums are exact anyway, and zeros could hide a missed term.
        spacing, scale = 1 if data.kind == "exact" else terms, {"s32": 2**31, "s64": 2**40}.get(dtype, 1)
        return {"x": data.array(shape, dtype, scale=scale, terms=spacing)}

    def bind(dev: Any, library: Library | None, x: Any, y: Any) -> Any:
        return vkiln.Reduce(dev, op, axes, library=library).bind(x, y)

    def reference(x: Any) -> Any:
        if x.dtype.kind == "i":
            return reduce(x, op, axes).astype(DTYPES[result])
        if op != "sum":
            return Interval.around(reduce(x, op, axes))
        x = x.astype(np.float64)
        magnitude = reduce(np.nan_to_num(abs(x), posinf=0), op, axes)
        return summed(reduce(x, op, axes), magnitude, terms, is_whole(x), DTYPES[result])

    return Case(
        name=f"{op}-{dtype}-{'x'.join(map(str, shape))}-along-{','.join(map(str, axes))}",
        inputs=inputs,
        outputs={"y": (tuple(size for axis, size in enumerate(shape) if axis not in axes), DTYPES[result])},
        bind=bind,
        reference=reference,
        bytes=prod(shape) * DTYPES[dtype].itemsize,
        axes={"kernel": "reduce", "op": op, "dtype": dtype, "shape": shape},
    )
