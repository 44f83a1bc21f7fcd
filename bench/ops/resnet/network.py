"""ResNet-18 on a device: one dispatch a layer, from f16 NHWC images to f32 logits."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

import vkiln
from vkiln.bench.ops.resnet.layers import IMAGES, LOGITS, Conv, Layer, MaxPool, last_reads
from vkiln.kernels.launch import LibrarySource, open_library

if TYPE_CHECKING:
    from vkiln.runtime.array import Array
    from vkiln.runtime.device import Device
    from vkiln.runtime.work import Work


class Inference(NamedTuple):
    """The network bound to one array of images."""

    calls: list[Work]  # one for each layer
    output: Array  # (batch, 1, 1, classes)

    def logits(self) -> NDArray[np.float32]:
        """Wait, and return (batch, classes)."""
        return np.asarray(self.output)[:, 0, 0]


class ResNet18:
    """Holds the weights on the device, for any batch and any size of image."""

    def __init__(self, dev: Device, layers: Sequence[Layer], library: LibrarySource = None) -> None:
        self.device, self.layers, self._library = dev, layers, open_library(library)
        self._convs = {layer.name: self._conv(layer) for layer in layers if isinstance(layer, Conv)}

    def __call__(self, images: Array) -> NDArray[np.float32]:
        """Run, wait, and return the logits."""
        inference = self.bind(images)
        self.device.run(self.device.graph(inference.calls))
        return inference.logits()

    def bind(self, images: Array) -> Inference:
        live = {IMAGES: images}
        spare: defaultdict[tuple[int, ...], list[Array]] = defaultdict(list)
        binds: list[Callable[[], Work]] = []
        for layer, spent in zip(self.layers, last_reads(self.layers), strict=True):
            x = live[layer.source]
            operation = self._convs.get(layer.name) or self._pool(layer, x)
            fitting = spare[operation.output_shape(x.shape)]
            live[layer.name] = out = fitting.pop() if fitting else operation.empty_output(x)
            operands = [[live[layer.shortcut]]] if isinstance(layer, Conv) and layer.shortcut else []
            bind: Callable[..., Work] = operation.bind
            binds.append(partial(bind, x, *operands, out=out))
            for array in map(live.pop, spent):
                spare[array.shape].append(array)
        with ThreadPoolExecutor() as threads:  # the driver compiles the pipelines side by side
            return Inference(list(threads.map(lambda bind: bind(), binds)), live[LOGITS])

    def _conv(self, layer: Conv) -> vkiln.Conv2d:
        return vkiln.Conv2d(
            self.device,
            layer.weights,
            layer.bias,
            layer.stride,
            layer.padding,
            layout="nhwc",
            post_ops="add+relu" if layer.shortcut else "relu" if layer.relu else "",
            out_dtype=np.float32 if layer.name == LOGITS else None,
            library=self._library,
        )

    def _pool(self, layer: Layer, x: Array) -> vkiln.Pool2d:
        pool = partial(vkiln.Pool2d, self.device, layout="nhwc", library=self._library)
        if isinstance(layer, MaxPool):
            return pool("max", layer.size, layer.stride, layer.padding)
        return pool("avg", (x.shape[1], x.shape[2]))
