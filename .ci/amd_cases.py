"""The built-in operators at real sizes, for .ci/amd-stats. Their hosts pick the tiles for the device."""

from dataclasses import replace

import numpy as np

import vkiln
from vkiln.bench.core import discovery
from vkiln.bench.core.case import load_cases
from vkiln.bench.verify.sweep import Selection
from vkiln.kernels.launch import open_library

CHAIN = "--attr-post-ops=mul:f16:per_oc+add:f16:per_tensor+relu"
PROBLEMS = [  # each with every implementation that is built for its type
    "--dt=f16 --stag=nhwc mb8ic64ih64oc64kh5ph2",
    f"--dt=f16 --stag=nchw {CHAIN} mb8ic64ih56oc128kh3sh2ph1",
    "--dt=f32 --stag=nchw mb8ic64ih56oc64kh3ph1",
    "--dt=u8:s8:s32 --stag=nhwc mb8ic64ih56oc256kh1",
    "--dt=f16 --stag=nhwc,nchw --impl=matrix mb16ic256ih40oc256kh3ph1 mb32ic1024ih14oc512kh1",
    "--dt=f16 --stag=nhwc --impl=matrix mb16ic4096ih4oc1024kh1 mb32ic3ih224oc64kh7sh2ph3",
    "--dt=f32 --stag=nhwc --impl=glsl g32mb8ic32ih56oc32kh3ph1",
    "--dt=f32 --stag=nchw --attr-post-ops=add:f32:per_oc+gelu_erf 8x64x56x56",
]
NETWORKS = [("matrix", 64), ("matrix", 128), ("glsl", 64), ("opencl", 64)]  # implementation and width


def cases(library):
    library = open_library(library)
    for problem in PROBLEMS:
        yield from (entry.case for entry in Selection(tuple(problem.split())).entries(library))
    for impl, width in NETWORKS:
        yield network(impl, width)
    for operator in ("convert", "pool", "reduce"):
        first, *_, last = load_cases(discovery.files("cases")[operator], library)
        yield from (replace(case, name=f"{operator} {case.name}") for case in (first, last))


def network(impl, width):
    """A training step and a prediction. Nothing is run, so it needs no reference."""
    shape, dtype = (4096, width), np.float16 if impl == "matrix" else np.float32

    def bind(dev, library, x, target, y, loss):
        net = vkiln.MLP(dev, [width] * 5, ["relu"] * 3 + ["identity"], "mse", impl, library=library)
        return [net.bind_train(x, target, 0.01, 0.01, loss), net.bind_predict(x, y)]

    return vkiln.Case(
        name=f"mlp {impl} {width}",
        inputs=lambda data: {"x": data.array(shape, dtype), "target": data.array(shape, dtype)},
        outputs={"y": (shape, dtype), "loss": (1, np.float32)},
        bind=bind,
        reference=None,
    )
