"""Cases for the probes, the small kernels with which the benchmarks measure a device."""

from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np

from vkiln.bench.core.case import Case
from vkiln.bench.core.interval import ULP, Interval
from vkiln.kernels.launch import open_library, workgroup_size
from vkiln.kernels.probes.reference import xorshift
from vkiln.runtime.dtypes import DTYPES
from vkiln.runtime.errors import UnsupportedError
from vkiln.runtime.library import Library
from vkiln.runtime.work import Steps


def cases(library: Library) -> Iterator[Case]:
    if "probe_count" not in library:
        return
    yield Case(
        "count",
        lambda data: {"counter": data.array(1, np.uint32, finite=True)},
        {"counter": (1, np.uint32)},
        _binder("probe_count", groups=1),
        lambda counter: counter + 1,
    )
    yield Case(
        "add",
        lambda data: {"counter": data.array(1, np.uint32, finite=True)},
        {"counter": (1, np.uint32)},
        _binder("probe_add", amount=5, groups=1),
        lambda counter: counter + 5,
    )
    yield Case(
        "spin",
        lambda data: {"words": data.array(100, np.uint32)},
        {"words": (100, np.uint32)},
        _binder("probe_spin", count=100, steps=37, groups=2),
        lambda words: xorshift(words, 37),
    )
    yield Case(
        "copy",
        lambda data: {"source": data.array(8192, np.uint32)},
        {"target": (8192, np.uint32)},
        _binder("probe_copy", sized=True, groups=2),
        lambda source: source,
    )
    yield Case(
        "fma",
        lambda data: {"start": data.array((16, 256), finite=True)},
        {"totals": (256, np.float32)},
        _binder("probe_fma", sized=True, scale=0.875, turns=1, grid=256),
        _fma,
    )
    yield _matrix("f16", "f32")
    yield _matrix("s8", "s32")


def _binder(kernel: str, sized: bool = False, **scalars: float) -> Any:
    """`sized` says that the kernel's constant 0 is its workgroup's size."""

    def bind(dev: Any, library: Library | None, **arrays: Any) -> Any:
        constants = {0: workgroup_size(dev)} if sized else {}
        return dev.kernel(open_library(library).get(kernel), constants=constants).bind(arrays, **scalars)

    return bind


def _fma(start: Any) -> Interval:
    def total(values: Any) -> Any:
        return (values * 0.875**16 + values[0] * (1 - 0.875**16) / (1 - 0.875)).sum(0)

    # Sixteen steps of two roundings each, then a sum of sixteen.
    return Interval.around(total(start.astype(np.float64)), 48 * ULP * total(abs(start.astype(np.float64))))


def _matrix(dtype: str, sums: str) -> Case:
    """A fragment's shape depends on the device, so the data is in the 8×8 corner that all of them have."""

    def bind(dev: Any, library: Library | None, values: Any, total: Any) -> Any:
        shapes = dev.info.matrix_shapes_for(dtype, sums)
        if not shapes:
            raise UnsupportedError(
                f"{dev.info.name} has no cooperative matrices of {dtype} with {sums} sums."
            )
        m, n, k = max(shapes, key=prod)
        left, right = np.zeros((2, m, k), DTYPES[dtype]), np.zeros((2, n, k), DTYPES[dtype])
        left[:, :8, :8], right[:, :8, :8] = np.asarray(values)
        constants = dict(enumerate([dev.info.subgroup_size, m, n, k]))
        kernel = dev.kernel(open_library(library).get("probe_matrix", dtype=dtype), constants=constants)
        totals = dev.empty((m, n), DTYPES[sums])
        call = kernel.bind(left=dev.array(left), right=dev.array(right), totals=totals, turns=3, groups=1)
        return Steps([call, *(dev.bind_copy(totals[row][:8], total[row]) for row in range(8))])

    def reference(values: Any) -> Any:
        left, right = values.astype(np.float64).sum(1)
        return 3 * left @ right.T

    return Case(
        f"matrix-{dtype}",
        lambda data: {"values": data.array((2, 2, 8, 8), DTYPES[dtype])},
        {"total": ((8, 8), DTYPES[sums])},
        bind,
        reference,
        data=["exact"],
        axes={"kernel": "probe_matrix", "dtype": dtype},
    )
