"""Cases for every built variant of the MLP: predicting, and one training step on each loss."""

from collections.abc import Iterator
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np

import vkiln
from vkiln.bench.core.case import Arrays, Case
from vkiln.bench.core.data import Data
from vkiln.kernels.mlp.reference import Reference
from vkiln.runtime.dtypes import DTYPES
from vkiln.runtime.library import Library
from vkiln.runtime.work import Steps

LR, LR_BIAS = 2.0, 1.0  # so large that the step shows plainly in the next output


class MlpProblem(NamedTuple):
    sizes: list[int]
    activations: list[str]
    batch: int
    loss: str | None = None  # None only predicts


PROBLEMS = [
    MlpProblem([32, 24, 16], ["relu", "identity"], 150),
    MlpProblem([13, 70, 9, 5], ["leaky_relu", "gelu", "sigmoid"], 67),
    MlpProblem([16, 40, 8], ["gelu", "tanh"], 300, "mse"),
    MlpProblem([7, 8, 5], ["swish", "identity"], 131, "cross_entropy"),
    MlpProblem([19, 3], ["sigmoid"], 70, "bce"),
]


def cases(library: Library) -> Iterator[Case]:
    ways: list[tuple[str, dict[str, object]]] = [
        (impl, {"kernel": f"mlp_layer_{impl}"})
        for impl in ("glsl", "opencl")
        if f"mlp_layer_{impl}" in library
    ]
    if "mlp_matrix" in library:
        ways += [
            ("matrix", {"kernel": "mlp_matrix", **variant}) for variant in library.variants("mlp_matrix")
        ]
    for (impl, axes), problem in product(ways, PROBLEMS):
        yield case(impl, axes, problem)


def case(impl: str, axes: dict[str, object], problem: MlpProblem) -> Case:
    sizes, activations, batch, loss = problem
    dtype, khr_only = DTYPES["f16" if impl == "matrix" else "f32"], axes.get("NV") == 0
    layers, whole = range(len(activations)), set(activations) <= {"relu", "identity"}

    def inputs(data: Data) -> Arrays:
        arrays = {"x": data.array((batch, sizes[0]), dtype, terms=4 * sizes[0])}
        for i, (width, outputs) in enumerate(pairwise(sizes)):
            arrays[f"weight{i}"] = data.array((outputs, width), scale=width**-0.5, terms=4 * width)
            arrays[f"bias{i}"] = data.array(outputs, scale=0.5)
        return arrays | ({"target": data.rng.random((batch, sizes[-1])).astype(dtype) / 4} if loss else {})

    def parameters(arrays: dict[str, Any]) -> tuple[list[Any], list[Any]]:
        return [arrays[f"weight{i}"] for i in layers], [arrays[f"bias{i}"] for i in layers]

    def bind(dev: Any, library: Library | None, x: Any, y: Any, **arrays: Any) -> Any:
        net = vkiln.MLP(dev, sizes, activations, loss or "mse", impl, library=library, khr_only=khr_only)
        net.weights, net.biases = parameters(arrays)
        step = [net.bind_train(x, arrays["target"], LR, LR_BIAS, arrays["loss"])] if loss else []
        return Steps([*step, net.bind_predict(x, y)])

    def reference(x: Any, **arrays: Any) -> Any:
        net = Reference(*parameters(arrays), activations, loss or "mse", dtype.type)
        if not loss:
            return net.outputs(x)[-1]
        before, gradients = net.train(x, arrays["target"])
        net.weights = [w - LR * g for w, g in zip(net.weights, gradients.weights, strict=True)]
        net.biases = [b - LR_BIAS * g for b, g in zip(net.biases, gradients.biases, strict=True)]
        return {"y": net.outputs(x)[-1], "loss": [before]}

    name = "-".join([impl + "-khr" * khr_only, "x".join(map(str, sizes)), loss or "predict"])
    return Case(
        name=name,
        inputs=inputs,
        outputs={"y": ((batch, sizes[-1]), dtype), **({"loss": (1, np.float32)} if loss else {})},
        bind=bind,
        reference=reference,
        tolerance=5e-3 if impl == "matrix" else None,  # a few f16 roundings, through every layer
        data=("exact", "random") if whole else ("random",),
        stateful=bool(loss),
        axes={**axes, "problem": PROBLEMS.index(problem)},
    )
