"""Post-op chains on their own: time against chain length, and fused against unfused."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from typing import Any

from vkiln.bench.core.benchmark import Axes, Benchmark, Session
from vkiln.bench.core.results import Result, select
from vkiln.bench.core.roofline import implementation
from vkiln.bench.core.tables import Table, kernel_table, micros, times
from vkiln.bench.ops.conv import problem_sets
from vkiln.bench.ops.conv.batch import Spec
from vkiln.bench.ops.conv.descriptors import ConvDescriptor, parse
from vkiln.bench.ops.conv.notation import read
from vkiln.bench.ops.conv.specs import spec_case
from vkiln.bench.ops.conv.suite import convolution
from vkiln.bench.ops.conv.workload import ConvWorkload, spec_axes
from vkiln.kernels.postops.reference import BINARY
from vkiln.runtime.work import Steps

LENGTHS = 0, 1, 2, 4, 8, 16, 32
# Cheap stages with tiny operands, so that only the tensor itself moves through memory.
STAGES = "mul:f32:per_oc", "add:f32:per_oc", "relu:0.25", "linear:1.5:-0.5"
LARGER_THAN_CACHES = 200 << 20


def benchmarks(session: Session) -> Iterator[Benchmark]:
    if (named := read(session.options.words)).lines:
        for spec in named.specs():
            if not isinstance(spec.problem, ConvDescriptor):
                yield _chain(session, spec, spec_axes(spec))
        return

    n, c, h, w = (2, 16, 64, 64) if session.small else (128, 64, 64, 64)
    for length in LENGTHS[::2] if session.small else LENGTHS:
        spec = Spec((n, c, h, w), post_ops="+".join(islice(cycle(STAGES), length)), impl="glsl")
        variants = [spec, replace(spec, impl="opencl")]
        if length == 8:
            half = replace(spec, problem=(2 * n, c, h, w), dtype="f16", out_dtype="f16")
            variants += [replace(spec, layout="nhwc"), half, replace(half, layout="nhwc")]
        for each in variants:
            yield _chain(session, each, {**_without_chain(each), "stages": length})
        if length > 1:
            yield _unfused(session, spec, _chain(session, spec, {**_without_chain(spec), "stages": length}))

    problem = parse((problem_sets.SMALL if session.small else problem_sets.FIVE_BY_FIVE)[0])
    spec = Spec(problem, "f16", "f16", "nhwc", problem_sets.CHAIN)
    axes = {**_without_chain(spec), "stages": 3, "layout": "nhwc", "impl": "auto", "form": "fused"}
    fused = replace(convolution(session, spec), suite="postops", axes=axes)
    yield from (fused, _unfused(session, spec, fused))


def _without_chain(spec: Spec) -> Axes:
    return {axis: value for axis, value in spec_axes(spec).items() if axis in ("problem", "dtype")}


def _chain(session: Session, spec: Spec, axes: Axes) -> Benchmark:
    workload, case = ConvWorkload.of(spec), spec_case(spec)
    return Benchmark(
        "postops",
        {**axes, "layout": spec.layout, "impl": spec.impl or "auto", "form": "fused"},
        partial(workload.trial, session, case, spec.layout),
        bytes=case.bytes or 0,
        ceiling="copy",
        precision=f"{spec.dtype}, f32 arithmetic",
        cache="cold" if (case.bytes or 0) > LARGER_THAN_CACHES else "warm",
    )


def _unfused(session: Session, spec: Spec, fused: Benchmark) -> Benchmark:
    """The same work with a pass through memory for the convolution, if there is one, and for each stage."""
    stages = spec.post_ops.split("+")
    shape = spec.problem.output_shape if isinstance(spec.problem, ConvDescriptor) else spec.problem
    passes = [replace(spec, problem=shape, post_ops=stage) for stage in stages]
    if isinstance(spec.problem, ConvDescriptor):
        passes.insert(0, replace(spec, post_ops=""))

    def bind(dev: Any, library: Any, x: Any, y: Any, **others: Any) -> Steps:
        sides = (array for name, array in others.items() if name.startswith("operand"))
        targets = [y, dev.empty(y.shape, y.dtype)]
        calls = []
        for index, each in enumerate(passes):
            target = targets[(len(passes) - 1 - index) % 2]
            side = {"operand0": next(sides)} if each.post_ops.partition(":")[0] in BINARY else {}
            calls.append(spec_case(each).bind(dev, library, **others | side, x=x, y=target))
            x = target
        return Steps(calls)

    case = replace(spec_case(spec), bind=bind)
    prepare = partial(ConvWorkload.of(spec).trial, session, case, spec.layout, roundings=len(passes))
    return replace(fused, axes={**fused.axes, "form": "unfused"}, prepare=prepare)


def tables(results: Sequence[Result]) -> Iterator[Table]:
    fused = select(results, "postops", form="fused")
    alone = [each for each in fused if not each.flops]
    yield kernel_table(
        "Post-ops", sorted(alone, key=lambda each: (implementation(each), str(each.axes["dtype"]))), results
    )
    rows = [
        {
            **{axis: each.axes[axis] for axis in ("problem", "dtype", "stages")},
            "impl": implementation(each),
            "fused µs": micros(each.seconds),
            "unfused µs": micros(apart.seconds),
            "speed-up": times(apart.seconds / each.seconds),
        }
        for each in fused
        for apart in select(results, "postops", **{**each.axes, "form": "unfused"})
    ]
    yield Table("Fused against a pass for each stage", rows)
