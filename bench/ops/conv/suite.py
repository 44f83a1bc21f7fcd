"""Convolution: the 5×5, deep and unseen sets in several types and layouts, or your own descriptors."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import prod

from vkiln.bench.core.benchmark import Benchmark, Session
from vkiln.bench.core.ceilings import MATRIX_TYPES, matrix_shapes
from vkiln.bench.core.roofline import plain_ceiling
from vkiln.bench.ops.conv import ncnn_peer, networks, problem_sets, torch_peer
from vkiln.bench.ops.conv.batch import Spec
from vkiln.bench.ops.conv.descriptors import ConvDescriptor
from vkiln.bench.ops.conv.specs import blank_host, spec_case
from vkiln.bench.ops.conv.tables import tables
from vkiln.bench.ops.conv.workload import ConvWorkload, spec_axes
from vkiln.runtime.dtypes import DTYPES
from vkiln.runtime.errors import Error

__all__ = ["benchmarks", "tables"]

IN_QUICK_REPORT = True


def benchmarks(session: Session) -> Iterator[Benchmark]:
    for spec, layers in problem_sets.chosen(session).items():
        if isinstance(spec.problem, ConvDescriptor):
            ours = convolution(session, spec)
            yield replace(ours, metadata=networks.as_metadata(layers))
            yield from _peers(session, ours, spec, spec.problem)


def convolution(session: Session, spec: Spec) -> Benchmark:
    workload, case = ConvWorkload.of(spec), spec_case(spec)
    how = {"layout": spec.layout, "impl": spec.impl or "auto", **({"tile": spec.tile} if spec.tile else {})}
    return Benchmark(
        "conv",
        {**spec_axes(spec), **how},
        partial(workload.trial, session, case, spec.layout),
        int(case.flops or 0),
        _bytes(spec),
        ceiling=_ceiling(session, spec),
        precision=f"{spec.dtype}, {'s32' if DTYPES[spec.dtype].kind in 'iu' else 'f32'} sums",
    )


def _ceiling(session: Session, spec: Spec) -> str:
    """With no `impl`, only the convolution itself can tell whether it will run on matrices."""
    matrices, impl = MATRIX_TYPES.get(spec.dtype), spec.impl
    if matrices not in matrix_shapes(session):
        return plain_ceiling(spec.dtype)
    if not impl and isinstance(spec.problem, ConvDescriptor):
        with suppress(Error):  # its benchmark will say why it cannot run
            impl = blank_host(session.dev, session.library, spec, spec.problem).impl
    return f"matrix-{matrices}" if impl == "matrix" else plain_ceiling(spec.dtype)


def _bytes(spec: Spec) -> int:
    """Each tensor once, but for the pixels that a stride steps over."""
    total, problem = spec_case(spec).bytes or 0, spec.problem
    if not isinstance(problem, ConvDescriptor):
        return total
    read = prod(min(axis.input, axis.output * axis.kernel) for axis in (problem.h, problem.w))
    unread = problem.mb * problem.ic * (problem.h.input * problem.w.input - read)
    return total - unread * DTYPES[spec.dtype].itemsize


def _peers(session: Session, ours: Benchmark, spec: Spec, problem: ConvDescriptor) -> Iterator[Benchmark]:
    workload, axes = ConvWorkload.of(spec), spec_axes(spec)
    layer, fused = partial(torch_peer.convolution, problem), torch_peer.by_cudnn(workload, problem)
    yield from torch_peer.peers(session, ours, workload, layer, fused)
    if problem.mb == 1 and not (spec.post_ops or spec.is_quantised) and axes["dtype"] in ncnn_peer.TOLERANCES:
        yield Benchmark(
            "conv",
            axes,
            partial(ncnn_peer.convolution, session, workload, problem),
            ours.flops,
            ours.bytes,
            peer="ncnn",
            precision=f"{spec.dtype}, {spec.dtype} sums, its own layout",
            clock="host",
        )
