"""ResNet-18 in NumPy, in f32, as it was trained: nothing is folded or fused."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkiln.bench.ops.resnet.weights import BLOCKS, EPSILON, Weights
from vkiln.kernels.conv.reference import conv2d
from vkiln.kernels.pool.reference import pool2d


def logits(weights: Weights, images: NDArray[Any]) -> NDArray[np.float32]:
    """(batch, classes) for NHWC images, a few at a time to bound the memory."""
    return np.concatenate(
        [_forward(weights, images[start : start + 8]) for start in range(0, len(images), 8)]
    )


def _forward(weights: Weights, images: NDArray[Any]) -> NDArray[np.float32]:
    def conv(x: NDArray[Any], name: str, stride: int = 1) -> NDArray[Any]:
        filters = weights[f"{name}.weight"]
        side = filters.shape[2] // 2
        return conv2d(x, filters, None, (stride, stride), (side, side, side, side), dtype=np.float32)

    def norm(x: NDArray[Any], name: str) -> NDArray[Any]:
        def part(kind: str) -> NDArray[Any]:
            return weights[f"{name}.{kind}"][:, None, None]

        standard = (x - part("running_mean")) / np.sqrt(part("running_var") + EPSILON)
        return np.asarray(standard * part("weight") + part("bias"))

    x = np.maximum(norm(conv(images.transpose(0, 3, 1, 2), "conv1", 2), "bn1"), 0)
    x = pool2d(x, "max", (3, 3), (2, 2), (1, 1)).astype(np.float32)
    for name, _, _, stride in BLOCKS:
        y = np.maximum(norm(conv(x, f"{name}.conv1", stride), f"{name}.bn1"), 0)
        y = norm(conv(y, f"{name}.conv2"), f"{name}.bn2")
        if stride > 1:
            x = norm(conv(x, f"{name}.downsample.0", stride), f"{name}.downsample.1")
        x = np.maximum(x + y, 0)
    return np.asarray(x.mean((2, 3)) @ weights["fc.weight"].T + weights["fc.bias"])
