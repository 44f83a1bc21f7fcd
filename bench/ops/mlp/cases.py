"""Cases for every built variant of the MLP: predicting, and one training step on each loss."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from vkiln.bench.core.case import Case
from vkiln.bench.ops.mlp.problem import MlpProblem, mlp_case
from vkiln.runtime.library import Library

LR = 2.0  # so large that the step shows plainly in the next output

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
    in_f16, khr_only = impl == "matrix", axes.get("NV") == 0
    name = "-".join([impl + "-khr" * khr_only, "x".join(map(str, problem.sizes)), problem.loss or "predict"])
    exact = problem._replace(dtype="f16" if in_f16 else "f32", impl=impl, khr_only=khr_only)
    made = mlp_case(name, exact, in_f16, LR, shown=problem.batch)
    return replace(made, axes={**axes, "problem": PROBLEMS.index(problem)})
