"""A case for every built variant of the convolutions, on sizes that leave tiles partly filled."""

from collections.abc import Iterator
from dataclasses import replace
from random import Random

from vkiln.bench.core.case import Case
from vkiln.bench.ops.common.chains import Chains
from vkiln.bench.ops.conv.descriptors import ConvDescriptor, SpatialAxis
from vkiln.bench.ops.conv.spec import Scales, Spec, ZeroPoints
from vkiln.bench.ops.conv.specs import variant_case
from vkiln.runtime.library import Library

IMPLS = {"conv_glsl": "glsl", "conv_opencl": "opencl", "conv_matrix": "matrix", "conv_depthwise": "glsl"}
IMPLS |= {"conv_glsl_words": "glsl", "conv_depthwise_words": "glsl"}
STRIDES = {"1": [(1, 1)], "2": [(2, 2)], "any": [(1, 2), (2, 1), (3, 3), (3, 2), (1, 4)]}
INPUT_ZERO_POINTS = {"s8": [-128, -3, 50], "u8": [3, 128, 147, 255]}


def cases(library: Library) -> Iterator[Case]:
    chains = Chains(without=["eq", "ne"])  # Their output is nearly constant, and would hide wrong sums.
    for kernel in filter(library.__contains__, IMPLS):
        variants = library.variants(kernel)
        for variant in variants:
            rng, dtype = Random(f"{kernel} {variant}"), str(variant["dtype"])
            # The stride="any" variant also runs strides 1 and 2 if no variant is built for them.
            own = [name for name in ("1", "2") if variant | {"stride": name} in variants]
            served = [name for name in STRIDES if name not in own]
            strides = variant["stride"] if variant.get("stride") in own else rng.choice(served)
            integer = dtype in ("s8", "u8")
            out_dtype = rng.choice(["s8", "u8", "s32", "f32"] if integer else [dtype, dtype, "f32"])
            spec = Spec(
                problem(rng, rng.choice(STRIDES[str(strides)]), depthwise="depthwise" in kernel),
                dtype=dtype,
                out_dtype=out_dtype,
                layout=str(variant["layout"]),
                post_ops=chains.for_variant(variant, variants, out_dtype, rng),
                bias=rng.choice([None, "f32", "s32" if integer else dtype]),
                impl=IMPLS[kernel],
            )
            if rng.random() < (0.6 if integer else 0.15):
                spec = quantised(spec, rng)
            yield variant_case(spec, kernel, variant)


def quantised(spec: Spec, rng: Random) -> Spec:
    """The same with scales and zero points. The output's is near the middle, so that few results saturate."""
    scales = Scales(rng.choice([1, 0.02, 0.3]), rng.choice([1, 0.7, "per_oc"]), rng.choice([1, 0.3, 2.5]))
    source = rng.choice(INPUT_ZERO_POINTS.get(spec.dtype, [0]))
    output = rng.choice([0, 100, 140] if spec.out_dtype == "u8" else [0, -20, 7])
    return replace(spec, scales=scales, zero_points=ZeroPoints(source, output))


def problem(rng: Random, strides: tuple[int, int], depthwise: bool) -> ConvDescriptor:
    if depthwise:
        groups = rng.choice([3, 8, 18, 36])
        channels, filters = rng.choice([(1, 1)] * 6 + [(1, 2), (2, 2), (3, 3), (4, 4), (8, 8), (6, 4)])
    else:
        groups = rng.choice([1, 1, 1, 2, 3])
        channels, filters = rng.choice([1, 3, 4, 7, 16, 24, 35]), rng.choice([2, 5, 8, 20, 37])
        if groups > 1 and max(channels, filters) <= 8:
            filters += 8  # or the depthwise kernel would take it
    taps = rng.choice([(5, 5), (5, 5), (3, 3), (3, 3), (1, 1), (2, 4), (1, 7), (3, 1)])
    h, w = (axis(rng, kernel, stride) for kernel, stride in zip(taps, strides, strict=True))
    return ConvDescriptor(rng.randint(1, 3), groups * channels, groups * filters, h, w, groups)


def axis(rng: Random, kernel: int, stride: int) -> SpatialAxis:
    gaps = rng.choice([0, 0, 0, 1, 2]) if kernel > 1 else 0
    extent = SpatialAxis(kernel=kernel, gaps=gaps).extent
    size = extent + stride * rng.randint(3, 14) + rng.randrange(stride)
    leading, trailing = rng.choice(
        [(extent // 2, extent // 2), (0, 0), (extent - 1, 0), (0, 1), (1, 2), (-1, -1)]
    )
    return SpatialAxis(
        size, (size + leading + trailing - extent) // stride + 1, kernel, stride, leading, gaps
    )
