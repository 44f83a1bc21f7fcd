"""Linear in each type and implementation. The convolution's cases run every variant of the kernels."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle
from random import Random

from vkiln.bench.core.case import Case
from vkiln.bench.ops.conv.cases import quantised
from vkiln.bench.ops.conv.notation import implementations
from vkiln.bench.ops.conv.spec import Spec
from vkiln.bench.ops.conv.specs import spec_case
from vkiln.bench.ops.linear.problem import LinearProblem
from vkiln.runtime.library import Library

SIZES = [(1, 200, 37), (67, 35, 20), (16, 64, 96), (5, 3, 1)]  # rows, inputs and outputs
CHAINS = ["", "gelu_erf", "mul:f32:per_oc+add:f16:per_tensor+relu", "sum:0.5", "sub:f32:1"]


def cases(library: Library) -> Iterator[Case]:
    sizes, chains = cycle(SIZES), cycle(CHAINS)
    for dtype in ("f32", "f16", "bf16", "s8", "u8"):
        for impl in implementations(library, "conv", dtype):
            name = f"linear {dtype} {impl}"
            spec = Spec(LinearProblem.of(*next(sizes)), dtype, dtype, post_ops=next(chains), impl=impl)
            spec = quantised(spec, Random(name)) if dtype in ("s8", "u8") else spec
            yield replace(spec_case(spec), name=name, arguments=())
