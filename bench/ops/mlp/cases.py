"""Cases for every built variant of the MLP: predicting, and one training step on each loss."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

from vkiln.bench.core.case import Case
from vkiln.bench.ops.mlp.problem import MlpProblem, mlp_case
from vkiln.kernels.launch import on_nvidia
from vkiln.runtime.errors import UnsupportedError
from vkiln.runtime.library import Library

LR = 2.0  # so large that the step shows plainly in the next output

PROBLEMS = [
    MlpProblem([32, 24, 16], ["relu", "identity"], 150),
    MlpProblem([13, 70, 9, 5], ["leaky_relu", "gelu", "sigmoid"], 67),
    MlpProblem([16, 40, 8], ["gelu", "tanh"], 300, "mse"),
    MlpProblem([7, 8, 5], ["swish", "identity"], 131, "cross_entropy"),
    MlpProblem([19, 3], ["sigmoid"], 70, "bce"),
    MlpProblem([21, 90, 33, 6], ["tanh", "gelu", "identity"], 200, "mse"),
]
WIDE = MlpProblem([100, 112, 104], ["tanh", "identity"], 150, "mse")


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
    if "mlp_update_matrix" in library:  # it needs no matrices, so this case says why a device skips it
        yield replace(case("matrix", {"kernel": "mlp_update_matrix"}, PROBLEMS[4]), name="matrix-update")
    if "mlp_gradient_matrix" in library:  # only networks that are wide throughout use it on every device
        yield replace(case("matrix", {"kernel": "mlp_gradient_matrix"}, WIDE), name="matrix-gradient")


def case(impl: str, axes: dict[str, object], problem: MlpProblem) -> Case:
    in_f16 = impl == "matrix"
    name = [
        impl + "-nv" * (axes.get("NV") == 1),
        "x".join(map(str, problem.sizes)),
        problem.loss or "predict",
    ]
    exact = problem._replace(dtype="f16" if in_f16 else "f32", impl=impl)
    made = mlp_case("-".join(name), exact, in_f16, LR, shown=problem.batch)

    def bind(dev: Any, library: Library | None, /, **arrays: Any) -> Any:
        if "NV" in axes and axes["NV"] != on_nvidia(dev):
            raise UnsupportedError("The device runs the other build of mlp_matrix in its place.")
        return made.bind(dev, library, **arrays)

    return replace(made, bind=bind, axes={**axes, "problem": [*PROBLEMS, WIDE].index(problem)})
