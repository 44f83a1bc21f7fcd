"""Networks on the command lines of measuring runs, `verify` and `tune`, such as mlp:64-128-10:mb4096:f16."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import vkiln
from vkiln.bench.core.case import Case
from vkiln.bench.core.notations import is_shared
from vkiln.bench.ops.common.spaces import with_space
from vkiln.bench.ops.mlp.problem import MlpProblem, mlp_case
from vkiln.kernels.mlp.batches import FLOATS
from vkiln.kernels.mlp.host import IMPLS
from vkiln.kernels.mlp.network import LOSSES, KernelFinder, Network
from vkiln.kernels.winners import restricted
from vkiln.runtime.device import Device
from vkiln.runtime.errors import ArgumentError
from vkiln.runtime.library import Library

FLAGS: list[str] = []
SUITES = ["mlp"]
HELP = """\
a network such as mlp:64-128-10:mb4096, which may go on with any of

  :f32|f16  :relu-identity (activations)  :mse|bce|cross_entropy (train)  :opencl|glsl|matrix
"""

MAX_ELEMENTS = 2**27  # of the parameters and all layers' outputs, which the reference holds in f64
LR, SHOWN = 0.25, 16  # predicting so few samples adds little to the time of a step


def is_problem(word: str) -> bool:
    return word.lower().startswith("mlp:")


def parse(word: str) -> MlpProblem:
    try:
        return _problem(*word.lower().split(":")[1:])
    except ArgumentError as error:
        raise ArgumentError(f"Network {word[:80]!r}: {error}") from None


def _problem(widths: str, *fields: str) -> MlpProblem:
    if not re.fullmatch("[0-9]{1,9}(-[0-9]{1,9})+", widths):
        raise ArgumentError("It must start with the widths, as in mlp:64-128-10:mb4096.")
    kinds = dict.fromkeys(FLOATS, "type") | dict.fromkeys(IMPLS, "impl") | dict.fromkeys(LOSSES, "loss")
    given: dict[str, str] = {}
    for field in fields:
        kind = "batch" if field.startswith("mb") else kinds.get(field, "activations")
        if given.setdefault(kind, field) != field:
            raise ArgumentError(f"Both {given[kind]!r} and {field!r} would be its {kind}.")
    if not (batch := re.fullmatch("mb([1-9][0-9]{0,8})", given.get("batch", ""))):
        raise ArgumentError("It needs the number of samples, such as :mb4096.")
    sizes, impl = list(map(int, widths.split("-"))), given.get("impl")
    activations = given["activations"].split("-") if "activations" in given else None
    network = Network.checked(sizes, activations, given.get("loss", "mse"), KernelFinder(None))
    if int(batch[1]) * sum(sizes) + sum(a * b for a, b in pairwise(sizes)) > MAX_ELEMENTS:
        raise ArgumentError(f"The reference takes up to {MAX_ELEMENTS:,} weights and layer outputs.")
    dtype = given.get("type", "f16" if impl == "matrix" else "f32")
    return MlpProblem(sizes, list(network.activations), int(batch[1]), given.get("loss"), dtype, impl)


def problems(words: Sequence[str]) -> list[MlpProblem]:
    own = [word for word in words if is_problem(word)]
    if own and not is_shared(words, is_problem) and (stray := [word for word in words if word not in own]):
        raise ArgumentError(f"{stray[0]} does not apply to a network. Write it as one word: mlp:4-2:mb8:f16.")
    return list(map(parse, dict.fromkeys(own)))


def _name(problem: MlpProblem) -> str:
    network = Network(tuple(problem.sizes), tuple(problem.activations), problem.loss or "mse")
    return network.problem_name(problem.dtype, problem.batch, bool(problem.loss))


def case(problem: MlpProblem, impl: str | None) -> Case:
    """`impl` is the one that will run it, or any with the same arithmetic."""
    word = ":".join(filter(None, [_name(problem), problem.impl]))
    made = mlp_case(word, problem, impl == "matrix", LR, SHOWN)
    # Whole numbers outgrow f16 and f32 in wide or deep networks, and rounding errors grow with both.
    tolerance = 2e-2 if impl == "matrix" else 2e-3 if problem.dtype == "f16" or problem.loss else 1e-4
    weights = sum(a * b for a, b in pairwise(problem.sizes))
    products = 3 * weights - problem.sizes[0] * problem.sizes[1] if problem.loss else weights
    flops = 2 * problem.batch * products
    return replace(made, tolerance=tolerance, data=("random",), flops=flops, arguments=[word])


def cases(words: Sequence[str], library: Library | None) -> Iterator[Case]:
    for problem in problems(words):
        possible = [impl for impl in IMPLS if impl != "matrix" or problem.dtype == "f16"]
        for impl in [problem.impl] if problem.impl else possible:
            yield case(problem._replace(impl=impl), impl)


def tuning_cases(words: Sequence[str], library: Library | None) -> Iterator[Case]:
    found = {restricted(_name(problem), problem.impl): problem for problem in problems(words)}
    with vkiln.Device() as dev:
        made = [_tuning_case(name, problem, dev, library) for name, problem in found.items()]
    return iter(made)


def _tuning_case(name: str, problem: MlpProblem, dev: Device, library: Library | None) -> Case:
    net = problem.host(dev, library, tuning=False)
    ways = [way for way in net.alternatives(bool(problem.loss)) if problem.impl in (None, way[0])]
    return with_space(replace(case(problem, net.impl), name=name), ways)
