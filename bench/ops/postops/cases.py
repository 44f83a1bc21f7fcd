"""A case for every built variant of the chain on its own, for every stage alone, and for every rank."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from random import Random

from vkiln.bench.core.case import Case
from vkiln.bench.ops.common.chains import INVERTIBLE_STAGES, LOSSY_STAGES, Chains
from vkiln.bench.ops.conv.batch import Spec
from vkiln.bench.ops.conv.specs import spec_case, variant_case
from vkiln.kernels.launch import BY_WORDS
from vkiln.runtime.library import Library

IMPLS = {"postops_glsl": "glsl", "postops_opencl": "opencl", "postops_glsl_words": "glsl"}
SHAPES = [(2, 5, 7, 9), (3, 8, 5, 12), (2, 12, 9, 7), (3, 7, 6, 8), (2, 33, 11, 13)]
OTHER_RANKS = [(1031,), (37, 20), (3, 8, 13), (2, 5, 3, 4, 6), (2, 4, 3, 2, 5, 4)]
# A mask's bits beyond the rank are dropped. With six axes, 21 and 42 have three runs, and 43 four as NHWC.
MASKED_CHAIN = "add:f32:{}+mul:f16:{}+select:bf16.{}:{}+sub:s8:{}:abx+sum:0.5+select:s32.per_tensor.axb+silu"
MASKS = 21, 42, 14, 57, 43


def cases(library: Library) -> Iterator[Case]:
    chains = Chains()
    for kernel in filter(library.__contains__, IMPLS):
        impl, variants = IMPLS[kernel], library.variants(kernel)
        for variant in variants:
            rng, dtype = Random(f"{kernel} {variant}"), str(variant["dtype"])
            out_dtype = rng.choice([dtype, dtype, "f32", "f16"])
            layout, chain = (
                rng.choice(["nchw", "nhwc"]),
                chains.for_variant(variant, variants, out_dtype, rng),
            )
            spec = Spec(rng.choice(SHAPES), dtype, out_dtype, layout, chain, impl=impl)
            yield variant_case(spec, kernel, variant)
        if kernel.endswith(BY_WORDS):
            continue
        for shape, layout in product(OTHER_RANKS, ("nchw", "nhwc")):
            chain = MASKED_CHAIN.format(*(mask % 2 ** len(shape) for mask in MASKS))
            case = spec_case(Spec(shape, layout=layout, post_ops=chain, impl=impl))
            yield replace(
                case, name=f"{kernel} {len(shape)}-D {layout}", axes={"kernel": kernel, "rank": len(shape)}
            )
        # A stage's error bound is tightest when it runs alone in f32. These cases cover no new pair of axis
        # values, so only --all runs them.
        for stage in dict.fromkeys(LOSSY_STAGES + INVERTIBLE_STAGES):
            case = spec_case(Spec(SHAPES[-1], post_ops=chains.with_operand(stage), impl=impl))
            yield replace(case, name=f"{kernel} {stage}", axes={"kernel": kernel})
