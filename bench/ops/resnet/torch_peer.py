"""ResNet-18 in PyTorch, from the same folded layers, in channels_last."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkiln.bench.core.benchmark import Session, Trial
from vkiln.bench.core.timing import on_host
from vkiln.bench.ops.resnet.layers import IMAGES, LOGITS, Conv, Layer, MaxPool, Mean, last_reads
from vkiln.bench.peers import require, torch

Step = Callable[[dict[str, Any]], Any]  # a layer's output, from the earlier ones


def inference(
    session: Session,
    layers: Sequence[Layer],
    images: NDArray[np.float16],
    expected: Callable[[], NDArray[np.float32]],
    mode: str,
    fused: bool,
) -> Trial:
    """With `fused`, a convolution, its bias, add and ReLU are one cuDNN call."""
    library = require("torch")
    dtype = "f32" if session.small else "f16"  # most processors only emulate f16
    x = torch.tensor(session, images.transpose(0, 3, 1, 2), dtype, "nhwc")
    steps = [
        (layer.name, step(session, layer, dtype, fused), spent)
        for layer, spent in zip(layers, last_reads(layers), strict=True)
    ]
    wait = (lambda: None) if session.small else library.cuda.synchronize

    def forward() -> Any:
        tensors = {IMAGES: x}
        with library.inference_mode():
            for name, compute, spent in steps:
                tensors[name] = compute(tensors)
                for each in spent:
                    del tensors[each]
                if mode == "sync":
                    wait()
            return tensors[LOGITS].flatten(1)

    def finished() -> None:
        forward()
        wait()

    trial = torch.trial(session, forward, expected, "f16")  # the filters are rounded to f16 in any case
    if mode != "graph":
        trial.time = on_host(finished)
    return trial


def step(session: Session, layer: Layer, dtype: str, fused: bool) -> Step:
    functional = require("torch").nn.functional
    if isinstance(layer, MaxPool):
        return lambda tensors: functional.max_pool2d(
            tensors[layer.source], layer.size, layer.stride, layer.padding
        )
    if isinstance(layer, Mean):
        return lambda tensors: functional.adaptive_avg_pool2d(tensors[layer.source], 1)
    return _convolution(session, layer, dtype, fused)


def _convolution(session: Session, layer: Conv, dtype: str, fused: bool) -> Step:
    library = require("torch")
    weights = torch.tensor(session, layer.weights, dtype, "nhwc")
    bias = None if layer.bias is None else torch.tensor(session, layer.bias, dtype)
    if layer.name == LOGITS:
        matrix = weights.flatten(1)
        return lambda tensors: library.nn.functional.linear(tensors[layer.source].flatten(1), matrix, bias)
    geometry = (layer.stride,) * 2, (layer.padding,) * 2, (1, 1), 1

    def run(tensors: dict[str, Any]) -> Any:
        x = tensors[layer.source]
        if fused and layer.shortcut:
            return library.cudnn_convolution_add_relu(
                x, weights, tensors[layer.shortcut], 1.0, bias, *geometry
            )
        if fused and layer.relu:
            return library.cudnn_convolution_relu(x, weights, bias, *geometry)
        y = library.conv2d(x, weights, bias, *geometry)
        if layer.shortcut:
            y.add_(tensors[layer.shortcut])
        return y.relu_() if layer.relu else y

    return run
