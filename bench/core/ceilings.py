"""Measures the peak rates of the device, the ceilings that kernels are compared with."""

from collections.abc import Iterator
from functools import partial
from math import prod

import numpy as np

from vkiln.bench.core.benchmark import Benchmark, Session, Trial
from vkiln.bench.core.checks import random_words, require_close, require_equal
from vkiln.bench.core.timing import on_device
from vkiln.kernels.launch import workgroup_size
from vkiln.runtime.dtypes import DTYPES

# These mirror the shaders in kernels/probes.
COPY_BLOCK = 16 << 10
FMA_SUMS, FMA_STEPS, FMA_WIDTH = 16, 16, 256
MATRIX_SIDE, MATRIX_SUBGROUPS = 2, 4
MATRIX_SUMS = {"f16": "f32", "s8": "s32"}
# The cooperative matrices that each input type runs on. bf16 has the rate of f16.
MATRIX_TYPES = {"f16": "f16", "bf16": "f16", "s8": "s8", "u8": "s8"}


def benchmarks(session: Session) -> Iterator[Benchmark]:
    size = copy_size(session)
    yield Benchmark("ceilings", {"kind": "copy"}, partial(copy, session), bytes=2 * size, cache="cold")

    yield fma(session)
    groups, turns = _groups(session), 16 if session.small else 256
    for dtype, shape in matrix_shapes(session).items():
        flops = 2 * groups * MATRIX_SUBGROUPS * MATRIX_SIDE**2 * prod(shape) * turns
        prepare = partial(_matrix, session, dtype, shape, groups, turns)
        precision = f"{dtype}, {MATRIX_SUMS[dtype]} sums"
        yield Benchmark("ceilings", {"kind": f"matrix-{dtype}"}, prepare, flops, precision=precision)


def fma(session: Session) -> Benchmark:
    groups, turns = _groups(session), 16 if session.small else 64
    flops = 2 * groups * FMA_WIDTH * FMA_SUMS * FMA_STEPS * turns
    prepare = partial(_fma, session, groups, turns)
    return Benchmark("ceilings", {"kind": "fma"}, prepare, flops, precision="f32")


def _groups(session: Session) -> int:
    """Enough workgroups that the idle units at the end of a dispatch barely affect its time."""
    return 16 if session.small else 64 * (session.dev.info.compute_units or 32)


def matrix_shapes(session: Session) -> dict[str, tuple[int, int, int]]:
    """The largest (m, n, k) that the device offers for each type of operand."""
    offered = {dtype: session.dev.info.matrix_shapes_for(dtype, sums) for dtype, sums in MATRIX_SUMS.items()}
    return {dtype: sorted(shapes, key=prod)[-1] for dtype, shapes in offered.items() if shapes}


def copy_size(session: Session) -> int:
    """Several times the largest GPU caches, where one binding may be that large."""
    return min((32 if session.small else 256) << 20, session.dev.info.limits.max_storage_buffer_range)


def copy(session: Session) -> Trial:
    dev, size = session.dev, copy_size(session)
    words = random_words(size)
    target = dev.empty(words.size, np.uint32)
    kernel = dev.kernel(session.probe("probe_copy"), constants={0: workgroup_size(dev)}, robust=False)
    call = kernel.bind(source=dev.array(words), target=target, groups=size // COPY_BLOCK)

    def check() -> None:
        dev.run(call)
        require_equal(target, words)

    return Trial(check, on_device(dev, call), work=call)


def _fma(session: Session, groups: int, turns: int) -> Trial:
    dev = session.dev
    start = np.random.default_rng(0).standard_normal((FMA_SUMS, FMA_WIDTH), np.float32)
    scale = 1 - 2**-14  # so near 1 that every step shows in the result
    totals = dev.empty((groups, FMA_WIDTH), np.float32)
    kernel = dev.kernel(session.probe("probe_fma"), constants={0: workgroup_size(dev)}, robust=False)
    call = kernel.bind(start=dev.array(start), totals=totals, scale=scale, turns=turns, grid=totals.size)

    def check() -> None:
        dev.run(call)
        decay = scale ** (turns * FMA_STEPS)
        expected = (start * decay + start[0] * (1 - decay) / (1 - scale)).sum(axis=0)
        require_close(totals, np.broadcast_to(expected, totals.shape), 2e-4)

    return Trial(check, on_device(dev, call), work=call)


def _matrix(session: Session, dtype: str, shape: tuple[int, int, int], groups: int, turns: int) -> Trial:
    dev, (m, n, k) = session.dev, shape
    operand, total = DTYPES[dtype], DTYPES[MATRIX_SUMS[dtype]]
    rng = np.random.default_rng(0)
    left, right = ((8 * rng.standard_normal((MATRIX_SIDE, rows, k))).astype(operand) for rows in (m, n))
    totals = dev.empty((groups * MATRIX_SUBGROUPS, m, n), total)
    constants = dict(enumerate([MATRIX_SUBGROUPS * dev.info.subgroup_size, m, n, k]))
    kernel = dev.kernel(session.probe("probe_matrix", dtype=dtype), constants=constants, robust=False)
    call = kernel.bind(
        left=dev.array(left), right=dev.array(right), totals=totals, turns=turns, groups=groups
    )

    def check() -> None:
        dev.run(call)
        expected = turns * left.sum(0, np.float64) @ right.sum(0, np.float64).T
        require_close(totals, np.broadcast_to(expected, totals.shape), 1e-3)

    return Trial(check, on_device(dev, call), work=call)
