"""The MLP: predicting, and a step of SGD or Adam, with four layers of width 32 to 128, or your networks."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np

import vkiln
from vkiln.bench.core.benchmark import Benchmark, Clock, Session, Trial
from vkiln.bench.core.checks import case_trial, require_close
from vkiln.bench.core.results import Result, select
from vkiln.bench.core.tables import Table, kernel_table
from vkiln.bench.core.timing import on_device
from vkiln.bench.ops.mlp import torch_peer
from vkiln.bench.ops.mlp.workload import ACTIVATIONS, GRADIENT_TOLERANCE, LR, OUTPUT_TOLERANCE, MlpWorkload

WIDTHS, MAIN_WIDTH = (32, 64, 128), 64
JOBS = [("predict", 1 << 20), ("train", 256), ("train", 1 << 14), ("train", 1 << 18)]
JOBS += [("adam", 256), ("adam", 1 << 14)]
SMALL_JOBS = [("predict", 1024), ("train", 256), ("adam", 256)]
# The main width also runs in the general implementations.
IMPLS = {"matrix": "f16", "glsl": "f32", "opencl": "f32"}


def benchmarks(session: Session) -> Iterator[Benchmark]:
    if own := list(_own_networks(session)):
        yield from own
        return
    for (op, batch), width in product(SMALL_JOBS if session.small else JOBS, WIDTHS):
        if op == "adam" and width != MAIN_WIDTH:
            continue
        workload, layers = MlpWorkload(width, batch, "adam" if op == "adam" else "sgd"), len(ACTIVATIONS)
        axes: dict[str, str | int] = {"op": op, "width": width, "batch": batch}
        # Training has three products a layer, but no delta for the input.
        flops = 2 * batch * width**2 * (layers if op == "predict" else 3 * layers - 1)
        elements = 2 * batch * width + layers * width**2  # the input, the output or target, and the weights
        for impl, dtype in IMPLS.items():
            if impl == "matrix" or width == MAIN_WIDTH:
                yield Benchmark(
                    "mlp",
                    {**axes, "dtype": dtype, "impl": impl},
                    partial(_predict if op == "predict" else _train, session, workload, impl),
                    flops,
                    elements * (2 if dtype == "f16" else 4),
                    ceiling="matrix-f16" if dtype == "f16" else "fma",
                    precision="f16, f32 sums and master weights" if dtype == "f16" else "f32",
                )
        clock: Clock = "host" if session.small else "device"
        yield Benchmark(
            "mlp",
            {**axes, "dtype": "f16"},
            partial(torch_peer.predict if op == "predict" else torch_peer.train, session, workload),
            flops,
            2 * elements,
            peer="PyTorch",
            precision=f"f16, f32 sums, {'on the CPU' if session.small else 'from a CUDA graph'}",
            clock=clock,
        )


def tables(results: Sequence[Result]) -> Iterator[Table]:
    for op in ("predict", "train", "adam"):
        yield kernel_table("mlp", select(results, "mlp", op=op), results)


def _own_networks(session: Session) -> Iterator[Benchmark]:
    from vkiln.bench.ops.mlp import notation  # late import: it loads Vulkan

    def prepare(problem: Any) -> Trial:
        impl = problem.host(session.dev, session.library).impl
        return case_trial(session, notation.case(problem, impl), session.library)

    for problem in notation.problems(session.options.words):
        case = notation.case(problem, problem.impl)
        axes = {"op": "train" if problem.loss else "predict", "problem": case.name}
        yield Benchmark("mlp", axes, partial(prepare, problem), int(case.flops or 0))


def _network(session: Session, workload: MlpWorkload, impl: str) -> Any:
    sizes = [workload.width] * (len(ACTIVATIONS) + 1)
    options: dict[str, Any] = {"impl": impl, "optimizer": workload.optimizer}
    net = vkiln.MLP(session.dev, sizes, ACTIVATIONS, library=session.library, **options)
    net.weights, net.biases = workload.parameters
    return net


def _predict(session: Session, workload: MlpWorkload, impl: str) -> Trial:
    dev, net = session.dev, _network(session, workload, impl)
    y = dev.empty((workload.batch, workload.width), net.dtype)
    work = net.bind_predict(workload.x(), y)

    def check() -> None:
        y.fill(np.nan)
        dev.run(work)
        require_close(y, workload.output(net.dtype.type), OUTPUT_TOLERANCE)

    return Trial(check, on_device(dev, work), work=work)


def _train(session: Session, workload: MlpWorkload, impl: str) -> Trial:
    dev, net = session.dev, _network(session, workload, impl)
    work = net.bind_train(workload.x(), workload.target().astype(net.dtype), LR)

    def check() -> None:
        before = [*net.weights, *net.biases]
        dev.run(work)
        after = [*net.weights, *net.biases]
        for old, new, expected in zip(before, after, workload.gradients(net.dtype.type), strict=True):
            if workload.optimizer == "adam":
                # Its first step is the gradient's sign, which is sure only where the gradient is large.
                sure = abs(expected) > 2 * GRADIENT_TOLERANCE * abs(expected).max()
                require_close((old - new)[sure] / LR, np.sign(expected[sure]), GRADIENT_TOLERANCE)
            else:
                require_close((old - new) / LR, expected, GRADIENT_TOLERANCE)

    return Trial(check, on_device(dev, work), work=work)
