"""The case for a convolution, or for a chain on its own, from its benchdnn-style spec."""

import shlex
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache
from hashlib import sha1
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import vkiln
from vkiln.bench.core.case import Arrays, Case, Config
from vkiln.bench.core.data import Data
from vkiln.bench.core.interval import ULP, Interval
from vkiln.bench.ops.common.by_words import by_words
from vkiln.bench.ops.common.chain_bounds import through_chain
from vkiln.bench.ops.common.layouts import ANY_RANK, in_layout, in_nchw, shape_in
from vkiln.bench.ops.conv.descriptors import ConvDescriptor
from vkiln.bench.ops.conv.spec import Scales, Shape, Spec
from vkiln.bench.verify.bounds import DIVISION, is_whole, summed
from vkiln.kernels.launch import BY_WORDS
from vkiln.kernels.postops.reference import operands_of, parse
from vkiln.runtime.dtypes import DTYPES
from vkiln.runtime.errors import UnsupportedError

if TYPE_CHECKING:
    from vkiln.kernels.conv.base import BaseConvolution
    from vkiln.kernels.conv.naming import Operands, Types

MAX_ELEMENTS = 2**28


def spec_case(spec: Spec) -> Case:
    """Its inputs are x, weights and bias if it has them, operand0 and so on, and y if the chain reads it."""
    maker = (
        _Convolution(spec, spec.problem)
        if isinstance(spec.problem, ConvDescriptor)
        else _Chain(spec, spec.problem)
    )
    return Case(
        name=shlex.join(spec.arguments()),
        inputs=maker.inputs,
        outputs={"y": (shape_in(maker.shape, spec.layout), DTYPES[spec.out_dtype])},
        bind=maker.bind,
        reference=maker.reference,
        flops=spec.problem.flops if isinstance(spec.problem, ConvDescriptor) else None,
        bytes=maker.bytes(),
        arguments=spec.arguments(),
    )


def variant_case(spec: Spec, kernel: str, variant: Mapping[str, object]) -> Case:
    """The case for a spec that was made to reach one built variant, and is named after it."""
    name = " ".join([kernel, *(f"{axis}={value}" for axis, value in variant.items())])
    case = replace(spec_case(spec), name=name, axes={"kernel": kernel, **variant})
    return by_words(case) if kernel.endswith(BY_WORDS) else case


def stored_name(spec: Spec, problem: ConvDescriptor) -> str:
    """The name under which Conv2d looks for this convolution's winner."""
    from vkiln.kernels.conv.geometry import ConvGeometry  # late imports: they load Vulkan
    from vkiln.kernels.conv.naming import problem_name

    geometry = ConvGeometry.of(problem.weights_shape, **problem.geometry, layout=spec.layout)
    return problem_name(geometry, geometry.extent(*problem.input_shape), *call_of(spec, problem))


def call_of(spec: Spec, problem: ConvDescriptor) -> tuple["Types", "vkiln.Chain", "Operands"]:
    """What a winner's name takes from the spec, besides the sizes."""
    maker = _Convolution(spec, problem)
    operands = [
        (shape_in(shape, maker.layout_of(name)), DTYPES[dtype])
        for name, (shape, dtype) in maker.tensors.items()
        if name in maker.binary
    ]
    return (DTYPES[spec.dtype], DTYPES[spec.out_dtype]), vkiln.Chain(spec.post_ops), operands


def blank_host(dev: Any, library: Any, spec: Spec, problem: ConvDescriptor) -> "BaseConvolution":
    """The untuned convolution with weights of zero, to ask what it would do."""
    if prod(problem.weights_shape) > MAX_ELEMENTS:
        raise UnsupportedError(f"The reference takes tensors of up to {MAX_ELEMENTS:,} elements.")
    weights = np.zeros(problem.weights_shape, DTYPES["s8" if spec.dtype == "u8" else spec.dtype])
    return _Convolution(spec, problem).host(dev, library, {"weights": weights}, tuning=False)


class _Chain:
    def __init__(self, spec: Spec, shape: Shape) -> None:
        self.spec, self.shape = spec, shape
        vkiln.Chain(spec.post_ops)  # Raises a clear error for a bad chain; `parse` does not.
        self.stages = parse(spec.post_ops)
        self.binary = {f"operand{i}": s for i, s in enumerate(operands_of(self.stages))}
        # The shape, in NCHW, and the type of each input.
        self.tensors: dict[str, tuple[tuple[int, ...], str]] = {"x": (shape, spec.dtype)}
        for name, stage in self.binary.items():
            varying = tuple(size if (stage.mask or 0) >> axis & 1 else 1 for axis, size in enumerate(shape))
            self.tensors[name] = varying, stage.dtype or "f32"
        if any(stage.name == "sum" for stage in self.stages):
            self.tensors["y"] = shape, spec.out_dtype

    def bytes(self) -> int:
        tensors = [*self.tensors.values(), (self.shape, self.spec.out_dtype)]
        return sum(prod(shape) * DTYPES[dtype].itemsize for shape, dtype in tensors)

    def inputs(self, data: Data) -> Arrays:
        if max(prod(self.shape), *(prod(shape) for shape, _ in self.tensors.values())) > MAX_ELEMENTS:
            raise UnsupportedError(f"The reference takes tensors of up to {MAX_ELEMENTS:,} elements.")
        arrays = self.sources(data)
        for name, (shape, dtype) in self.tensors.items():
            if name not in arrays:
                # A special value or a zero factor that is broadcast widely would hide the whole input.
                small = prod(shape) < 64
                scale = 2 if DTYPES[dtype].kind in "iu" else 1
                array = data.array(shape, DTYPES[dtype], scale=scale, terms=len(self.stages), finite=small)
                if (
                    name != "y"
                    and self.binary[name].name in ("mul", "div")
                    and (small or data.kind != "special")
                ):
                    array[array == 0] = 1
                if name != "y" and self.binary[name].name == "condition":
                    array[data.rng.random(shape) < 0.5] = 0
                arrays[name] = in_layout(array, self.layout_of(name))
        return arrays

    def sources(self, data: Data) -> dict[str, NDArray[Any]]:
        dtype = DTYPES[self.spec.dtype]
        scale = 3 if self.stages and dtype.kind == "f" else 20 if self.stages and dtype.kind in "iu" else None
        return {"x": in_layout(data.array(self.shape, dtype, scale=scale), self.spec.layout)}

    def layout_of(self, name: str) -> str:
        return (name in self.binary and self.binary[name].layout) or self.spec.layout

    def options(self, library: Any) -> dict[str, Any]:
        spec = self.spec
        return {
            "layout": spec.layout,
            "out_dtype": DTYPES[spec.out_dtype],
            "impl": spec.impl,
            "library": library,
        }

    def bind(self, dev: Any, library: Any, config: Config | None = None, /, **arrays: Any) -> Any:
        return self.host(dev, library, arrays, **config or {}).bind(
            arrays["x"], operands=[arrays[name] for name in self.binary], out=arrays["y"]
        )

    def host(self, dev: Any, library: Any, arrays: Mapping[str, Any], **config: Any) -> Any:
        options = self.options(library) | {"layout": ANY_RANK[self.spec.layout]}
        return vkiln.PostOps(dev, self.spec.post_ops, **options | config)

    def reference(self, **inputs: NDArray[Any]) -> Interval:
        operands = [in_layout(in_nchw(inputs[n], self.layout_of(n)), self.spec.layout) for n in self.binary]
        start = self.before_chain(inputs)

        def of_image(n: int) -> Interval:
            def part(array: NDArray[Any]) -> NDArray[Any]:
                return np.asarray(array[n % len(array)])

            old = part(inputs["y"]) if "y" in inputs else None
            with np.errstate(all="ignore"):
                return through_chain(self.spec.post_ops, start.rearranged(part), [*map(part, operands)], old)

        if len(self.shape) < 3:  # its images are too small to take one at a time
            with np.errstate(all="ignore"):
                return through_chain(self.spec.post_ops, start, operands, inputs.get("y"))
        # An image at a time stays in the cache, and large ones are worth a thread each.
        with ThreadPoolExecutor(None if start.low.size > 2**20 else 1) as threads:
            return Interval.stacked(list(threads.map(of_image, range(self.shape[0]))))

    def before_chain(self, inputs: Arrays) -> Interval:
        return Interval.around(inputs["x"])


class _Convolution(_Chain):
    def __init__(self, spec: Spec, problem: ConvDescriptor) -> None:
        super().__init__(spec, problem.output_shape)
        self.problem = problem
        self.integer = DTYPES[spec.dtype].kind in "iu"
        self.tensors["x"] = problem.input_shape, spec.dtype
        self.tensors["weights"] = problem.weights_shape, "s8" if self.integer else spec.dtype
        if spec.bias:
            self.tensors["bias"] = (problem.oc,), spec.bias
        if spec.scales.wei == "per_oc":
            self.tensors["weight_scales"] = (problem.oc,), "f32"

    def sources(self, data: Data) -> dict[str, NDArray[Any]]:
        spec, terms = self.spec, self.problem.terms
        scales: dict[str, float | None] = {"x": None, "weights": None if self.integer else terms**-0.5}
        if self.integer and (self.stages or spec.out_dtype in ("s8", "u8")):
            # Results of about ±35 after scaling: few saturate.
            gain = spec.scales.src * (1 if spec.scales.wei == "per_oc" else spec.scales.wei) / spec.scales.dst
            scales = dict.fromkeys(scales, np.clip(10 * terms**-0.25 * gain**-0.5, 1, 255))
        scales["bias"] = np.clip(20 * spec.scales.dst, 1, 1000) if self.integer else 1
        arrays: dict[str, NDArray[Any]] = {}
        for name in ("x", "weights", "bias"):
            if name in self.tensors:
                shape, dtype = self.tensors[name]
                # Only x has special values, as padding times an infinite weight may give 0 or NaN.
                spacing = terms if name == "x" else 1
                arrays[name] = data.array(
                    shape, DTYPES[dtype], scale=scales[name], terms=spacing, finite=name != "x"
                )
        if zero_point := spec.zero_points.src:  # real inputs lie around it
            limits = np.iinfo(arrays["x"].dtype)
            around = data.array(self.problem.input_shape, np.int16, scale=scales["x"], terms=terms)
            arrays["x"] = np.clip(around.astype(int) + zero_point, limits.min, limits.max).astype(
                limits.dtype
            )
        if "weight_scales" in self.tensors:
            arrays["weight_scales"] = data.rng.uniform(0.5, 1.5, self.problem.oc).astype(np.float32)
        return arrays | {"x": in_layout(arrays["x"], spec.layout)}

    def host(self, dev: Any, library: Any, arrays: Mapping[str, Any], **config: Any) -> "BaseConvolution":
        parameters: dict[str, Any] = {
            name: np.asarray(arrays[name]) for name in ("weights", "bias") if name in arrays
        }
        options: dict[str, Any] = self.options(library) | {"tile": self.spec.tile}
        if self.spec.is_quantised:
            scales, zero_points = self.spec.scales, self.spec.zero_points
            per_filter = np.asarray(arrays.get("weight_scales", 1.0))
            options |= {"input_scale": scales.src, "input_zero_point": zero_points.src}
            options |= {"output_scale": scales.dst, "output_zero_point": zero_points.dst}
            options["weight_scales"] = per_filter if scales.wei == "per_oc" else scales.wei
        return self.problem.operator(dev, **parameters, post_ops=self.spec.post_ops, **options | config)

    def reference(self, **inputs: NDArray[Any]) -> Interval:
        spec = self.spec
        only_integers = {spec.dtype, spec.out_dtype, spec.bias} <= {None, "s32", "s8", "u8"}
        if only_integers and not self.stages and spec.scales == Scales() and not spec.zero_points.dst:
            exact = self.problem.reference(self.centred(inputs), inputs["weights"], inputs.get("bias"))
            return Interval.around(in_layout(exact, spec.layout))
        allowed = super().reference(**inputs)
        if spec.scales.dst != 1:
            allowed = _times(allowed, 1 / spec.scales.dst, DIVISION + ULP)
        return _plus(allowed, spec.zero_points.dst) if spec.zero_points.dst else allowed

    def centred(self, inputs: Arrays) -> NDArray[Any]:
        """The input in NCHW, less its zero point."""
        x, zero_point = in_nchw(inputs["x"], self.spec.layout), self.spec.zero_points.src
        return x.astype(np.int16) - zero_point if zero_point else x

    def before_chain(self, inputs: Arrays) -> Interval:
        scales, no_bias = self.spec.scales, np.zeros(self.problem.oc)
        factors = _ByContent(self.centred(inputs)), _ByContent(inputs["weights"])
        bias = inputs.get("bias", no_bias)
        if scales.src == scales.wei == 1:
            sums = _sums(self.problem, *factors, _ByContent(bias))
        else:
            per_filter = scales.src * np.asarray(inputs.get("weight_scales", scales.wei), np.float64)
            sums = _sums(self.problem, *factors, _ByContent(no_bias))
            column = -1, *[1] * (len(self.shape) - 2)
            sums = _plus(_times(sums, per_filter.reshape(column), 4 * ULP), bias.reshape(column))
        return sums.rearranged(lambda array: in_layout(array, self.spec.layout))


@np.errstate(all="ignore")
def _times(v: Interval, factor: ArrayLike, error: float) -> Interval:
    """The f32 product with a positive `factor` that may be off by the share `error`."""
    v, factor = v.in_f32(), np.asarray(factor)
    low, high = v.low * (1 - error * np.sign(v.low)), v.high * (1 + error * np.sign(v.high))
    return Interval(low * factor, high * factor, v.nan).in_f32()


@np.errstate(all="ignore")
def _plus(v: Interval, term: ArrayLike) -> Interval:
    """The f32 sum with a finite `term` that f32 holds."""
    term = np.asarray(term).astype(np.float64)
    return Interval(v.low + term, v.high + term, v.nan).in_f32()


class _ByContent:
    """An array as a cache key."""

    def __init__(self, array: NDArray[Any]) -> None:
        self.array = array
        self.key = array.dtype, sha1(array.tobytes(), usedforsecurity=False).digest()

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ByContent) and self.key == other.key


@lru_cache(maxsize=3)
def _sums(problem: ConvDescriptor, *keys: _ByContent) -> Interval:
    """Worked out once for all the implementations, layouts and chains of a problem."""
    x, weights, bias = arrays = [key.array.astype(np.float64) for key in keys]
    sizes = [np.nan_to_num(abs(array), posinf=0) for array in arrays]
    total = problem.reference(x, weights, bias)
    # f32 is twice as quick, and the factor makes up for its rounding.
    magnitude = problem.reference(sizes[0], sizes[1], sizes[2], np.float32).astype(np.float64)
    magnitude *= np.exp(problem.terms * ULP)
    return summed(total, magnitude, problem.terms + 2, is_whole(*arrays))
