"""Layers on the command lines of measuring runs, `verify` and `tune`, such as linear:768-3072:mb128:f16."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import vkiln
from vkiln.bench.core.case import Case
from vkiln.bench.core.notations import is_shared
from vkiln.bench.ops.conv.notation import implementations, tuning_case
from vkiln.bench.ops.conv.options import IMPLS
from vkiln.bench.ops.conv.spec import Spec
from vkiln.bench.ops.conv.specs import call_of, spec_case
from vkiln.bench.ops.conv.values import TYPES
from vkiln.bench.ops.linear.problem import LinearProblem
from vkiln.kernels.launch import open_library
from vkiln.kernels.winners import restricted
from vkiln.runtime.errors import ArgumentError, UnsupportedError
from vkiln.runtime.library import Library

FLAGS: list[str] = []
SUITES = ["linear"]
HELP = """\
a linear layer such as linear:768-3072:mb128 (inputs, outputs, rows), which may go on with any of

  :f32|f16|bf16|s8|u8 (the input's type)  :TYPE (the output's)  :bias  :opencl|glsl|matrix  +CHAIN
"""

_SIZE = "([1-9][0-9]{0,8})"


def is_problem(word: str) -> bool:
    """The post-op of the same name, as in `--attr-post-ops linear:2:1`, goes on with one number."""
    return bool(re.match(r"(?i)linear:(?![-+]?[0-9.]+(e[-+]?[0-9]+)?(:(?!mb)|\+|$))", word))


def parse(word: str) -> tuple[Spec, LinearProblem]:
    try:
        return _parsed(word.lower())
    except (ArgumentError, UnsupportedError) as error:
        raise ArgumentError(f"Layer {word[:80]!r}: {error}") from None


def _parsed(word: str) -> tuple[Spec, LinearProblem]:
    head, _, chain = word.partition("+")
    _, widths, *fields = head.split(":")
    if not (sizes := re.fullmatch(f"{_SIZE}-{_SIZE}", widths)):
        raise ArgumentError("It must start with the inputs and the outputs, as in linear:768-3072:mb128.")
    rows = [int(field[2:]) for field in fields if re.fullmatch(f"mb{_SIZE}", field)]
    types, impls = ([field for field in fields if field in names] for names in (TYPES, IMPLS))
    if len(rows) != 1:
        raise ArgumentError("It needs one number of rows, such as :mb128.")
    if len(types) > 2 or len(impls) > 1 or len(fields) != 1 + len(types) + len(impls) + ("bias" in fields):
        raise ArgumentError(
            f"Besides the rows it takes up to two of {', '.join(TYPES)}; one of {', '.join(IMPLS)}; and bias."
            " A chain follows a plus sign."
        )
    dtype, out_dtype = (types[0], types[-1]) if types else ("f32", "f32")
    if dtype == "s32":
        raise ArgumentError("Only its output can be s32.")
    vkiln.Chain(chain)
    problem, bias = (
        LinearProblem.of(rows[0], int(sizes[1]), int(sizes[2])),
        "f32" if "bias" in fields else None,
    )
    return Spec(problem, dtype, out_dtype, post_ops=chain, bias=bias, impl=next(iter(impls), None)), problem


def written(spec: Spec) -> str:
    """The word that `parse` reads as this spec."""
    types = dict.fromkeys([spec.dtype, spec.out_dtype])
    head = ":".join(filter(None, [spec.sizes, *types, spec.bias and "bias", spec.impl]))
    return "+".join(filter(None, [head, spec.post_ops]))


def problems(words: Sequence[str]) -> dict[Spec, LinearProblem]:
    own = [word for word in words if is_problem(word)]
    if own and not is_shared(words, is_problem) and (stray := [word for word in words if word not in own]):
        raise ArgumentError(
            f"{stray[0]} does not apply to a linear layer. Write it as one word: linear:4-2:mb8:f16+relu."
        )
    return dict(map(parse, own))


def cases(words: Sequence[str], library: Library | None) -> Iterator[Case]:
    """Each layer in the implementation that it names, or else in each one built for its type."""
    for spec in problems(words):
        built = implementations(open_library(library), "conv", spec.dtype)
        for impl in [spec.impl] if spec.impl or not built else built:
            word = written(each := replace(spec, impl=impl))
            yield replace(spec_case(each), name=word, arguments=[word])


def tuning_cases(words: Sequence[str], library: Library | None) -> Iterator[Case]:
    from vkiln.kernels.linear.naming import problem_name  # late import: it loads Vulkan

    made = {}
    with vkiln.Device() as dev:
        for spec, problem in problems(words).items():
            stored = problem_name(problem.ic, problem.oc, problem.mb, *call_of(spec, problem))
            case = tuning_case(restricted(stored, spec.impl), dev, library, spec, problem)
            made[case.name] = replace(case, arguments=[written(spec)])
    return iter(made.values())
