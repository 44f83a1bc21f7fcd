"""Convolution and its chain in PyTorch: eager, or as cuDNN's one fused call."""

from collections.abc import Callable
from typing import Any

from vkiln.bench.core.benchmark import Session, Trial
from vkiln.bench.ops.conv.descriptors import ConvDescriptor
from vkiln.bench.ops.conv.workload import ConvWorkload, operands
from vkiln.bench.peers import require, torch
from vkiln.kernels.postops.reference import Stage
from vkiln.runtime.errors import UnsupportedError

IN_PLACE = {
    "add": "add_",
    "sub": "sub_",
    "mul": "mul_",
    "div": "div_",
    "min": "clamp_max_",
    "max": "clamp_min_",
}


def is_one_call(workload: ConvWorkload) -> bool:
    """Whether cuDNN does it all in one call: with nothing more, or with bias, an optional add and ReLU."""
    if not workload.stages:
        return not workload.spec.bias
    *before, last = workload.stages
    return last == Stage("relu") and [(stage.name, stage.mask) for stage in before] in ([], [("add", 15)])


def convolution(
    session: Session, workload: ConvWorkload, problem: ConvDescriptor, layout: str, fused: bool
) -> Trial:
    library, spec, inputs = require("torch"), workload.spec, workload.inputs()
    if spec.out_dtype != spec.dtype:
        raise UnsupportedError("PyTorch's output has the input's type")
    x, weights, *sides = (
        torch.tensor(session, array, spec.dtype, layout)
        for array in (inputs["x"], inputs["weights"], *operands(inputs))
    )
    bias = torch.tensor(session, inputs["bias"], spec.dtype) if spec.bias else None
    stride, (top, bottom, left, right), dilation, groups = problem.geometry.values()
    is_symmetric = top == bottom >= 0 and left == right >= 0
    geometry = stride, (top, left) if is_symmetric else (0, 0), dilation, groups
    remaining = iter(sides)
    steps = [_step(stage, next(remaining) if stage.name in IN_PLACE else None) for stage in workload.stages]

    def run() -> Any:
        source = x if is_symmetric else library.nn.functional.pad(x, (left, right, top, bottom))
        if fused and sides:
            return library.cudnn_convolution_add_relu(source, weights, sides[0], 1.0, bias, *geometry)
        if fused and steps:
            return library.cudnn_convolution_relu(source, weights, bias, *geometry)
        y = library.conv2d(source, weights, bias, *geometry)
        for step in steps:
            y = step(y)
        return y

    return torch.trial(session, run, workload.expected, spec.dtype)


def _step(stage: Stage, operand: Any) -> Callable[[Any], Any]:
    functional = require("torch").nn.functional
    if stage.name in IN_PLACE:
        return lambda y: getattr(y, IN_PLACE[stage.name])(operand)
    steps: dict[str, Callable[[Any], Any]] = {
        "relu": (lambda y: functional.leaky_relu_(y, stage.a)) if stage.a else functional.relu_,
        "elu": lambda y: functional.elu_(y, stage.a),
        "clip": lambda y: y.clamp_(stage.a, stage.b),
        "tanh": lambda y: y.tanh_(),
        "logistic": lambda y: y.sigmoid_(),
        "gelu_erf": functional.gelu,
        "gelu_tanh": lambda y: functional.gelu(y, approximate="tanh"),
    }
    if stage.name not in steps or stage.scale != 1:
        raise UnsupportedError(f"this {stage.name} stage has no counterpart in the PyTorch peer")
    return steps[stage.name]
