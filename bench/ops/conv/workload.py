"""Data and answers for the convolution and post-op benchmarks, made once for all that share them.

verify's element-by-element bounds take seconds at batch 32. So a benchmark with floating-point types and
well-conditioned stages is checked against a plain f32 reference instead. The others use verify's bounds.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from vkiln.bench.core.benchmark import Axes, Session, Trial, once
from vkiln.bench.core.case import Arrays, Case
from vkiln.bench.core.checks import case_trial, require_close
from vkiln.bench.core.data import Data
from vkiln.bench.ops.common.layouts import in_layout, in_nchw
from vkiln.bench.ops.conv.batch import Spec
from vkiln.bench.ops.conv.descriptors import ConvDescriptor
from vkiln.bench.ops.conv.specs import spec_case
from vkiln.kernels.postops.reference import parse, post_ops

# The error allowed, as a share of the largest output: one rounding to the type, and an f32 sum's.
TOLERANCES = {"f32": 1e-4, "f16": 1e-3, "bf16": 8e-3}
# Stages that neither magnify an error much nor let a few outputs dwarf the rest.
WELL_CONDITIONED_STAGES = {"add", "sub", "mul", "min", "max", "sum", "relu", "linear", "abs"}

_shared: WeakValueDictionary[Spec, "ConvWorkload"] = WeakValueDictionary()


class ConvWorkload:
    """`inputs()` and `expected()` are in NCHW order, and the same for every layout and implementation."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        from vkiln.kernels.postops.notation import parse_chain  # late import: it loads Vulkan

        parse_chain(spec.post_ops)  # raises a clear error for a bad chain; `parse` does not
        self.stages = parse(spec.post_ops)
        self.inputs: Callable[[], Arrays] = once(partial(spec_case(spec).contents, Data("random")))
        self.expected = once(partial(_expected, spec, self.inputs))

    @staticmethod
    def of(spec: Spec) -> "ConvWorkload":
        key = replace(spec, layout="nchw", impl=None, tile=None)
        return _shared.setdefault(key, ConvWorkload(key))

    def trial(self, session: Session, case: Case, layout: str, roundings: int = 1) -> Trial:
        """Time `case` on this data. `roundings` counts its stores in the output type; each adds error."""

        def inputs(_: Data) -> Arrays:
            return {
                name: in_layout(array, layout) if _is_tensor(name) else array
                for name, array in self.inputs().items()
            }

        def judge(outputs: Arrays) -> None:
            require_close(
                in_nchw(outputs["y"], layout), self.expected(), roundings * TOLERANCES[self.spec.out_dtype]
            )

        plain = {self.spec.dtype, self.spec.out_dtype} <= TOLERANCES.keys() and not self.spec.is_quantised
        plain &= all(stage.name in WELL_CONDITIONED_STAGES for stage in self.stages)
        return case_trial(session, replace(case, inputs=inputs), session.library, judge if plain else None)


def spec_axes(spec: Spec) -> Axes:
    """What the work is, leaving out how it is done."""
    is_convolution = isinstance(spec.problem, ConvDescriptor)
    return {
        "problem": spec.sizes,
        "dtype": spec.dtype if spec.dtype == spec.out_dtype else f"{spec.dtype}:{spec.out_dtype}",
        **({"bias": spec.bias or "none"} if is_convolution else {}),
        "post_ops": spec.post_ops or "none",
        **{axis: str(value) for axis in ("scales", "zero_points") if str(value := getattr(spec, axis))},
    }


def operands(inputs: Arrays) -> list[NDArray[Any]]:
    return [array for name, array in inputs.items() if name.startswith("operand")]


def _is_tensor(name: str) -> bool:
    return name not in ("weights", "bias", "weight_scales")


def _expected(spec: Spec, inputs: Callable[[], Arrays]) -> NDArray[np.float32]:
    arrays = inputs()
    values = arrays["x"]
    if isinstance(spec.problem, ConvDescriptor):
        values = spec.problem.reference(values, arrays["weights"], arrays.get("bias"), np.float32)
    if not spec.post_ops:
        return np.asarray(values, np.float32)
    if values.ndim < 3:  # its images are too small to take one at a time
        return post_ops(spec.post_ops, values, operands(arrays), arrays.get("y")).astype(np.float32)
    expected = np.empty(values.shape, np.float32)

    def finish_image(n: int) -> None:  # an image at a time stays in the processor's cache
        sides = [operand[n % len(operand)] for operand in operands(arrays)]
        expected[n] = post_ops(spec.post_ops, values[n], sides, arrays["y"][n] if "y" in arrays else None)

    with ThreadPoolExecutor() as pool:
        list(pool.map(finish_image, range(len(values))))
    return expected
