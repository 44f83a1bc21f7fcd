"""A case for every built variant of the chain on its own, and for every stage alone."""

from collections.abc import Iterator
from dataclasses import replace
from random import Random

from vkiln.bench.core.case import Case
from vkiln.bench.ops.common.chains import BLUNT, GENTLE, Chains
from vkiln.bench.ops.conv.batch import Spec
from vkiln.bench.ops.conv.specs import spec_case, variant_case
from vkiln.runtime.library import Library

SHAPES = [(2, 5, 7, 9), (3, 8, 5, 12), (2, 12, 9, 7), (3, 7, 6, 8), (2, 33, 11, 13)]


def cases(library: Library) -> Iterator[Case]:
    chains = Chains()
    for impl in ("glsl", "opencl"):
        if (kernel := f"postops_{impl}") not in library:
            continue
        variants = library.variants(kernel)
        for variant in variants:
            rng, dtype = Random(f"{kernel} {variant}"), str(variant["dtype"])
            out_dtype = rng.choice([dtype, dtype, "f32", "f16"])
            layout, chain = rng.choice(["nchw", "nhwc"]), chains.reaching(variant, variants, out_dtype, rng)
            spec = Spec(rng.choice(SHAPES), dtype, out_dtype, layout, chain, impl=impl)
            yield variant_case(spec, kernel, variant)
        # Alone and in f32, a stage has its tightest bound. These add no pair, so only --all runs them.
        for stage in dict.fromkeys(BLUNT + GENTLE):
            case = spec_case(Spec(SHAPES[-1], post_ops=chains.spelled(stage), impl=impl))
            yield replace(case, name=f"{kernel} {stage}", axes={"kernel": kernel})
