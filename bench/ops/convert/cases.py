"""A case for every pair of types, and every way to change the layout."""

from collections.abc import Iterator
from itertools import cycle, product
from math import prod
from typing import Any

import vkiln
from vkiln.bench.core.case import Case
from vkiln.bench.core.interval import Interval
from vkiln.bench.ops.common.by_words import with_twin
from vkiln.bench.ops.common.layouts import shape_in
from vkiln.kernels.convert.reference import convert
from vkiln.runtime.dtypes import DTYPES
from vkiln.runtime.library import Library

SHAPES = [(2, 3, 30, 26), (2, 68, 9, 8), (3, 67, 5, 15), (1, 5, 7, 3), (2, 36, 7, 11)]
LAYOUTS = [("nchw", "nhwc"), ("nhwc", "nchw"), ("nchw", "nhwc"), ("nhwc", "nhwc")]


def cases(library: Library) -> Iterator[Case]:
    types = list(map(str, library.axes("convert")["dtype"])) if "convert" in library else []
    for (dtype, out_dtype), shape, layouts in zip(product(types, types), cycle(SHAPES), cycle(LAYOUTS)):
        yield from with_twin(case(shape, dtype, out_dtype, *layouts), library)


def case(shape: tuple[int, ...], dtype: str, out_dtype: str, layout: str, out_layout: str) -> Case:
    def bind(dev: Any, library: Library | None, x: Any, y: Any) -> Any:
        return vkiln.Convert(dev, out_dtype, layout, out_layout, library=library).bind(x, y)

    def reference(x: Any) -> Interval:
        moved = Interval.around(convert(x, DTYPES["f64"], layout, out_layout))
        return moved if dtype == out_dtype else moved.in_f32()

    return Case(
        name=f"{'x'.join(map(str, shape))}-{dtype}-{layout}-to-{out_dtype}-{out_layout}",
        inputs=lambda data: {"x": data.array(shape_in(shape, layout), DTYPES[dtype], scale=100)},
        outputs={"y": (shape_in(shape, out_layout), DTYPES[out_dtype])},
        bind=bind,
        reference=reference,
        bytes=prod(shape) * (DTYPES[dtype].itemsize + DTYPES[out_dtype].itemsize),
        axes={"kernel": "convert", "dtype": dtype, "out_dtype": out_dtype},
    )
