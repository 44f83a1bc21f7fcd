"""ResNet-18 as it is deployed: batch norm folded into the convolutions, adds and ReLUs joined to them.

Each layer's output goes by the layer's name, and the network's input by `IMAGES`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from vkiln.bench.ops.resnet.weights import BLOCKS, EPSILON, NORM_PARTS, Weights, WeightsError

IMAGES, LOGITS = "images", "fc"


@dataclass(frozen=True)
class Conv:
    """A convolution padded by half its filter, then the bias, the shortcut and ReLU, where it has them."""

    name: str
    source: str
    weights: NDArray[np.float16]
    bias: NDArray[np.float32] | None
    stride: int = 1
    shortcut: str | None = None
    relu: bool = True

    @property
    def padding(self) -> int:
        return int(self.weights.shape[2] // 2)


@dataclass(frozen=True)
class MaxPool:
    name: str
    source: str
    size: int = 3
    stride: int = 2
    padding: int = 1


@dataclass(frozen=True)
class Mean:
    """Each channel's average over the whole image."""

    name: str
    source: str


Layer = Conv | MaxPool | Mean


def fold(weights: Weights) -> list[Layer]:
    """The layers in the order in which they run."""

    def folded(
        name: str, norm: str, source: str, stride: int = 1, offset: NDArray[np.float32] | None = None
    ) -> Conv:
        gain, shift, mean, variance = (weights[f"{norm}.{part}"] for part in NORM_PARTS)
        scale = gain / np.sqrt(variance + EPSILON)
        filters = _as_f16(name, weights[f"{name}.weight"] * scale[:, None, None, None])
        return Conv(name, source, filters, shift - mean * scale + (0 if offset is None else offset), stride)

    layers: list[Layer] = [folded("conv1", "bn1", IMAGES, stride=2), MaxPool("maxpool", "conv1")]
    for name, _, _, stride in BLOCKS:
        shortcut, offset = layers[-1].name, None
        first = folded(f"{name}.conv1", f"{name}.bn1", shortcut, stride)
        layers.append(first)
        if stride > 1:
            # The shortcut's convolution is independent of `first`, so placing it here lets the two overlap.
            # Its bias is added to that of the block's last convolution, which saves PyTorch a kernel.
            side = folded(f"{name}.downsample.0", f"{name}.downsample.1", shortcut, stride)
            layers.append(replace(side, bias=None, relu=False))
            shortcut, offset = side.name, side.bias
        second = folded(f"{name}.conv2", f"{name}.bn2", first.name, offset=offset)
        layers.append(replace(second, shortcut=shortcut))
    classifier = _as_f16(LOGITS, weights["fc.weight"][:, :, None, None])
    return [
        *layers,
        Mean("avgpool", layers[-1].name),
        Conv(LOGITS, "avgpool", classifier, weights["fc.bias"], relu=False),
    ]


def last_reads(layers: Sequence[Layer]) -> list[list[str]]:
    """For each layer, the outputs that no later one reads. Reusing their memory keeps more in the cache."""
    readers = {
        name: index
        for index, layer in enumerate(layers)
        for name in (layer.source, layer.shortcut if isinstance(layer, Conv) else None)
        if name and name != IMAGES
    }
    return [[name for name, last in readers.items() if last == index] for index in range(len(layers))]


def _as_f16(name: str, filters: NDArray[np.float32]) -> NDArray[np.float16]:
    if not (largest := np.abs(filters).max()) <= np.finfo(np.float16).max:
        raise WeightsError(f"A weight of {name} is {largest:.3g} once folded, which f16 cannot hold.")
    return filters.astype(np.float16)
