"""A layer and its chain in PyTorch: eager, through torch.compile, or as cuDNN's one fused call."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from vkiln.bench.core.benchmark import Benchmark, Session, Trial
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


class Tensors(NamedTuple):
    x: Any
    weights: Any
    bias: Any
    operands: Sequence[Any]


Layer = Callable[[Tensors], Any]


def peers(
    session: Session, ours: Benchmark, workload: ConvWorkload, layer: Layer, fused: dict[str, Layer]
) -> Iterator[Benchmark]:
    """The same job as `ours`. `layer` leaves the chain out. `fused` has any library that does all at once."""
    dtype, layout = workload.spec.dtype, str(ours.axes.get("layout", "nchw"))
    if workload.spec.is_quantised or dtype not in torch.TYPES:
        return

    def peer(name: str, run: Layer, how: str = "") -> Benchmark:
        return Benchmark(
            ours.suite,
            {axis: value for axis, value in ours.axes.items() if axis not in ("impl", "tile")},
            partial(_trial, session, workload, layout, run, name == "torch.compile"),
            ours.flops,
            ours.bytes,
            peer=name,
            precision=("f32, TF32 off" if dtype == "f32" else f"{dtype}, f32 sums") + how,
            clock="host" if session.small else "device",
        )

    chained = partial(_chained, layer, workload.stages)
    if session.small:
        yield peer("PyTorch", chained, ", eager on the CPU")
        return
    yield from (peer(name, run) for name, run in fused.items())
    if workload.stages or not fused:
        yield peer("PyTorch", chained, ", eager")
    if workload.stages:
        yield peer("torch.compile", chained)


def convolution(problem: ConvDescriptor, tensors: Tensors) -> Any:
    x, geometry = _padded(problem, tensors.x)
    return require("torch").conv2d(x, tensors.weights, tensors.bias, *geometry)


def by_cudnn(workload: ConvWorkload, problem: ConvDescriptor) -> dict[str, Layer]:
    """cuDNN, if it does it all in one call: with nothing more, or with bias, an optional add and ReLU."""
    if not workload.stages:
        return {} if workload.spec.bias else {"cuDNN": partial(convolution, problem)}
    *before, last = workload.stages
    fits = last == Stage("relu") and [(stage.name, stage.mask) for stage in before] in ([], [("add", 15)])
    return {"cuDNN": partial(_convolution_relu, problem)} if fits else {}


def _convolution_relu(problem: ConvDescriptor, tensors: Tensors) -> Any:
    library, (x, geometry) = require("torch"), _padded(problem, tensors.x)
    _, weights, bias, operands = tensors
    if operands:
        return library.cudnn_convolution_add_relu(x, weights, operands[0], 1.0, bias, *geometry)
    return library.cudnn_convolution_relu(x, weights, bias, *geometry)


def _padded(problem: ConvDescriptor, x: Any) -> tuple[Any, tuple[Any, ...]]:
    """The input, and conv2d's last arguments. PyTorch's convolution only pads both sides alike."""
    stride, (top, bottom, left, right), dilation, groups = problem.geometry.values()
    if top == bottom >= 0 and left == right >= 0:
        return x, (stride, (top, left), dilation, groups)
    return require("torch").nn.functional.pad(x, (left, right, top, bottom)), (
        stride,
        (0, 0),
        dilation,
        groups,
    )


def _chained(layer: Layer, stages: Sequence[Stage], tensors: Tensors) -> Any:
    y, remaining = layer(tensors), iter(tensors.operands)
    for stage in stages:
        y = _step(stage, next(remaining) if stage.name in IN_PLACE else None)(y)
    return y


def _trial(session: Session, workload: ConvWorkload, layout: str, layer: Layer, compiled: bool) -> Trial:
    spec, inputs = workload.spec, workload.inputs()
    if spec.out_dtype != spec.dtype:
        raise UnsupportedError("PyTorch's output has the input's type")
    x, weights, *sides = (
        torch.tensor(session, array, spec.dtype, layout)
        for array in (inputs["x"], inputs["weights"], *operands(inputs))
    )
    bias = torch.tensor(session, inputs["bias"], spec.dtype) if spec.bias else None

    def run(x: Any, weights: Any, bias: Any, *sides: Any) -> Any:
        return layer(Tensors(x, weights, bias, sides))

    bound = (torch.compiled if compiled else partial)(run, x, weights, bias, *sides)
    return torch.trial(session, bound, workload.expected, spec.dtype)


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
